"""The recent samples of one run of a container, packed, since there are tens of thousands. No I/O."""

import struct
from bisect import bisect_left
from dataclasses import dataclass
from typing import Final

from vpa_core.api.meta import unix_time
from vpa_core.api.signals import HISTORY_SECONDS, Sample, Signals, Throttling
from vpa_core.usage import cadvisor, pace
from vpa_core.usage.metrics_api import Reading
from vpa_core.usage.skew import Skew
from vpa_core.usage.summary import ContainerStats

CADVISOR_LAG: Final = 20.0
_USUAL_RESOLUTION = 15.0
# Beyond its lag. An idle container is sampled only every 30 s.
_STALE_AFTER = 45.0
_CFS_PERIOD = 0.1
# The kernel's counters of cache and of file pages are not read at one instant.
_SHARED_MEMORY_NOISE = 2**20

# The time, which wraps around, and the window, in centiseconds; working set and RSS in KiB; millicores;
# the stall in ten-thousandths.
_ROW = struct.Struct("<IHIIIH")
SAMPLE_BYTES: Final = _ROW.size
_NO_SHORT, _NO_INT = 2**16 - 1, 2**32 - 1


@dataclass(slots=True)
class _FromPages:
    """What only cAdvisor's page shows."""

    cgroup: int
    stamp: float = 0.0
    periods: float = 0.0
    throttled: float = 0.0
    throttling: tuple[Throttling, ...] = ()
    shared: list[tuple[float, int]] | None = None
    """Moments, each with its bytes of shared memory."""


