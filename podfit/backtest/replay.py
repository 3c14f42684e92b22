"""Plays one workload's usage through the recommender's estimators and the updater's sizing."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from msgspec.structs import replace

from podfit.backtest.usage import Integers, Workload
from recommender.replay import CONTAINER, POD_MINIMUM, Replay
from updater.explain import Policy, ResourceDiff, assess, diffs_of
from vpa_core.api.meta import Annotations, OwnerReference
from vpa_core.api.pod import Container, Pod, PodSpec, Resources
from vpa_core.api.quantity import CPU, MAX_AMOUNT, MEMORY, Amounts
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.originals import originals_to_record
from vpa_core.sizing.running_pod import size_running_pod

_POLICY: Final = Policy()
_CONTEXT: Final = SizingContext()
_OWNERS: Final = (OwnerReference("apps/v1", "StatefulSet", "replayed", controller=True),)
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
    by_pod: bool = False
    """Each replica was sized apart."""


class _ReplayedPod:
    """Goes through the code that sizes real pods, and is resized the moment that the updater wants it."""

    def __init__(self, ordinal: int, started: int, memory_limit: int | None = None) -> None:
        """It is submitted at the pod minimum, or with a memory request equal to `memory_limit`."""
        limits = {MEMORY: memory_limit} if memory_limit else {}
        self.resources = Resources(Amounts.of(POD_MINIMUM | limits), Amounts.of(limits))
        pod = Pod(spec=PodSpec(containers=(Container(CONTAINER, self.resources),)))
        annotations = Annotations.kept(originals_to_record(pod))
        metadata = replace(pod.metadata, name=f"replayed-{ordinal}", owner_references=_OWNERS)
        self.pod = replace(pod, metadata=replace(metadata, annotations=annotations))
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


def replay(
    workload: Workload, algorithms: Sequence[str], budget: int, *, by_pod: bool = False
) -> dict[str, Requests]:
    """By algorithm. Each round is decided before its samples are looked at.

    With `by_pod`, each named replica is a pod of a StatefulSet. Otherwise one pod stands for them all.
    """
    by_pod = by_pod and workload.replicas is not None
    started, limit = int(workload.times[0]), _submitted_limit(workload)
    submitted = [_ReplayedPod(0, started).pod, _ReplayedPod(0, started, limit).pod]
    recommender = Replay(algorithms, submitted, budget, started, by_pod=by_pod)
    twins: dict[tuple[str, int], tuple[_ReplayedPod, _ReplayedPod]] = {}
    in_force: dict[str, list[tuple[Resources, Resources]]] = {name: [] for name in algorithms}
    working_sets: dict[int, int] = {}

    for now, minutes, ordinals, cpu, memory in _rounds(workload):
        vpas = recommender.publish(now)
        latest = dict(zip(ordinals, memory, strict=True)) if by_pod else {0: max(memory)}
        for name, ordinal in itertools.product(algorithms, latest):
            if (name, ordinal) not in twins:
                twins[name, ordinal] = _ReplayedPod(ordinal, now), _ReplayedPod(ordinal, now, limit)
            plain, limited = twins[name, ordinal]
            if vpa := vpas.get(name):
                plain.review(vpa, working_sets.get(ordinal, 0), now)
                limited.review(vpa, working_sets.get(ordinal, 0), now)
            in_force[name] += [(plain.resources, limited.resources)] * (1 if by_pod else len(cpu))
        recommender.add_samples(now, minutes, ordinals, cpu, memory)
        working_sets |= latest

    return {
        name: Requests(
            cpu=np.array([plain.requests[CPU] for plain, _ in sizes]),
            memory=np.array([plain.requests[MEMORY] for plain, _ in sizes]),
            memory_limit=np.array([limited.limits[MEMORY] for _, limited in sizes]),
            by_pod=by_pod,
        )
        for name, sizes in in_force.items()
    }


def _submitted_limit(workload: Workload) -> int:
    generous = int(workload.memory.max()) * _SUBMITTED_LIMIT_OVER_PEAK
    return min(max(generous, POD_MINIMUM[MEMORY]), MAX_AMOUNT)


def _rounds(workload: Workload) -> Iterator[tuple[int, int, Sequence[int], list[int], list[int]]]:
    """Each time, the minutes that its samples stand for, and the replicas' ordinals, CPU and memory."""
    times, starts = np.unique(workload.times, return_index=True)
    spacing = np.diff(times, prepend=times[0])
    # The first sample after a gap counts for the usual spacing, not for the whole gap.
    spacing[2:] = np.minimum(spacing[2:], spacing[1:-1])
    minutes = (spacing / 60).round().clip(1, _LONGEST_SAMPLE_MINUTES).astype(int).tolist()
    cpu, memory = workload.cpu.tolist(), workload.memory.tolist()
    named = workload.replicas.of_samples.tolist() if workload.replicas else None
    ends = [*starts[1:].tolist(), len(cpu)]
    for time, worth, start, end in zip(times.tolist(), minutes, starts.tolist(), ends, strict=True):
        ordinals = named[start:end] if named else range(end - start)
        yield time, worth, ordinals, cpu[start:end], memory[start:end]
