"""Plays one workload's usage through the recommender's estimators and the updater's sizing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from msgspec.structs import replace

from podfit.backtest.usage import Integers, Workload
from recommender.replay import CONTAINER, POD_MINIMUM, Replay
from updater.explain import Policy, ResourceDiff, assess, diffs_of
from vpa_core.api.meta import Annotations
from vpa_core.api.pod import Container, Pod, PodSpec, Resources
from vpa_core.api.quantity import CPU, MAX_AMOUNT, MEMORY, Amounts
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.originals import originals_to_record
from vpa_core.sizing.running_pod import size_running_pod

_POLICY: Final = Policy()
_CONTEXT: Final = SizingContext()
_LONGEST_SAMPLE_MINUTES: Final = 60
# Wider than any margin, so that the limit has room to fall and every kill is podfit's doing.
_SUBMITTED_LIMIT_OVER_PEAK: Final = 4


@dataclass(frozen=True, slots=True)
class Requests:
    """Those in force when each of a workload's samples was taken."""

    cpu: Integers
    memory: Integers
    memory_limit: Integers | None = None
    """That of a twin which was submitted with a generous memory limit, equal to its request."""


class _ReplayedPod:
    """Goes through the code that sizes real pods, and is resized the moment that the updater wants it."""

    def __init__(self, started: int, memory_limit: int | None = None) -> None:
        """It is submitted at the pod minimum, or with a memory request equal to `memory_limit`."""
        limits = {MEMORY: memory_limit} if memory_limit else {}
        self.resources = Resources(Amounts.of(POD_MINIMUM | limits), Amounts.of(limits))
        pod = Pod(spec=PodSpec(containers=(Container(CONTAINER, self.resources),)))
        annotations = Annotations.kept(originals_to_record(pod))
        self.pod = replace(pod, metadata=replace(pod.metadata, annotations=annotations))
        self._resized_at = started
        self._judged_by: Vpa | None = None
        self._diffs: list[ResourceDiff] = []

    def review(self, vpa: Vpa, working_set: int, now: int) -> None:
        if vpa is not self._judged_by:
            diffs = diffs_of(self.pod, vpa, _CONTEXT, _POLICY.sizing)
            is_met = all(diff.request == diff.target and not diff.lacks_limit for diff in diffs)
            self._judged_by, self._diffs = vpa, [] if is_met else diffs
        if not self._diffs or not assess(self._diffs, now - self._resized_at, _POLICY):
            return
        in_use = {CONTAINER: working_set}
        sized = size_running_pod(self.pod, vpa, _CONTEXT, _POLICY.sizing, working_set=in_use).pod
        if (resources := sized.spec.containers[0].resources) != self.resources:
            self.pod, self.resources = sized, resources
            self._resized_at, self._judged_by = now, None


def replay(workload: Workload, algorithms: Sequence[str], budget: int) -> dict[str, Requests]:
    """By algorithm. Each round is decided before its samples are looked at."""
    started, limit = int(workload.times[0]), _submitted_limit(workload)
    twins = {name: (_ReplayedPod(started), _ReplayedPod(started, limit)) for name in algorithms}
    recommender = Replay(algorithms, [twin.pod for twin in twins[algorithms[0]]], budget, started)
    in_force: dict[str, list[tuple[Resources, Resources]]] = {name: [] for name in algorithms}
    working_set = 0

    for now, minutes, cpu, memory in _rounds(workload):
        for name, vpa in recommender.publish(now).items():
            for twin in twins[name]:
                twin.review(vpa, working_set, now)
        for name, (plain, limited) in twins.items():
            in_force[name] += [(plain.resources, limited.resources)] * len(cpu)
        recommender.add_samples(now, minutes, cpu, memory)
        working_set = max(memory)

    return {
        name: Requests(
            cpu=np.array([plain.requests[CPU] for plain, _ in sizes]),
            memory=np.array([plain.requests[MEMORY] for plain, _ in sizes]),
            memory_limit=np.array([limited.limits[MEMORY] for _, limited in sizes]),
        )
        for name, sizes in in_force.items()
    }


def _submitted_limit(workload: Workload) -> int:
    generous = int(workload.memory.max()) * _SUBMITTED_LIMIT_OVER_PEAK
    return min(max(generous, POD_MINIMUM[MEMORY]), MAX_AMOUNT)


def _rounds(workload: Workload) -> Iterator[tuple[int, int, list[int], list[int]]]:
    """Each time, the minutes of use that its samples stand for, and the replicas' CPU and memory."""
    times, starts = np.unique(workload.times, return_index=True)
    spacing = np.diff(times, prepend=times[0])
    # The first sample after a gap counts for the usual spacing, not for the whole gap.
    spacing[2:] = np.minimum(spacing[2:], spacing[1:-1])
    minutes = (spacing / 60).round().clip(1, _LONGEST_SAMPLE_MINUTES).astype(int).tolist()
    cpu, memory = workload.cpu.tolist(), workload.memory.tolist()
    ends = [*starts[1:].tolist(), len(cpu)]
    for time, worth, start, end in zip(times.tolist(), minutes, starts.tolist(), ends, strict=True):
        yield time, worth, cpu[start:end], memory[start:end]