@dataclass(slots=True, eq=False)
class History:
    name: str
    started: float
    """By the node's clock, as are `_stamp` and `_created`."""
    cpu_limit: int | None = None
    memory_limit: int | None = None
    at: float = 0.0
    """Of the latest sample."""
    urgent_until: float = 0.0
    _api_lag: float = 0.0
    _rows: bytes = b""
    _stamp: float = 0.0
    _created: float = 0.0
    _cpu_total: int | None = None
    _stall_total: int | None = None
    _pages: _FromPages | None = None

    def __len__(self) -> int:
        return len(self._rows) // _ROW.size

    @property
    def throttling(self) -> tuple[Throttling, ...]:
        return self._pages.throttling if self._pages and self.cpu_limit else ()

    def add_stats(self, stats: ContainerStats, has_stalls: bool, skew: Skew, now: float) -> bool:
        """Returns whether the sample is new."""
        memory = stats.memory
        stamp = unix_time(memory.time)
        if stamp == self._stamp or stamp < self.started or memory.working_set_bytes is None:
            return False
        created = unix_time(stats.start_time)
        if created != self._created:
            # The pod's status is behind, or else the last sample was the previous run's.
            if self._created:
                self._forget()
            self._created = created
        at = skew.translate(stamp, now)
        # A new container is sampled at every request, and a slope over a second or two is mostly noise.
        if at < self.at + pace.SAMPLE / 2:
            return False
        window, cpu_total = at - self.at, stats.cpu.usage_core_nano_seconds
        stall_total = memory.psi.full.total if has_stalls and memory.psi else None
        nanocores = _rate(self._cpu_total, cpu_total, window)
        stalled = _rate(self._stall_total, stall_total, window)
        if nanocores is None and stalled is None:
            window = min(pace.SAMPLE, stamp - self.started)
        # Stamps are whole seconds, so the kubelet's own rate is more exact, unless we have missed a sample.
        if stats.cpu.usage_nano_cores and (nanocores is None or window < 2 * pace.SAMPLE):
            nanocores = stats.cpu.usage_nano_cores
        self._cpu_total, self._stall_total, self._api_lag = cpu_total, stall_total, 0.0
        cpu = None if nanocores is None else round(nanocores / 1e6)
        stall = None if stalled is None else min(stalled / 1e6, 1.0)
        self._append(stamp, at, window, memory.working_set_bytes, memory.rss_bytes, cpu, stall)
        return True

    def add_reading(self, reading: Reading, skew: Skew, now: float) -> bool:
        """From the metrics API. Returns whether the sample is new."""
        stamp = reading.time
        if stamp == self._stamp or stamp < self.started or reading.memory is None:
            return False
        lag = max(reading.window, _USUAL_RESOLUTION) + CADVISOR_LAG + 2 * pace.API_PROBE
        # A sample that follows another is recent. The first may be as old as it says.
        is_recent = self._api_lag and stamp > self._stamp
        skew.confine(now - lag - stamp if is_recent else -float("inf"), now - stamp)
        at = skew.translate(stamp, now)
        if at <= self.at:
            return False
        self._cpu_total, self._stall_total, self._api_lag = None, None, lag
        self._append(stamp, at, reading.window, reading.memory, None, reading.cpu, None)
        return True

    def add_cgroup(self, cgroup: cadvisor.Cgroup, skew: Skew, now: float) -> bool:
        """Returns whether it has added anything."""
        pages, stamp, identity = self._pages, cgroup.stamp, hash(cgroup.path)
        if stamp < self.started or (pages and stamp == pages.stamp):
            return False
        if pages is None or pages.cgroup != identity:
            # The counters start from zero with the container.
            pages = self._pages = _FromPages(identity, self.started)
        at, window, pages.stamp = skew.translate(stamp, now), stamp - pages.stamp, stamp
        is_new = False
        if cgroup.values.keys() >= cadvisor.THROTTLING_SERIES:
            periods, throttled = cgroup.values[cadvisor.PERIODS], cgroup.values[cadvisor.THROTTLED]
            if pace.SAMPLE / 2 <= window <= HISTORY_SECONDS and throttled >= pages.throttled:
                share = (throttled - pages.throttled) / max(window / _CFS_PERIOD, periods - pages.periods)
                kept = (old for old in pages.throttling if at - HISTORY_SECONDS <= old.at < at)
                pages.throttling, is_new = (*kept, Throttling(at, window, min(share, 1.0))), True
            pages.periods, pages.throttled = periods, throttled
        if (shared := cgroup.shared_memory) is not None:
            shared = shared if shared > _SHARED_MEMORY_NOISE else 0
            if shared or pages.shared:
                self._note_shared(pages, at, shared)
                is_new = True
        return is_new

    def lose_pages(self) -> None:
        self._pages = None

    def latest(self, count: int, *, with_shared: bool = True) -> list[Sample]:
        shared = self._pages.shared if self._pages and with_shared else None
        samples = []
        newest = _ticks(self.at)
        for ticks, window, working_set, rss, cpu, stall in _ROW.iter_unpack(self._rows[-count * _ROW.size :]):
            at = self.at - ((newest - ticks) & _NO_INT) / 100
            held = None if rss == _NO_INT else rss * 1024
            if held is not None and shared:
                held = max(min(held + _interpolate(shared, at), working_set * 1024), held)
            cpu, stall = None if cpu == _NO_INT else cpu, None if stall == _NO_SHORT else stall / 1e4
            samples.append(Sample(at, window / 100, working_set * 1024, cpu, held, stall))
        return samples

    def signals(self, now: float) -> Signals | None:
        """None if they are stale."""
        # Where nothing is at risk, a sample waits for the next summary.
        lag = self._api_lag or CADVISOR_LAG + (pace.SOON if now < self.urgent_until else pace.SUMMARY)
        if now - self.at > (2 * self._api_lag or CADVISOR_LAG + _STALE_AFTER):
            return None
        throttling = [entry for entry in self.throttling if entry.at >= now - HISTORY_SECONDS]
        return Signals(self.latest(len(self)), throttling, lag)

    def _append(
        self,
        stamp: float,
        at: float,
        window: float,
        working_set: int,
        rss: int | None,
        cpu: int | None,
        stall: float | None,
    ) -> None:
        rows, first, ticks = self._rows, 0, _ticks(at)
        while (
            first < len(rows) and (ticks - _ROW.unpack_from(rows, first)[0]) & _NO_INT > HISTORY_SECONDS * 100
        ):
            first += _ROW.size
        self._stamp, self.at = stamp, at
        self._rows = rows[first:] + _ROW.pack(
            ticks,
            round(min(max(window, 0) * 100, _NO_SHORT)),
            min(working_set >> 10, _NO_INT),
            _NO_INT if rss is None else min(rss >> 10, _NO_INT),
            _NO_INT if cpu is None else min(cpu, _NO_INT),
            _NO_SHORT if stall is None else round(stall * 1e4),
        )
        pages = self._pages
        # Shared memory that was freed must not be mistaken for the page cache that takes its place.
        if pages and pages.shared and rss is not None and working_set - rss < pages.shared[-1][1]:
            self._note_shared(pages, at, max(working_set - rss, 0))

    @staticmethod
    def _note_shared(pages: _FromPages, at: float, size: int) -> None:
        kept = (entry for entry in pages.shared or () if at - HISTORY_SECONDS <= entry[0] < at)
        pages.shared = [*kept, (at, size)]

    def _forget(self) -> None:
        self._rows, self.at, self._cpu_total, self._stall_total, self._pages = b"", 0.0, None, None, None


def _ticks(at: float) -> int:
    return round(at * 100) & _NO_INT


def _rate(before: int | None, after: int | None, seconds: float) -> float | None:
    if before is None or after is None or after < before or seconds > HISTORY_SECONDS:
        return None
    return (after - before) / seconds


def _interpolate(figures: list[tuple[float, int]], at: float) -> int:
    """Flat beyond the ends, so that the first figure to arrive does not look like sudden growth."""
    index = bisect_left(figures, (at,))
    if index in (0, len(figures)):
        return figures[index and -1][1]
    (start, low), (end, high) = figures[index - 1], figures[index]
    return round(low + (high - low) * (at - start) / (end - start))
