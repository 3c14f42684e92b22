"""How well requests fitted the use that followed."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, geometric_mean
from typing import Final, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from podfit.backtest.replay import Requests
from podfit.backtest.usage import Integers, Workload
from podfit.kubectl.output import counted
from recommender.replay import ADAPTIVE, CLASSIC

DAY: Final = 86400
CURRENT: Final = "current"
"""Stands beside the algorithms' names, for the requests that the workloads really had."""


class Score(msgspec.Struct, frozen=True):
    """The field names are part of `-o json`. A ratio is None where nothing was used or requested."""

    cpu_reserved: float | None
    cpu_slack: float
    cpu_samples_short: float
    memory_reserved: float | None
    memory_slack: float
    memory_days_short: float
    resizes_per_day: float
    most_resizes_in_a_day: int
    memory_limit_reserved: float | None
    memory_days_killed: float | None


class Results(msgspec.Struct):
    """All that `-o json` prints."""

    workloads: int
    samples: int
    warm_up_seconds: int
    algorithms: dict[str, Score]
    by_workload: dict[str, dict[str, Score]]
    """Those that outlast the warm-up."""


class Measure(NamedTuple):
    field: str
    title: str
    format: str
    combine: Callable[[list[float]], float] = fmean

    def text(self, score: Score) -> str:
        value = getattr(score, self.field)
        return "-" if value is None else self.format.format(value)


MEASURES: Final = (
    Measure("cpu_reserved", "CPU reserved / used", "{:.2f}", geometric_mean),
    Measure("cpu_slack", "CPU slack", "{:.1%}"),
    Measure("cpu_samples_short", "CPU shortfall, samples", "{:.2%}"),
    Measure("memory_reserved", "Memory reserved / used", "{:.2f}", geometric_mean),
    Measure("memory_slack", "Memory slack", "{:.1%}"),
    Measure("memory_days_short", "Memory shortfall, days", "{:.1%}"),
    Measure("memory_limit_reserved", "Memory limit / used", "{:.2f}", geometric_mean),
    Measure("memory_days_killed", "Killed at the limit, days", "{:.1%}"),
    Measure("resizes_per_day", "Resizes a day", "{:.1f}"),
    Measure("most_resizes_in_a_day", "Most resizes in 24 hours", "{}", max),
)


def judge(workloads: Sequence[Workload], replays: Sequence[dict[str, Requests]]) -> Results:
    """Leaves out each workload's first day, in which both algorithms learn, if any workload has a second."""
    warm_up = DAY if any(w.times[-1] - w.times[0] >= DAY for w in workloads) else 0
    by_workload = {
        workload.name: {name: _score(workload, requests, warm_up) for name, requests in replay.items()}
        for workload, replay in zip(workloads, replays, strict=True)
        if workload.times[-1] - workload.times[0] >= warm_up
    }
    return Results(
        workloads=len(workloads),
        samples=sum(len(workload.times) for workload in workloads),
        warm_up_seconds=warm_up,
        algorithms={name: _combine([scores[name] for scores in by_workload.values()]) for name in replays[0]},
        by_workload=by_workload,
    )


def comparison(scores: dict[str, Score]) -> Iterator[list[str]]:
    """The rows of a table with the algorithms side by side, header first."""
    has_both = scores.keys() >= {CLASSIC, ADAPTIVE}
    change = "change" if CURRENT not in scores else f"{ADAPTIVE} vs {CLASSIC}"
    yield ["", *scores, *([change] if has_both else [])]
    for measure in MEASURES:
        row = [measure.title, *map(measure.text, scores.values())]
        if has_both:
            before, after = (getattr(scores[name], measure.field) for name in (CLASSIC, ADAPTIVE))
            row.append(f"{after / before - 1:+.1%}" if before and "resizes" not in measure.field else "")
        yield row


def scope(results: Results) -> str:
    """What was scored, in a sentence or two."""
    text = f"{counted(results.workloads, 'workload')} and {counted(results.samples, 'sample')}"
    if not results.warm_up_seconds:
        return f"{text}. With under a day of history, these scores mostly show the algorithms starting up."
    too_short = results.workloads - len(results.by_workload)
    left_out = f" Left out for having less: {counted(too_short, 'workload')}." if too_short else ""
    return f"{text}, scored after each workload's first day.{left_out}"


def _score(workload: Workload, requests: Requests, warm_up: int) -> Score:
    elapsed = workload.times - workload.times[0]
    scored = elapsed >= warm_up
    days = elapsed[scored] // DAY
    pods, limit = _pods(workload, requests), requests.memory_limit
    resizes = [_resizes(elapsed[rows], requests.cpu[rows], requests.memory[rows]) for rows in pods]
    pod_days = sum(max(int(elapsed[rows[-1]] - max(elapsed[rows[0]], warm_up)), 0) for rows in pods) / DAY
    return Score(
        cpu_reserved=_reserved(requests.cpu[scored], workload.cpu[scored]),
        cpu_slack=_slack(requests.cpu[scored], workload.cpu[scored]),
        cpu_samples_short=float((workload.cpu > requests.cpu)[scored].mean()),
        memory_reserved=_reserved(requests.memory[scored], workload.memory[scored]),
        memory_slack=_slack(requests.memory[scored], workload.memory[scored]),
        memory_days_short=_share_of_days(days, (workload.memory > requests.memory)[scored]),
        resizes_per_day=sum(int((times >= warm_up).sum()) for times in resizes) / max(pod_days, 1),
        most_resizes_in_a_day=max(map(_most_in_a_day, resizes)),
        memory_limit_reserved=None if limit is None else _reserved(limit[scored], workload.memory[scored]),
        memory_days_killed=None if limit is None else _share_of_days(days, (workload.memory > limit)[scored]),
    )


def _pods(workload: Workload, requests: Requests) -> list[Integers]:
    """The samples of each pod that is resized on its own."""
    if not (requests.by_pod and workload.replicas):
        return [np.arange(len(workload.times))]
    order = workload.replicas.of_samples.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(workload.replicas.of_samples[order])) + 1)


def _resizes(times: Integers, cpu: Integers, memory: Integers) -> Integers:
    """When a request changed. Real replicas can differ from each other, which is no resize."""
    moments, starts = np.unique(times, return_index=True)
    cpu_moves, memory_moves = (np.diff(np.maximum.reduceat(r, starts)) != 0 for r in (cpu, memory))
    return moments[1:].compress(cpu_moves | memory_moves)


def _most_in_a_day(times: Integers) -> int:
    return int((times.searchsorted(times + DAY) - np.arange(len(times))).max(initial=0))


def _share_of_days(days: Integers, happened: NDArray[np.bool_]) -> float:
    return len(np.unique(days[happened])) / len(np.unique(days))


def _reserved(requested: Integers, used: Integers) -> float | None:
    return float(requested.mean() / used.mean()) if used.any() and requested.any() else None


def _slack(requested: Integers, used: Integers) -> float:
    return float((requested - used).clip(0).mean() / requested.mean()) if requested.any() else 0.0


def _combine(scores: Sequence[Score]) -> Score:
    """Every workload counts the same, however large."""
    combined = {}
    for measure in MEASURES:
        values = [value for score in scores if (value := getattr(score, measure.field)) is not None]
        combined[measure.field] = measure.combine(values) if values else None
    return msgspec.convert(combined, Score)
