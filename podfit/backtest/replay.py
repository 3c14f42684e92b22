"""Plays one workload's usage through the recommender's estimators and the updater's sizing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from podfit.backtest.pods import CONTAINER, RULES, TUNING, ReplayedPod, ReplayedVpa
from podfit.backtest.usage import Integers, Workload
from recommender.estimators.adaptive import scheduler
from recommender.estimators.percentile import recommend
from recommender.history.aggregate import History
from vpa_core.api.pod import Resources
from vpa_core.api.quantity import CPU, MAX_AMOUNT, MEMORY, RESOURCES

CLASSIC: Final = "classic"
ADAPTIVE: Final = "adaptive"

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
    history = History(TUNING)
    histories = {CONTAINER: history}
    twins = {name: (ReplayedPod(started), ReplayedPod(started, limit)) for name in algorithms}
    vpas = {name: ReplayedVpa(pods) for name, pods in twins.items()}
    state = scheduler.start(history, started) if ADAPTIVE in vpas else None
    in_force: dict[str, list[tuple[Resources, Resources]]] = {name: [] for name in vpas}
    working_set = 0

    for now, minutes, cpu, memory in _rounds(workload):
        classic = recommend(histories, RULES)
        if CLASSIC in vpas:
            vpas[CLASSIC].follow(classic, history, working_set, now)
        if state:
            scheduler.schedule(histories, RULES, RESOURCES, budget, now)
            if state.held:
                adaptive = scheduler.overlay(classic, histories, RULES, RESOURCES)
                vpas[ADAPTIVE].follow(adaptive, history, working_set, now)
        for name, (plain, limited) in twins.items():
            in_force[name] += [(plain.resources, limited.resources)] * len(cpu)

        for replica, (millicores, used) in enumerate(zip(cpu, memory, strict=True)):
            history.add_cpu(str(replica), now, millicores, minutes)
            history.add_memory(str(replica), now, used, TUNING)
        working_set = max(memory)
        if state:
            state.observe(now, cpu, memory)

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
    return min(max(generous, TUNING.memory.pod_minimum), MAX_AMOUNT)


def _rounds(workload: Workload) -> Iterator[tuple[int, int, list[int], list[int]]]:
    """Each time, the minutes of use that its samples stand for, and the replicas' CPU and memory."""
    times, starts = np.unique(workload.times, return_index=True)
    spacing = np.diff(times, prepend=times[0])
    # The first sample after a gap does not speak for the gap.
    spacing[2:] = np.minimum(spacing[2:], spacing[1:-1])
    minutes = (spacing / 60).round().clip(1, _LONGEST_SAMPLE_MINUTES).astype(int).tolist()
    cpu, memory = workload.cpu.tolist(), workload.memory.tolist()
    ends = [*starts[1:].tolist(), len(cpu)]
    for time, worth, start, end in zip(times.tolist(), minutes, starts.tolist(), ends, strict=True):
        yield time, worth, cpu[start:end], memory[start:end]
