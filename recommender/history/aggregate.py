"""The usage history of one container name under one VPA, over all of its pods."""

import math
from collections.abc import Container
from dataclasses import InitVar, dataclass, field
from typing import Final, Protocol

import msgspec

from recommender.history.groups import Groups
from recommender.history.histogram import CPU_SCALE, MEMORY_SCALE, Histogram
from recommender.history.oom import Kill, KillLog, OomFloor, bump, raise_floor
from recommender.history.peaks import Peaks, merged, with_sample
from recommender.history.tuning import DAY, Tuning

CLOCK_SKEW: Final = 60.0
"""How far a time may be ahead of our clock, and still be taken as it is."""

_CPU_WEIGHT_PER_MINUTE: Final = 0.1


class Replica(msgspec.Struct, gc=False):
    """One pod's container: its latest samples, and its memory peak in the window that is still open."""

    counted_at: float = float("-inf")
    memory_at: float = float("-inf")
    window_end: float | None = None
    usage_peak: int = 0
    oom_peak: int = 0
    used_since_kill: int = 0

    @property
    def peak(self) -> int:
        return max(self.usage_peak, self.oom_peak)


class EstimatorState(Protocol):
    """What an estimator remembers beyond the histograms. It is saved with them, in a format of its own."""

    def encode(self) -> bytes: ...


class SavedState(msgspec.Struct, frozen=True):
    """An estimator's state as it comes from a checkpoint, until that estimator reads it."""

    json: bytes

    def encode(self) -> bytes:
        return self.json


