"""All that the adaptive algorithm remembers of one container name under one VPA."""

from collections.abc import Sequence
from typing import Final

import msgspec

from recommender.estimators.adaptive import stored
from recommender.estimators.adaptive.forecast import MINUTE, Basis, CpuForecast
from recommender.estimators.adaptive.memory import MemoryForecast
from recommender.estimators.adaptive.peaks import DailyPeaks
from recommender.history.aggregate import CLOCK_SKEW, History, SavedState
from vpa_core.api.codec import Malformed, decode

# A sample stands for the time since the last one, within these bounds: as in the classic algorithm, it is
# worth a minute at least.
_SHORTEST_SAMPLE: Final = MINUTE
_LONGEST_SAMPLE: Final = 60 * MINUTE
_SHORTEST_SILENCE: Final = 15 * MINUTE


class Held(msgspec.Struct, frozen=True, gc=False):
    """The target in force, which stays until the next resize. Its fields are stored in this order."""

    amount: int
    """Before minAllowed and maxAllowed."""
    basis: Basis
    base: int
    lowest: int
    """The lowest target so far. A pod whose resizes were refused may still have that request."""


class AdaptiveState(msgspec.Struct, gc=False):
    cpu: CpuForecast = msgspec.field(default_factory=CpuForecast)
    cpu_peaks: DailyPeaks = msgspec.field(default_factory=DailyPeaks)
    memory: MemoryForecast = msgspec.field(default_factory=MemoryForecast)
    memory_peaks: DailyPeaks = msgspec.field(default_factory=DailyPeaks)
    seen_at: float = 0.0
    spacing: float = 0.0
    """Seconds between the last two samples."""
    unweighed: float = 0.0
    """Seconds of use that `regret` does not include yet."""

    held: dict[str, Held] = {}
    regret: dict[str, float] = {}
    """By resource, what keeping the target has cost since the last resize."""
    resizes: tuple[float, ...] = ()
    """When the workload was resized. Each of its containers keeps the list, so that any can be removed."""
    is_restored: bool = False
    """It comes from a checkpoint, and is not yet compared with the status."""

    def observe(self, now: float, cpu: Sequence[int], memory: Sequence[int]) -> None:
        """Take one round's samples, one for each replica."""
        if self.is_silent(now):
            self.cpu.forget_bursts()
        usual = self.spacing
        if self.cpu.age or self.held:
            self.spacing = max(now - self.seen_at, 0.0)
        self.seen_at = now
        # The first sample after a gap counts for the usual spacing, not for the whole gap.
        seconds = max(min(self.spacing, usual, _LONGEST_SAMPLE), _SHORTEST_SAMPLE)
        self.unweighed = seconds
        if cpu:
            # All get one request. As with the classic percentile, the busiest tenth may exceed it.
            busy = sorted(cpu)[-1 - len(cpu) // 10]
            self.cpu.add(now, busy, seconds)
            self.cpu_peaks.add(now, max(cpu))
        if memory:
            self.memory.add(now, max(memory))
            self.memory_peaks.add(now, max(memory))

    def leave_the_future(self, now: float) -> None:
        """Resizes dated by a clock that was ahead would use up the budget until ours had caught up."""
        if max((self.seen_at, *self.resizes)) > now + CLOCK_SKEW:
            self.seen_at = min(self.seen_at, now)
            self.resizes = tuple(min(time, now) for time in self.resizes)

    def is_silent(self, now: float) -> bool:
        """Whether samples have stopped coming, so that the forecast is out of date."""
        quiet = now - self.seen_at
        return quiet > _SHORTEST_SILENCE and quiet > 3 * min(self.spacing, _LONGEST_SAMPLE)

    def encode(self) -> bytes:
        saved = stored.StoredState(
            version=1,
            seen_at=self.seen_at,
            spacing=round(self.spacing, stored.DIGITS),
            cpu=stored.save_forecast(self.cpu),
            cpu_peaks=(self.cpu_peaks.today, self.cpu_peaks.days),
            memory_peaks=(self.memory_peaks.today, self.memory_peaks.days),
            held={name: msgspec.structs.astuple(held) for name, held in self.held.items()},
            regret=self.regret,
            resizes=list(self.resizes),
            memory=stored.save_memory(self.memory),
        )
        return msgspec.json.encode(saved)


def state_of(history: History) -> AdaptiveState | None:
    """Decodes the state from a checkpoint on first use."""
    state = history.estimator_state
    if isinstance(state, SavedState):
        state = history.estimator_state = _decode(state.json)
    return state if isinstance(state, AdaptiveState) else None


def _decode(text: bytes) -> AdaptiveState | None:
    """None for a state that is damaged or of a later release. Learning then starts again."""
    try:
        saved = decode(text, stored.StoredState)
    except Malformed:
        return None
    return AdaptiveState(
        cpu=stored.load_forecast(saved.cpu),
        cpu_peaks=DailyPeaks(today=saved.cpu_peaks[0], days=saved.cpu_peaks[1]),
        memory=stored.load_memory(saved.memory),
        memory_peaks=DailyPeaks(today=saved.memory_peaks[0], days=saved.memory_peaks[1]),
        seen_at=saved.seen_at,
        spacing=saved.spacing,
        held={name: Held(*fields) for name, fields in saved.held.items()},
        regret=saved.regret,
        resizes=tuple(saved.resizes),
        is_restored=True,
    )
