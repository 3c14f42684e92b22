"""Whether a container is running out of memory or is starved of CPU, judged from its signals."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple, TypeVar

from updater.plan.reasons import Reason
from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Container, Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.signals import PodSignals, Sample, Signals, Throttling
from vpa_core.sizing.originals import submitted_resources
from vpa_core.sizing.unboost import boosted_containers
from vpa_core.state.records import last_resize
from vpa_core.state.rescues import is_pinned

_Rate = TypeVar("_Rate", Sample, Throttling)

FULL = 0.95
"""A program also needs page cache and kernel memory, so it is killed a little before its limit."""
THROTTLED_AFTER_A_SHRINK = 0.05
"""The share of the time. A limit that podfit lowered has to meet this stricter standard."""
_THROTTLED, _ALWAYS = 0.2, 0.9
_STALLED, _STALLS_FROM = 0.05, 0.85
_SUSTAINED_SECONDS = 20.0
_RESIZE_SECONDS = 20.0
# The record of a resize is in whole seconds, and the kubelet applies it a moment later.
_KUBELET_SECONDS = 2.0
# A start takes all the CPU that it can get, which is what a startup boost is for.
_START_SECONDS = 120.0
# The least growth that is not noise, as shares of the limit: in two samples, in one, and in all the history.
_RISE, _JUMP, _CREEP = 0.03, 0.1, 0.01
_CREEP_PARTS, _SAMPLES_BEFORE_A_JUMP = 4, 6


class Pressure(NamedTuple):
    container: Container
    resource: str
    reason: Reason
    limit: int
    level: int
    """Its use at the latest sample."""
    evidence: str
    slope: float = 0.0
    """Bytes a second."""
    horizon: float = 0.0
    """How long after a sample the next chance to raise the limit may come."""
    is_pinned: bool = False

    @property
    def is_imminent(self) -> bool:
        """False for growth that will still be under the limit when podfit can next act."""
        is_growth = self.reason is Reason.MEMORY_GROWING
        return not is_growth or self.level + self.slope * self.horizon >= self.limit * FULL

    @property
    def seconds_left(self) -> float:
        return max(self.limit - self.level, 0) / self.slope if self.slope else math.inf


def pressures_on(pod: Pod, signals: PodSignals, now: float) -> Iterator[Pressure]:
    """Against the limits in the pod's spec."""
    for container in pod.long_running:
        status, seen = pod.status_of(container.name), signals.get(container.name)
        if not (status and status.state.running and seen and is_fresh(seen, now)):
            continue
        limits = container.resources.limits
        if limits.get(MEMORY) and (pressure := _on_memory(pod, container, seen)):
            yield pressure
        is_boosted = container.name in boosted_containers(pod)
        if limits.get(CPU) and not is_boosted and (pressure := _on_cpu(pod, container, seen, now)):
            yield pressure


def is_fresh(signals: Signals, now: float) -> bool:
    return bool(signals.samples) and now - signals.samples[-1].at <= _horizon(signals)


def memory_in_use(sample: Sample) -> int:
    return sample.working_set if sample.unreclaimable is None else sample.unreclaimable


def is_stalled(signals: Signals, limit: int, since: float) -> bool:
    """Reclaim elsewhere on the node stalls a container too, and a higher limit would not help with that."""
    latest = takewhile(
        lambda s: (s.memory_stall or 0) >= _STALLED and s.working_set >= limit * _STALLS_FROM,
        reversed(measured_since(signals.samples, since)),
    )
    return sum(sample.window for sample in latest) >= _SUSTAINED_SECONDS


def measured_since(rates: Sequence[_Rate], since: float) -> list[_Rate]:
    return [rate for rate in rates if rate.at - rate.window >= since]


def _horizon(signals: Signals) -> float:
    """One sample may be lost, and the resize takes a moment."""
    return 2 * signals.lag + _RESIZE_SECONDS


def _on_memory(pod: Pod, container: Container, signals: Signals) -> Pressure | None:
    limit, level = container.resources.limits[MEMORY], memory_in_use(signals.samples[-1])
    slope, horizon = _slope(signals.samples, limit), _horizon(signals)
    if is_stalled(signals, limit, _limit_set_at(pod, container, MEMORY)):
        evidence = "stalls on memory at its limit"
        return Pressure(container, MEMORY, Reason.MEMORY_STALLED, limit, level, evidence, slope, horizon)
    if not slope:
        return None
    evidence = f"grows by about {rounded(slope * 60 / 2**20):g}Mi a minute"
    return Pressure(container, MEMORY, Reason.MEMORY_GROWING, limit, level, evidence, slope, horizon)


