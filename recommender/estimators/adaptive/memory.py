"""The memory that one container needs. Amounts are logarithms, unless named bytes.

A request can follow use that creeps, so headroom is only for use that jumps or is growing fast.
"""

import math
from statistics import fmean
from typing import Final, NamedTuple

import msgspec

from recommender.estimators.adaptive.forecast import Basis
from recommender.estimators.adaptive.peaks import DAYS, DailyPeaks
from recommender.history.tuning import MIB

# The least changes that are worth a resize of their own.
LEAST_RISE: Final = 0.015
LEAST_FALL: Final = 0.04
# Wider than the least rise, or use that creeps would pass its request before a resize was due.
LEAST_MARGIN: Final = 0.02
MOST_FOR_GROWTH: Final = 0.4

_HOUR: Final = 3600
_HOURS_A_DAY: Final = 24
_JUMP_UNIT: Final = 0.001
_FIRST_GUESS_AT_JUMP: Final = 0.2
_LARGEST_JUMP: Final = 3.0


class Weights(NamedTuple):
    """These are fitted together by benchmarks/fit_memory.py."""

    older_peak: float = 0.4
    """How far above the last two days' peak an older one is still planned for."""
    on_one_day: float = 0.04
    per_jump: float = 0.45
    most_for_jumps: float = 0.14
    relief: float = 0.03
    """Lowers that maximum, as peaks that are made of very large jumps already stand far above usual use."""
    per_growth: float = 1.0


WEIGHTS: Final = Weights()


class Evidence(NamedTuple):
    recent: float
    """The peak of this hour."""
    two_days: float
    highest: float
    usual: float
    """The mean peak of the days before today."""
    jump: float
    """The mean of each day's largest rise from one sample to the next."""
    days: float


class Need(NamedTuple):
    wanted: float
    basis: Basis
    base: float
    """The amount that `basis` names."""


class MemoryForecast(msgspec.Struct, gc=False):
    """What the daily peaks do not show."""

    jumps: DailyPeaks = msgspec.field(default_factory=DailyPeaks)
    last_bytes: int = 0
    hour: int = 0
    hours_seen: int = 0
    peak_bytes: int = 0
    """The highest use in that hour."""

    def add(self, time: float, used_bytes: int) -> None:
        rise = _log(used_bytes) - _log(self.last_bytes) if self.hours_seen else 0.0
        self.jumps.add(time, max(round(rise / _JUMP_UNIT), 0))
        self.last_bytes = used_bytes
        if (hour := int(time // _HOUR)) != self.hour or not self.hours_seen:
            self.hour, self.peak_bytes = hour, 0
            self.hours_seen = min(self.hours_seen + 1, DAYS * _HOURS_A_DAY)
        self.peak_bytes = max(self.peak_bytes, used_bytes)

    def evidence(self, peaks: DailyPeaks) -> Evidence:
        days = [_log(peak) for peak in peaks.days]
        jump = fmean(self.jumps.days or [0]) * _JUMP_UNIT
        # Peaks can come from the classic history, with no learning period left in which to watch for jumps.
        if self.hours_seen <= _HOURS_A_DAY:
            jump = max(jump, _FIRST_GUESS_AT_JUMP)
        return Evidence(
            recent=_log(self.peak_bytes),
            two_days=max(days[-2:]),
            highest=max(days),
            usual=fmean(days[:-1] or days),
            jump=min(jump, _LARGEST_JUMP),
            days=max(self.hours_seen / _HOURS_A_DAY, 1),
        )


def memory_need(seen: Evidence, weights: Weights = WEIGHTS) -> Need:
    peak = min(seen.highest, seen.two_days + weights.older_peak)
    for_jumps = min(weights.per_jump * seen.jump, weights.most_for_jumps - weights.relief * seen.jump)
    wanted = peak + LEAST_MARGIN + weights.on_one_day / seen.days + for_jumps
    ahead = seen.recent + min(weights.per_growth * (seen.recent - seen.usual), MOST_FOR_GROWTH)
    return Need(ahead, Basis.BURST, seen.recent) if ahead > wanted else Need(wanted, Basis.DAILY_PEAKS, peak)


def _log(used_bytes: int) -> float:
    return math.log(max(used_bytes, MIB))
