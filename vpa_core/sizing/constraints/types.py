"""What a constraint looks at, and what it changes."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from msgspec import Struct

from vpa_core.api.pod import Container, Pod
from vpa_core.api.quantity import CPU, MAX_AMOUNT, MEMORY, Amount
from vpa_core.api.vpa import ContainerPolicy, UpdateMode
from vpa_core.policy.fields import LimitRule
from vpa_core.policy.resolve import EffectivePolicy
from vpa_core.sizing.groups import Place
from vpa_core.sizing.hpa_requests import HpaRequest
from vpa_core.sizing.layout import STEP, Size, describe
from vpa_core.sizing.result import Adjustment, Reason
from vpa_core.state.hints import Hint
from vpa_core.state.overrides import Override
from vpa_core.state.rescues import Rescue, rescue_of
from vpa_core.state.shrinks import earned_cpu

TOLERANCE_PERCENT = 10
"""A size this near to an estimated floor is not worth a resize."""


class PodFacts(Struct, frozen=True, kw_only=True):
    """What holds for all of a pod's containers."""

    pod: Pod
    siblings: Sequence[Pod]
    mode: UpdateMode
    settings: EffectivePolicy
    place: Place | None
    overrides: Sequence[Override]
    rescues: Sequence[Rescue]
    is_guarded: bool
    """The VPA has a shrink guard, which does not now say that the workload is healthy."""
    shrink_pause: str
    """Why nothing may shrink, if that is so."""
    awaits_turn: bool
    is_new: bool
    """It is about to be created, or stands for a template."""
    is_template: bool
    is_guaranteed: bool
    can_start_larger: bool
    """It could be born with more CPU, and have that taken back in place."""


class Subject(Struct, frozen=True, kw_only=True):
    """One resource of one container."""

    facts: PodFacts
    container: Container
    resource: str
    policy: ContainerPolicy
    limit_rule: str
    present: Size
    """During a resize, the smaller of what the spec asks for and what the container has."""
    submitted: Size
    hint: Hint | None
    is_oom_killed: bool
    for_hpa: HpaRequest | None

    @property
    def limit_equals_request(self) -> bool:
        return self.submitted.limit is not None and self.submitted.limit == self.submitted.request

    @property
    def limit_may_fall(self) -> bool:
        """Below the submitted one. A lower limit frees nothing, so there has to be a reason."""
        return self.limit_rule == LimitRule.RATIO or self.falls_with_request

    @property
    def falls_with_request(self) -> bool:
        return (
            self.resource == MEMORY and self.limit_equals_request and self.limit_rule != LimitRule.RAISE_ONLY
        )

    @property
    def highest_known_limit(self) -> Amount:
        """The cap on any floor for the limit: a floor prevents a cut, but never causes growth."""
        return max(self.present.limit or 0, self.submitted.limit or 0)

    @property
    def rescue(self) -> Rescue | None:
        rescues = self.facts.rescues
        return rescue_of(rescues, self.container.name, self.resource) if rescues else None

    @property
    def earned_limit(self) -> int | None:
        """How far the updater has stepped this Guaranteed pod's CPU down. A new pod starts afresh."""
        facts = self.facts
        if (
            facts.is_new
            or not facts.is_guaranteed
            or self.resource != CPU
            or self.limit_rule == LimitRule.RAISE_ONLY
        ):
            return None
        return earned_cpu(facts.pod).get(self.container.name)

    def overrides(self, bound: str) -> list[Override]:
        return [
            override
            for override in self.facts.overrides
            if (override.container, override.bound) == (self.container.name, bound)
            and self.resource in override.requests
        ]

    def describe(self, amount: Amount | None) -> str:
        return describe(self.resource, amount)


class Desired(Struct, kw_only=True):
    """The size that one resource of one container should have, before namespace and nodes have a say."""

    container: Container
    resource: str
    recommended: int
    target: Amount
    lower: Amount
    upper: Amount
    """A running pod whose request is within the bounds can wait."""
    in_place_only: bool
    skips_budget: bool
    is_oom_floor: bool
    """These three are as in `Hint`."""
    limit_follows: bool
    """The limit keeps its submitted ratio to the request. Otherwise it stays."""
    is_tied: bool
    """Request and limit are equal and move together, so a floor for the limit holds the request too."""
    is_own: bool = False
    """The target is that of the pod's group, and not the workload's."""
    shared_limit: Amount = 0
    """For such a target, the limit that the workload's would give."""
    is_learning: bool = False
    is_earnable: bool = False
    """The pod's class holds its CPU above the target, until a step down is seen to be harmless."""
    is_capped: bool = False
    """A maximum holds the request below what the container needs."""
    lowest_limit: Amount = 0
    highest_limit: Amount = MAX_AMOUNT
    """Past this, the limit rises only as far as the request pushes it."""
    limit_ceiling: Amount = MAX_AMOUNT
    """The settings allow no more, even after an OOM kill."""
    preferred_limit: Amount = 0
    """What the limit should cover, as far as there is room."""
    reason: Adjustment | None = None
    """Why the target is not the recommended one."""
    limit_reason: Adjustment | None = None
    """Why the limit has a floor."""

    def keep_request(self, amount: Amount | None, reason: Reason, why: str, tolerance: int = 0) -> None:
        """`tolerance` is the percentage by which a running pod may miss the amount."""
        if not amount:
            return
        self.lower = max(self.lower, amount - amount * tolerance // 100)
        if amount > self.target:
            self.target = amount
            self.upper = max(self.upper, amount + amount * tolerance // 100)
            self.reason = self._adjustment(reason, "request", amount, why)

    def cap_request(self, amount: Amount, reason: Reason, why: str) -> None:
        self.lower, self.upper = min(self.lower, amount), min(self.upper, amount)
        if amount < self.target:
            self.target = amount
            self.reason = self._adjustment(reason, "request", amount, why)

    def keep_limit(self, amount: Amount | None, reason: Reason, why: str, tolerance: int = 0) -> None:
        if not amount or not self.limit_follows or amount <= self.lowest_limit:
            return
        self.lowest_limit = amount
        self.limit_reason = self._adjustment(reason, "limit", amount, why)
        if self.is_tied:
            self.keep_request(amount, reason, why, tolerance)

    def keep(self, size: Size, reason: Reason, why: str) -> None:
        self.keep_request(size.request, reason, why)
        self.keep_limit(size.limit, reason, why)

    def rounded_up(self, amount: Amount) -> Amount:
        return -(-amount // STEP[self.resource]) * STEP[self.resource]

    def _adjustment(self, reason: Reason, side: str, amount: Amount, why: str) -> Adjustment:
        return _kept(self.container.name, self.resource, side, amount, reason, why)


@lru_cache(maxsize=1024)  # nearly every pod gets one, and each new pod waits for it
def _kept(container: str, resource: str, side: str, amount: Amount, reason: Reason, why: str) -> Adjustment:
    return Adjustment(reason, f"{container} keeps a {resource} {side} of {describe(resource, amount)}: {why}")


Constraint = Callable[[Subject, Desired], None]


def smaller(one: Size, other: Size) -> Size:
    """A value that either lacks is missing from the result."""
    request, limit = (None if a is None or b is None else min(a, b) for a, b in zip(one, other, strict=True))
    return Size(request, limit)