@dataclass(slots=True, eq=False)
class History:
    tuning: InitVar[Tuning]
    cpu: Histogram = field(init=False)
    memory: Histogram = field(init=False)
    cpu_peaks: Peaks = ()
    memory_peaks: Peaks = ()
    first_sample: float | None = None
    last_sample: float | None = None
    samples: int = 0
    replicas: dict[str, Replica] = field(default_factory=dict)
    kills: KillLog = field(default_factory=KillLog)
    floor: OomFloor | None = None
    estimator_state: EstimatorState | None = None
    groups: Groups | None = None  # only where pods are sized apart
    active_at: float = 0.0  # when the container was last known to exist

    def __post_init__(self, tuning: Tuning) -> None:
        self.cpu = Histogram(CPU_SCALE, tuning.cpu.half_life)
        self.memory = Histogram(MEMORY_SCALE, tuning.memory.half_life)

    def add_cpu(self, pod: str, time: float, millicores: int, minutes: int = 1) -> bool:
        """Add a sample that stands for `minutes` of use. False if it is not newer than the pod's last."""
        if not self.count_sample(pod, time, minutes):
            return False
        self.cpu.add(millicores, _CPU_WEIGHT_PER_MINUTE * minutes, time)
        self.cpu_peaks = with_sample(self.cpu_peaks, time, millicores)
        return True

    def count_sample(self, pod: str, time: float, minutes: int = 1) -> bool:
        """Raise the confidence. `add_cpu` does so itself; this is for sources that report only memory."""
        replica = self._replica(pod)
        if time <= replica.counted_at:
            return False
        replica.counted_at = time
        self.samples += minutes
        if self.first_sample is None or time < self.first_sample:
            self.first_sample = time
        if self.last_sample is None or time > self.last_sample:
            self.last_sample = time
        self.active_at = max(self.active_at, time)
        return True

    def add_memory(self, pod: str, time: float, used: int, tuning: Tuning) -> bool:
        """Add a sample of the working set. False if it is not newer than the pod's last."""
        replica = self._replica(pod)
        if time < replica.memory_at:
            return False
        is_new = time > replica.memory_at
        self.memory_peaks = with_sample(self.memory_peaks, time, used)
        if self._raise_peak(replica, time, used, tuning):
            replica.usage_peak = used
        if used > replica.used_since_kill:
            replica.used_since_kill = used
        if self.floor and used > self.floor.usage_peak:
            self.floor.usage_peak = used
        return is_new

    def add_kill(self, kill: Kill, tuning: Tuning, now: float = math.inf) -> int | None:
        """Count a kill once. Returns the amount that it added to the histogram, or None if it was ignored."""
        if not self.kills.is_new(kill, now + CLOCK_SKEW):
            return None
        time = min(kill.time, now)
        replica = self._replica(kill.pod)
        if not kill.limit and time < replica.memory_at - tuning.peak_interval:
            return None
        limit = self.kills.limit_hit(kill, replica.used_since_kill)
        self.kills.record(kill, limit)
        replica.used_since_kill = 0
        # Earlier bumps are left out of the base, so that kills at one size do not compound.
        used = max(limit or kill.request, replica.usage_peak)
        needed = bump(used, tuning)
        self.memory_peaks = with_sample(self.memory_peaks, time, used)
        if limit and needed > used:
            self.floor = raise_floor(
                self.floor,
                time=time,
                limit=limit,
                wanted=tuning.with_margin(needed),
                target=max(self._memory_target(tuning), kill.submitted_limit),
                tuning=tuning,
            )
            needed = min(needed, self.floor.ceiling)
        if self._raise_peak(replica, time, needed, tuning):
            replica.oom_peak = needed
        return needed

    def age(self, now: float, tuning: Tuning) -> None:
        """Let the OOM floor decay, and drop it once it is old and the percentile covers it."""
        self._leave_the_future(now, tuning)
        floor = self.floor
        if floor is None or not floor.age(now, tuning):
            return
        if now >= floor.killed_at + tuning.retention and floor.amount <= self._memory_target(tuning):
            self.floor = None

    def keep_replicas(self, pods: Container[str]) -> None:
        """Forget every other pod. Their peaks stay in the histogram."""
        for pod in [pod for pod in self.replicas if pod not in pods]:
            del self.replicas[pod]

    def _leave_the_future(self, now: float, tuning: Tuning) -> None:
        """What lies ahead would outweigh or shut out new samples, until the clock had caught up with it.

        It comes from a clock that was wrong, or from a longer peak interval than today's.
        """
        latest = now + CLOCK_SKEW
        if seconds := self.memory.pull_back(latest + tuning.peak_interval):
            for replica in self.replicas.values():
                if replica.window_end is not None:
                    replica.window_end -= seconds
        if max(self.active_at, self.kills.horizon) <= latest:
            return
        self.cpu.pull_back(latest)
        self.active_at, self.kills.horizon = min(self.active_at, now), min(self.kills.horizon, now)
        self.first_sample = self.first_sample and min(self.first_sample, now)
        self.last_sample = self.last_sample and min(self.last_sample, now)
        self.cpu_peaks, self.memory_peaks = (
            merged(tuple((min(day, int(now // DAY)), used) for day, used in peaks), ())
            for peaks in (self.cpu_peaks, self.memory_peaks)
        )
        for replica in self.replicas.values():
            replica.counted_at, replica.memory_at = min(replica.counted_at, now), min(replica.memory_at, now)

    def _replica(self, pod: str) -> Replica:
        if pod not in self.replicas:
            self.replicas[pod] = Replica()
        return self.replicas[pod]

    def _memory_target(self, tuning: Tuning) -> int:
        return tuning.with_margin(self.memory.percentiles([tuning.memory.target_percentile])[0])

    def _raise_peak(self, replica: Replica, time: float, used: int, tuning: Tuning) -> bool:
        """Each replica has one entry a window in the histogram. True if `used` has become that entry."""
        replica.memory_at = time
        self.active_at = max(self.active_at, time)
        end = time if replica.window_end is None else replica.window_end
        if time >= end:
            end += ((time - end) // tuning.peak_interval + 1) * tuning.peak_interval
            replica.window_end = end
            replica.usage_peak = replica.oom_peak = 0
        elif used > replica.peak:
            self.memory.subtract(replica.peak, 1.0, end)
        else:
            return False
        self.memory.add(used, 1.0, end)
        return True