def _slope(samples: Sequence[Sample], limit: int) -> float:
    """Only new highs count, so neither a collector's sawtooth nor noise is growth."""
    # A kubelet's level and the metrics API's differ by the page cache, so they are not compared.
    is_exact = samples[-1].unreclaimable is not None
    points = [(s.at, memory_in_use(s)) for s in samples if (s.unreclaimable is not None) is is_exact]
    if len(points) < 3:
        return 0.0
    (first_at, first), (middle_at, middle), (last_at, last) = points[-3:]
    high = max(level for _, level in points[:-2])
    latest, earlier = (last - middle) / (last_at - middle_at), (middle - first) / (middle_at - first_at)
    if len(points) >= _SAMPLES_BEFORE_A_JUMP and last - max(high, middle) >= limit * _JUMP:
        return latest
    # The gentler of two slopes, so that a start which has levelled off does not count.
    if last > middle > high and min(latest, earlier) * (last_at - first_at) >= limit * _RISE:
        return min(latest, earlier)
    return _creep(points, limit)


def _creep(points: Sequence[tuple[float, int]], limit: int) -> float:
    """Slow growth under noise: both the lows and the highs rise in every part of the history."""
    size = len(points) // _CREEP_PARTS
    if size < 2:
        return 0.0
    recent = points[-size * _CREEP_PARTS :]
    parts = [[level for _, level in recent[start : start + size]] for start in range(0, len(recent), size)]
    rise = min(edge(b) - edge(a) for a, b in pairwise(parts) for edge in (min, max))
    if rise * _CREEP_PARTS < limit * _CREEP:
        return 0.0
    return rise / (recent[-1][0] - recent[-1 - size][0])


def _on_cpu(pod: Pod, container: Container, signals: Signals, now: float) -> Pressure | None:
    limit = container.resources.limits[CPU]
    if limit != pod.effective_resources(container).limits.get(CPU):
        return None
    started = _start_over_at(pod, container)
    record = last_resize(pod)
    # Starvation that outlasts a step has been sustained already.
    enough = (
        1.0
        if record and record.reason == Reason.CPU_STARVED and now - record.at < 2 * _horizon(signals)
        else _SUSTAINED_SECONDS
    )
    level = signals.samples[-1].cpu or 0
    samples = reversed(measured_since(signals.samples, started))
    if sum(s.window for s in takewhile(lambda s: is_pinned(s.cpu or 0, limit), samples)) >= enough:
        evidence = "uses all of its CPU limit"
        return Pressure(container, CPU, Reason.CPU_STARVED, limit, level, evidence, is_pinned=True)
    since = max(started, _limit_set_at(pod, container, CPU))
    is_lowered = limit < submitted_resources(pod, container).limits.get(CPU, 0)
    least = THROTTLED_AFTER_A_SHRINK if is_lowered else _THROTTLED
    throttled = list(
        takewhile(lambda t: t.share >= least, reversed(measured_since(signals.throttling, since)))
    )
    if sum(t.window for t in throttled) >= enough and now - throttled[0].at <= _horizon(signals):
        evidence = f"is throttled about {rounded(throttled[0].share * 100):g}% of the time"
        return Pressure(
            container,
            CPU,
            Reason.CPU_STARVED,
            limit,
            min(level, limit),
            evidence,
            is_pinned=throttled[0].share >= _ALWAYS,
        )
    return None


def _limit_set_at(pod: Pod, container: Container, resource: str) -> float:
    record = last_resize(pod)
    before = record.before.containers.get(container.name) if record else None
    has_moved = before and before.limits.get(resource) != container.resources.limits.get(resource)
    return record.at + _KUBELET_SECONDS if record and has_moved else 0.0


def _start_over_at(pod: Pod, container: Container) -> float:
    """A little before it turned Ready, since its first sample begins as it starts."""
    status, ready = pod.status_of(container.name), pod.condition("Ready")
    running = status.state.running if status else None
    latest = unix_time(running.started_at if running else None) + _START_SECONDS
    return min(ready.since - 3, latest) if ready and ready.is_true else latest


def rounded(number: float) -> float:
    """To one digit, because the figure goes into a condition, and each change of that is a write."""
    return float(f"{number:.1g}")
