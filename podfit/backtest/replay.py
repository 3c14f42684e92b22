"""Plays one workload's usage through the recommender's estimators and the updater's sizing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from podfit.backtest.pods import ReplayedPod
from podfit.backtest.usage import Integers, Workload
from recommender.replay import POD_MINIMUM, Replay
from vpa_core.api.pod import Resources
from vpa_core.api.quantity import CPU, MAX_AMOUNT, MEMORY

_LONGEST_SAMPLE_MINUTES: Final = 60
# Wider than any margin, so that the limit has room to fall and every kill is podfit's doing.
_SUBMITTED_LIMIT_OVER_PEAK: Final = 4


@dataclass(frozen=True, slots=True)
class Requests:
    """Those in force when each of a workload's samples was taken."""

    cpu: Integers
    memory: Integers
    memory_limit: Integers
    """That of a twin which was submitted with a generous memory limit, equal to its request."""


def replay(workload: Workload, algorithms: Sequence[str], budget: int) -> dict[str, Requests]:
    """By algorithm. Each round is decided before its samples are looked at."""
    started, limit = int(workload.times[0]), submitted_limit(workload)
    twins = {name: (ReplayedPod(started), ReplayedPod(started, limit)) for name in algorithms}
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


def submitted_limit(workload: Workload) -> int:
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
