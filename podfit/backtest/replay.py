"""Plays one workload's usage through the recommender's estimators and the updater's rule."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from podfit.backtest.usage import Integers, Workload
from recommender.adaptive import steering
from recommender.model.estimate import Recommendation, recommend
from recommender.model.history import History
from recommender.model.tuning import Rules
from updater.plan.need import Gap, assess
from updater.plan.policy import Policy
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES

CLASSIC: Final = "classic"
ADAPTIVE: Final = "adaptive"

_CONTAINER: Final = "app"
_RULES: Final = {_CONTAINER: Rules()}
_TUNING: Final = _RULES[_CONTAINER].tuning
_POLICY: Final = Policy()
_LONGEST_SAMPLE_MINUTES: Final = 60


@dataclass(frozen=True, slots=True)
class Requests:
    """Those in force when each of a workload's samples was taken."""

    cpu: Integers
    memory: Integers


class _Pod:
    """Starts at the pod minimum, and is resized the moment that the updater would want it."""

    def __init__(self, started: int, *, is_adaptive: bool) -> None:
        self.requests = {CPU: _TUNING.cpu.pod_minimum, MEMORY: _TUNING.memory.pod_minimum}
        self._resized_at = started
        self._is_adaptive = is_adaptive

    def review(self, recommendation: Recommendation, now: int) -> None:
        gaps = [
            Gap(_CONTAINER, name, self.requests[name], to.target, to.lower, to.upper, self._is_adaptive)
            for name, to in recommendation.get(_CONTAINER, {}).items()
        ]
        if assess(gaps, now - self._resized_at, _POLICY):
            self.requests = self.requests | {gap.resource: gap.target for gap in gaps}
            self._resized_at = now


def replay(workload: Workload, algorithms: Sequence[str], budget: int) -> dict[str, Requests]:
    """By algorithm. Each round is decided before its samples are looked at."""
    started = int(workload.times[0])
    history = History(_TUNING)
    histories = {_CONTAINER: history}
    pods = {name: _Pod(started, is_adaptive=name == ADAPTIVE) for name in algorithms}
    state = steering.start(history, started) if ADAPTIVE in pods else None
    in_force: dict[str, list[dict[str, int]]] = {name: [] for name in pods}

    for now, minutes, cpu, memory in _rounds(workload):
        if CLASSIC in pods:
            pods[CLASSIC].review(recommend(histories, _RULES), now)
        # Until an adaptive target moves, the updater has nothing new to judge.
        if state and steering.steer(histories, _RULES, RESOURCES, budget, now):
            classic = recommend(histories, _RULES)
            pods[ADAPTIVE].review(steering.overlay(classic, histories, _RULES, RESOURCES), now)
        for name, pod in pods.items():
            in_force[name] += [pod.requests] * len(cpu)

        for replica, (millicores, used) in enumerate(zip(cpu, memory, strict=True)):
            history.add_cpu(str(replica), now, millicores, minutes)
            history.add_memory(str(replica), now, used, _TUNING)
        if state:
            state.observe(now, cpu, memory)

    return {
        name: Requests(np.array([r[CPU] for r in requests]), np.array([r[MEMORY] for r in requests]))
        for name, requests in in_force.items()
    }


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
