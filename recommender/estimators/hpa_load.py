"""Follows the usage that an HPA scales on, and works out the set points that sizing needs."""

import math
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from msgspec.structs import replace

from recommender.history.peaks import PEAK_DAYS
from recommender.history.tuning import DAY, amount
from vpa_core.state.loads import Day, Load

MARGIN: Final = 1.15
HELD_ROUNDS: Final = 3
"""At maxReplicas and above the target, before pods grow."""
QUIET_SECONDS: Final = 3600.0
"""Well below the target, before growth is given back."""

# Growth that is needed again within a cycle is kept for longer, and where that takes evictions, for a cycle.
_CYCLE_SECONDS, _LONGER_QUIET_SECONDS = DAY + 2 * 3600, 6 * 3600
# Each change is a write, and most are a resize of every pod.
_PEAK_HEADROOM, _LEAST_GROWTH, _RISES_AT, _FALLS_AT = 1.03, 1.05, 0.9, 0.85
_MOST_ROOM_FOR_BURSTS = 2.0


class Reading(NamedTuple):
    """One round. Amounts are one pod's usage."""

    per_pod: float
    at_fewest: float
    """If minReplicas carried the load."""
    at_most: float
    """0 unless the HPA is at maxReplicas."""
    scales_out_at: float
    """With the present requests."""
    submitted_set_point: float
    is_in_place: bool


@dataclass(slots=True)
class LoadTracker:
    load: Load
    sampled_at: float = 0.0
    _held: list[float] = field(default_factory=list)
    _quiet_since: float | None = None
    _quiet_peak: float = 0.0
    _mean: float | None = None
    _read_at: float = 0.0

    def observe(self, reading: Reading, observed: float, learning_period: float, now: float) -> None:
        """`observed` is the length of the workload's history."""
        self.note_peaks(reading.at_fewest, reading.per_pod, now)
        self._follow_mean(reading.at_fewest, observed, now)
        self._cover_the_peak(observed, learning_period)
        self._grow(reading, now)
        self._give_back(reading, now)

    def note_peaks(self, at_fewest: float, per_pod: float, now: float) -> None:
        """Days without samples push none out, so a pause forgets nothing."""
        days, number = self.load.days, int(now // DAY)
        if days and days[-1].number > number:  # a clock was ahead
            days = tuple(replace(day, number=min(day.number, number)) for day in days)
            self.load = replace(self.load, days=days)
        today = days[-1] if days and days[-1].number == number else None
        if today and today.at_fewest >= at_fewest and today.per_pod >= per_pod:
            return
        earlier, was = (days[:-1], today) if today else (days[-PEAK_DAYS:], Day(number, 0, 0))
        days = (*earlier, Day(was.number, _raised(was.at_fewest, at_fewest), _raised(was.per_pod, per_pod)))
        # The highest day may have been an incident, or the start of the pods.
        bursts = sorted(day.per_pod for day in days)
        self.load = replace(self.load, days=days, burst=bursts[-2 if len(bursts) > 3 else -1])

    def _follow_mean(self, used: float, observed: float, now: float) -> None:
        if self._mean is None:
            self._mean = self.load.mean or used
        else:
            elapsed = min(max(now - self._read_at, 0), QUIET_SECONDS)
            self._mean += (used - self._mean) * elapsed / max(min(observed, 2 * DAY), elapsed, 1)
        self._read_at = now
        if abs(self._mean - self.load.mean) > max(self.load.mean * (1 - _RISES_AT), 1):
            self.load = replace(self.load, mean=amount(self._mean))

    def _cover_the_peak(self, observed: float, learning_period: float) -> None:
        load, unit = self.load, min(learning_period, DAY)
        peak = max(day.at_fewest for day in load.days)
        doubt = 1 + unit / 2 / min(max(observed, unit, 1), PEAK_DAYS * DAY)
        # A load whose peak is far above its mean is the one that next goes further still.
        bursts = min(math.sqrt(max(peak / max(load.mean * MARGIN, 1), 1)), _MOST_ROOM_FOR_BURSTS)
        wanted = max(amount(peak * MARGIN * doubt * bursts), 1)
        if wanted * _RISES_AT > load.enough or wanted < load.enough * _FALLS_AT:
            self.load = replace(load, enough=wanted)

    def _grow(self, reading: Reading, now: float) -> None:
        if reading.at_most <= reading.scales_out_at:
            self._held.clear()
            return
        self._held = [*self._held[1 - HELD_ROUNDS :], reading.at_most]
        load, needed = self.load, amount(min(self._held))
        if len(self._held) == HELD_ROUNDS and needed > load.needed * _LEAST_GROWTH:
            is_daily = load.is_daily or now < load.eased_at + _CYCLE_SECONDS
            self.load = replace(load, needed=needed, is_daily=is_daily)

    def _give_back(self, reading: Reading, now: float) -> None:
        """Only down to what each pod uses, so the HPA has no cause to scale out."""
        load, covered = self.load, reading.per_pod * MARGIN
        if covered >= load.needed * _FALLS_AT:
            self._quiet_since = None
            return
        if self._quiet_since is None:
            self._quiet_since, self._quiet_peak = now, 0.0
        self._quiet_peak = max(self._quiet_peak, covered)
        longer = _LONGER_QUIET_SECONDS if reading.is_in_place else _CYCLE_SECONDS
        if now >= self._quiet_since + (longer if load.is_daily else QUIET_SECONDS):
            needed = amount(self._quiet_peak) if self._quiet_peak > reading.submitted_set_point else 0
            self.load = replace(load, needed=needed, is_daily=False, eased_at=int(now))
            self._quiet_since = None


def _raised(published: int, used: float) -> int:
    return published if used <= published else amount(math.ceil(used * _PEAK_HEADROOM))
