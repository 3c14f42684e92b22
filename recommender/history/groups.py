"""The use of one container in each group of a workload's pods: an ordinal, a node, or a label's value."""

import heapq
import math
from dataclasses import dataclass, field
from typing import Final

import msgspec

from recommender.history.histogram import Histogram, Scale
from recommender.history.tuning import Tuning, amount

MOST_GROUPS: Final = 6000
"""Kubernetes supports 5,000 nodes. Further groups share the size of their peers."""
GROUP_CPU_SCALE: Final = Scale(0.004, 1000)

_LONGEST_SAMPLE: Final = 3600.0
_SWEEP_SECONDS: Final = 600.0
# Finding a percentile costs more than the rest of a round, and this little new weight hardly moves it.
_STALE_WEIGHT: Final = 1.005
# Use of this many times the percentile, for this long, is a change of role and not a burst.
_SURGE_RATIO, _SURGE_SECONDS = 2, 600.0
# By then, the percentile has caught up with a surge that lasted.
_SURGE_HOLD: Final = 6 * 3600.0


class Group(msgspec.Struct, gc=False):
    cpu: Histogram
    seen_at: float
    observed: float = 0.0
    """Seconds of history."""
    window: int = 0
    peak: int = 0
    last_peak: int = 0
    """The highest memory use in that window, and in the one before. Two windows are the retention period."""
    floor: int = 0
    is_floor_new: bool = False
    """The memory that an OOM kill called for. It steps down after each whole window without one."""
    surge: int = 0
    surge_until: float = 0.0
    """CPU use that is too new for the percentile to show, and how long it counts."""
    kind: str = ""
    """The key of its kind of node, if it has one."""
    above_since: float = 0.0
    least_above: int = 0
    percentile: int = 0
    percentile_weight: float = 0.0

    def add(self, time: float, cpu: int | None, memory: int | None, tuning: Tuning, minutes: int = 1) -> None:
        """One pod's sample, which stands for `minutes` of use."""
        if (gap := time - self.seen_at) > 0:
            self.observed += gap if gap < _LONGEST_SAMPLE else _LONGEST_SAMPLE
            self.seen_at = time
        if cpu is not None:
            self.cpu.add(cpu, minutes, time)
            if cpu > self.percentile * _SURGE_RATIO > 0:
                self._follow_surge(time, cpu)
            else:
                self.above_since = 0.0
        if memory is not None:
            if (window := int(time * 2 // tuning.retention)) != self.window:
                self._open_window(window, tuning)
            if memory > self.peak:
                self.peak = memory

    def add_kill(self, time: float, wanted: int, tuning: Tuning) -> None:
        self.add(time, None, 0, tuning)
        self.floor, self.is_floor_new = max(self.floor, wanted), True

    def usual_cpu(self, tuning: Tuning) -> int:
        """Use at the target percentile."""
        if not self.percentile_weight <= self.cpu.total <= self.percentile_weight * _STALE_WEIGHT:
            self.percentile = self.cpu.percentiles((tuning.cpu.target_percentile,))[0]
            self.percentile_weight = self.cpu.total
        return self.percentile

    @property
    def cpu_minutes(self) -> float:
        """The weight of all CPU samples, where one of `seen_at` counts for a minute."""
        reference = self.seen_at if self.cpu.reference is None else self.cpu.reference
        return self.cpu.total * math.exp2(min((reference - self.seen_at) / self.cpu.half_life, 1))

    @property
    def highest_memory(self) -> int:
        return max(self.peak, self.last_peak)

    def _follow_surge(self, time: float, cpu: int) -> None:
        if not self.above_since:
            self.above_since, self.least_above = time, cpu
        self.least_above = min(self.least_above, cpu)
        if time - self.above_since >= _SURGE_SECONDS:
            self.surge = max(self.least_above, self.surge if time < self.surge_until else 0)
            self.surge_until, self.above_since = time + _SURGE_HOLD, 0.0

    def _open_window(self, window: int, tuning: Tuning) -> None:
        if window == self.window - 1:
            return  # a late sample
        if self.is_floor_new:
            self.is_floor_new = False
        elif self.floor:
            self.floor = amount(self.floor * 0.5 ** (tuning.retention / 2 / tuning.oom_floor_half_life))
            if self.floor <= tuning.with_margin(self.peak):
                self.floor = 0
        self.window, self.last_peak, self.peak = window, self.peak or self.last_peak, 0


@dataclass(slots=True)
class Groups:
    scope: str
    by_key: dict[str, Group] = field(default_factory=dict)
    rounds: int = 0
    saved: str = ""
    saved_in: int = 0
    """The stored form, and the round in which it was made."""
    swept_at: float = 0.0

    def get(self, key: str, time: float, tuning: Tuning) -> Group | None:
        """A new one if need be. None if there is no room for it."""
        group = self.by_key.get(key)
        if group is None and len(self.by_key) < MOST_GROUPS:
            group = self.by_key[key] = Group(Histogram(GROUP_CPU_SCALE, tuning.cpu.half_life), time)
        return group

    def end_round(self, latest: float, retention: float) -> None:
        """Forgets groups that have long gone. Counted from the `latest` sample, so an outage forgets none."""
        self.rounds += 1
        if abs(latest - self.swept_at) < min(retention, _SWEEP_SECONDS):
            return
        self.swept_at, groups = latest, self.by_key
        for group in groups.values():
            if group.seen_at > latest + _SWEEP_SECONDS:  # a clock was wrong
                group.cpu.pull_back(latest)
                group.seen_at, group.surge_until = latest, 0.0
        gone = [
            key for key, group in groups.items() if latest - group.seen_at > min(retention, _LONGEST_SAMPLE)
        ]
        # Where nodes come and go all day, room is kept for those to come.
        oldest = set(
            heapq.nsmallest(len(groups) - MOST_GROUPS * 9 // 10, gone, key=lambda k: groups[k].seen_at)
        )
        for key in gone:
            if key in oldest or latest - groups[key].seen_at > retention:
                del groups[key]
