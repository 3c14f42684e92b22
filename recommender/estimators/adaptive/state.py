"""All that the adaptive algorithm remembers of one container name under one VPA."""

from collections.abc import Sequence
from typing import Final

import msgspec

from recommender.estimators.adaptive.forecast import MINUTE, Basis, CpuForecast
from recommender.estimators.adaptive.peaks import DailyPeaks

# A sample stands for the time since the last one, within these bounds: as in the classic algorithm, it is
# worth a minute at least.
_SHORTEST_SAMPLE: Final = MINUTE
_LONGEST_SAMPLE: Final = 60 * MINUTE
_SHORTEST_SILENCE: Final = 15 * MINUTE


class Held(msgspec.Struct, frozen=True, gc=False):
    """A target, which stands until the next resize."""

    amount: int
    """Before minAllowed and maxAllowed."""
    basis: Basis
    base: int
    lowest: int
    """Of all targets so far. A pod whose resizes were refused may still be there."""


class AdaptiveState(msgspec.Struct, gc=False):
    cpu: CpuForecast = msgspec.field(default_factory=CpuForecast)
    cpu_peaks: DailyPeaks = msgspec.field(default_factory=DailyPeaks)
    memory_peaks: DailyPeaks = msgspec.field(default_factory=DailyPeaks)
    seen_at: float = 0.0
    spacing: float = 0.0
    """Between the last two samples."""
    unweighed: float = 0.0
    """Seconds of use that `regret` does not include yet."""

    held: dict[str, Held] = {}
    regret: dict[str, float] = {}
    """By resource, what keeping the target has cost since the last resize."""
    resizes: tuple[float, ...] = ()
    """When the workload was resized. Each of its containers keeps the list, so that any can be removed."""
    is_restored: bool = False
    """From a checkpoint, and not yet compared with the status."""

    def observe(self, now: float, cpu: Sequence[int], memory: Sequence[int]) -> None:
        """Take one round's samples, one for each replica."""
        if self.is_silent(now):
            self.cpu.forget_bursts()
        usual = self.spacing
        if self.cpu.age or self.held:
            self.spacing = max(now - self.seen_at, 0.0)
        self.seen_at = now
        # The first sample after a gap does not speak for the gap.
        seconds = max(min(self.spacing, usual, _LONGEST_SAMPLE), _SHORTEST_SAMPLE)
        self.unweighed = seconds
        if cpu:
            # All replicas get one request. Like the classic percentile, it may fail the busiest tenth.
            busy = sorted(cpu)[-1 - len(cpu) // 10]
            self.cpu.add(now, busy, seconds)
            self.cpu_peaks.add(now, max(cpu))
        if memory:
            self.memory_peaks.add(now, max(memory))

    def is_silent(self, now: float) -> bool:
        """Whether samples have stopped coming, so that the forecast is blind."""
        quiet = now - self.seen_at
        return quiet > _SHORTEST_SILENCE and quiet > 3 * min(self.spacing, _LONGEST_SAMPLE)
