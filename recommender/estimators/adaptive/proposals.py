"""The target that one resource of one container would have, if resizes were free."""

import math
from dataclasses import dataclass
from typing import Final

from recommender.estimators.adaptive.forecast import Basis
from recommender.estimators.adaptive.memory import LEAST_FALL, LEAST_RISE, memory_need
from recommender.estimators.adaptive.state import AdaptiveState, Held
from recommender.estimators.percentile import as_uncapped_target, estimate
from recommender.history.aggregate import History
from recommender.history.tuning import MIB, Rules, amount
from vpa_core.api.quantity import CPU

# The least change that is worth a resize of its own, as a logarithm.
_CPU_STEP: Final = 0.02
_MEMORY_URGENCY: Final = 20.0
# A fall mostly waits for a resize that CPU needs anyway.
_MEMORY_THRIFT: Final = 0.3


@dataclass(slots=True)
class Proposal:
    history: History
    state: AdaptiveState
    resource: str
    rules: Rules
    containers: int
    held: Held | None

    amount: int = 0
    basis: Basis = Basis.EXPECTED
    base: int = 0
    change: float = 0.0
    """The logarithm of the ratio to the held target, with both clamped to the VPA's policy."""
    loss: float = 0.0
    """The cost of keeping the held target, in typical requests left idle."""
    is_pressing: bool = False
    """Memory use has taken over half of the headroom that it should have."""

    @property
    def is_worthwhile(self) -> bool:
        if self.resource == CPU:
            return abs(self.change) > _CPU_STEP
        return not -LEAST_FALL <= self.change <= LEAST_RISE

    def follow_use(self, now: float) -> None:
        if self.resource == CPU:
            self._follow_cpu(now)
        else:
            self._follow_memory()

    def raise_to_classic(self, basis: Basis) -> None:
        """For a target that may have to stand for hours, ask for no less than the classic one."""
        classic = estimate(self.history, self.resource, self.rules, self.containers).uncapped_target
        if classic > self.amount:
            self._propose(classic, basis, classic)

    def wait_for_samples(self) -> None:
        """Without samples CPU returns to the classic target, or a night's low one would last all day."""
        if held := self.held:
            self._propose(held.amount, held.basis, held.base)
        if self.resource == CPU or not held:
            self.raise_to_classic(Basis.NO_SAMPLES)

    def accept(self) -> None:
        held = self.held
        self.state.regret[self.resource] = 0.0
        # When another resource causes a resize, memory is not lowered with it by a trivial amount.
        if held and self.resource != CPU and -LEAST_RISE < self.change <= 0:
            return
        lowest = min(self._capped(self.amount), held.lowest) if held else self._capped(self.amount)
        self.state.held[self.resource] = Held(self.amount, self.basis, self.base, lowest)

    def _follow_cpu(self, now: float) -> None:
        forecast = self.state.cpu
        prediction = forecast.predict(now)
        self._propose(math.exp(prediction.wanted) + 1, prediction.basis, math.exp(prediction.base) + 0.5)
        if self.change and (held := self.held):
            self.loss = forecast.loss(prediction, self._capped(held.amount), self._capped(self.amount))

    def _follow_memory(self) -> None:
        seen = self.state.memory.evidence(self.state.memory_peaks)
        need = memory_need(seen)
        self._propose(math.ceil(math.exp(need.wanted) / MIB) * MIB, need.basis, math.exp(need.base) + 0.5)
        if self.is_worthwhile:
            self.is_pressing = self.change > (need.wanted - seen.recent) / 2
            self.loss = self.change * (_MEMORY_URGENCY if self.change > 0 else -_MEMORY_THRIFT)

    def _propose(self, wanted: float, basis: Basis, base: float) -> None:
        self.amount = as_uncapped_target(max(amount(wanted), 1), self.resource, self.rules, self.containers)
        self.basis, self.base = basis, amount(base)
        held = self.held
        if held is None or held.amount == self.amount:
            self.change = 0.0
        else:
            self.change = math.log(self._capped(self.amount) / self._capped(held.amount))

    def _capped(self, value: int) -> int:
        return self.rules.allowed(self.resource).clamp(value)
