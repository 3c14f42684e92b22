"""Scores both algorithms, their peers, and margins for a memory limit on each usage file in a folder.

It also compares the scopes where a file names replicas, and measures what the adaptive algorithm costs.

Usage: python -m benchmarks.backtest FOLDER
"""

import argparse
import random
import resource
import time
import tracemalloc
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.fit_memory import is_held_out
from benchmarks.peers import PEERS, replay_peer
from podfit.backtest.csv_files import read_usage
from podfit.backtest.replay import Requests
from podfit.backtest.run import replay_all
from podfit.backtest.scores import DAY, Results, comparison, judge, scope
from podfit.backtest.usage import Integers, Workload
from recommender.estimators.adaptive import scheduler
from recommender.estimators.adaptive.state import state_of
from recommender.estimators.percentile import recommend
from recommender.history.aggregate import History
from recommender.history.peaks import PEAK_DAYS, Peaks, highest, with_sample
from recommender.history.tuning import MIB, Rules, Tuning
from recommender.replay import ADAPTIVE, CLASSIC
from vpa_core.api.quantity import RESOURCES
from vpa_core.policy.fields import DEFAULT_RESIZE_BUDGET

_COMPARED = ("cpu_reserved", "cpu_samples_short", "memory_reserved", "memory_days_short")
# Only these kinds have replicas that last. The traces name workloads after their kind.
_SIZED_APART = ("daemonset", "statefulset")
_RESAMPLES = 5000
_WORKLOADS = 5000
_ROUNDS = 10

Floats = NDArray[np.float64]
_MARGINS: dict[str, Callable[[Floats], Floats | float]] = {
    "no floor: limit = target": lambda _: 0.0,
    "1.15": lambda _: 1.15,
    "1.3": lambda _: 1.3,
    "1.5": lambda _: 1.5,
    "2": lambda _: 2.0,
    "1 + 1/days": lambda days: 1 + 1 / days,
    "1.15 x (1 + 0.5/days)": lambda days: 1.15 * (1 + 0.5 / days),
    "1.15 x (1 + 1/days)": lambda days: 1.15 * (1 + 1 / days),
    "1.15 x (1 + 2/days)": lambda days: 1.15 * (1 + 2 / days),
    "1.3 x (1 + 1/days)": lambda days: 1.3 * (1 + 1 / days),
}
"""What the peak is multiplied by, given the days of history."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds *.csv or *.csv.gz files as `podfit backtest` reads")
    for path in sorted(parser.parse_args().folder.glob("*.csv*")):
        _score(path)
    _measure_cost()


def _score(path: Path) -> None:
    started, spent = time.monotonic(), _cpu_seconds()
    workloads = read_usage(path)
    replays = list(replay_all(workloads, (CLASSIC, ADAPTIVE), DEFAULT_RESIZE_BUDGET))
    for workload, replay in zip(workloads, replays, strict=True):
        replay.update({name: replay_peer(workload, peer) for name, peer in PEERS.items()})
    results = judge(workloads, replays)
    print(f"{path.name}: {scope(results)}")
    print(f"  took {time.monotonic() - started:.0f} s, and {_cpu_seconds() - spent:.0f} CPU-seconds")
    for title, *cells in comparison(results.algorithms):
        print(f"  {title:<26}" + "".join(f"{cell:>10}" for cell in cells))
    for field in _COMPARED:
        low, high = _interval(results, field)
        print(f"  90% interval of the change in {field}: {low:+.1%} to {high:+.1%}")
    for part, held_out in (("Fitted", False), ("Held out", True)):
        chosen = [i for i in range(len(workloads)) if is_held_out(i) == held_out]
        _compare_memory(part, [workloads[i] for i in chosen], [replays[i] for i in chosen])
    if chosen := [i for i, w in enumerate(workloads) if w.replicas and w.name.startswith(_SIZED_APART)]:
        _compare_scopes([workloads[i] for i in chosen], [replays[i] for i in chosen])
    _compare_margins(workloads, [replay[CLASSIC] for replay in replays])


def _compare_memory(part: str, workloads: Sequence[Workload], replays: Sequence[dict[str, Requests]]) -> None:
    if not workloads:
        return
    scores = judge(workloads, replays).algorithms
    change = (scores[ADAPTIVE].memory_reserved or 1) / (scores[CLASSIC].memory_reserved or 1) - 1
    classic, adaptive = (_days_short(workloads, [r[name] for r in replays]) for name in (CLASSIC, ADAPTIVE))
    print(f"  {part}: memory reserved {change:+.1%}, days short {adaptive} against {classic}")


def _compare_scopes(workloads: Sequence[Workload], shared: Sequence[dict[str, Requests]]) -> None:
    """Totals count each workload by its size, and the typical figure counts them all the same."""
    apart = list(replay_all(workloads, (CLASSIC, ADAPTIVE), DEFAULT_RESIZE_BUDGET, by_pod=True))
    scores = judge(workloads, shared).algorithms, judge(workloads, apart).algorithms
    print(f"  --scope=pod against --scope=workload, on {len(workloads)} DaemonSets and StatefulSets")
    for name in (CLASSIC, ADAPTIVE):
        before, after = ([replay[name] for replay in replays] for replays in (shared, apart))
        one, each = (score[name] for score in scores)
        cpu, memory = _totals(workloads, after) / _totals(workloads, before) - 1
        print(
            f"    {name}: total CPU {cpu:+.1%}, typical CPU "
            f"{(each.cpu_reserved or 1) / (one.cpu_reserved or 1) - 1:+.1%}, total memory {memory:+.1%}, "
            f"samples short of CPU {each.cpu_samples_short:.2%} against {one.cpu_samples_short:.2%}, "
            f"days short of memory {_days_short(workloads, after)} against {_days_short(workloads, before)}"
        )


def _totals(workloads: Sequence[Workload], replays: Sequence[Requests]) -> Floats:
    """The CPU and memory requested, over all samples after each workload's first day."""
    total = np.zeros(2)
    for workload, requests in zip(workloads, replays, strict=True):
        scored = workload.times - workload.times[0] >= DAY
        total += requests.cpu[scored].sum(dtype=float), requests.memory[scored].sum(dtype=float)
    return total


def _days_short(workloads: Sequence[Workload], replays: Sequence[Requests]) -> int:
    days = 0
    for workload, requests in zip(workloads, replays, strict=True):
        short = (workload.times - workload.times[0])[workload.memory > requests.memory]
        days += len(np.unique(short[short >= DAY] // DAY))
    return days


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _compare_margins(workloads: Sequence[Workload], replays: Sequence[Requests]) -> None:
    """The limit is the replayed request or the earlier peak times the margin, whichever is higher.

    It moves at every sample, so one replay serves all margins.
    """
    peaks = [_earlier_peaks(workload) for workload in workloads]
    ages = [((workload.times - workload.times[0]) / DAY).clip(1, PEAK_DAYS) for workload in workloads]
    print(f"  {'Margin on the peak':<26}{'killed, days':>14}{'limit / used':>14}")
    for name, margin in _MARGINS.items():
        limited = [
            {CLASSIC: Requests(r.cpu, r.memory, np.maximum(r.memory, peak * margin(age)).astype(np.int64))}
            for r, peak, age in zip(replays, peaks, ages, strict=True)
        ]
        score = judge(workloads, limited).algorithms[CLASSIC]
        print(
            f"  {name:<26}{score.memory_days_killed:>14.2%}{score.memory_limit_reserved:>14.2f}", flush=True
        )


def _earlier_peaks(workload: Workload) -> Integers:
    """For each sample, the highest memory use at an earlier time, as far back as the recommender looks."""
    peaks: Peaks = ()
    before = []
    times, starts, replicas = np.unique(workload.times, return_index=True, return_counts=True)
    for moment, used in zip(
        times.tolist(), np.maximum.reduceat(workload.memory, starts).tolist(), strict=True
    ):
        before.append(highest(peaks))
        peaks = with_sample(peaks, moment, used)
    return np.repeat(before, replicas)


def _interval(results: Results, field: str) -> list[float]:
    """By drawing workloads again with replacement."""
    pairs = [[getattr(s[name], field) for name in (CLASSIC, ADAPTIVE)] for s in results.by_workload.values()]
    scores = np.array([pair for pair in pairs if None not in pair])
    drawn = np.random.default_rng(0).choice(scores, (_RESAMPLES, len(scores)))
    means = np.exp(np.log(drawn).mean(axis=1)) if field.endswith("reserved") else drawn.mean(axis=1)
    return [float(end) for end in np.percentile(means[:, 1] / means[:, 0] - 1, (5, 95))]


def _measure_cost() -> None:
    """What a round adds to the classic work, with two replicas of each workload."""
    rng, rules = random.Random(0), {"app": Rules()}
    registry = [{"app": History(Tuning())} for _ in range(_WORKLOADS)]
    for histories in registry:
        histories["app"].add_cpu("pod", 0, 200)
        histories["app"].add_memory("pod", 0, 400 * MIB, Tuning())
    classic = recommend(registry[0], rules)

    def play_round(now: int) -> None:
        for histories in registry:
            state = state_of(histories["app"]) or scheduler.start(histories["app"], now)
            state.observe(now, [int(200 * rng.lognormvariate(0, 0.3)) for _ in range(2)], [400 * MIB] * 2)
            scheduler.schedule(histories, rules, RESOURCES, DEFAULT_RESIZE_BUDGET, now)
            scheduler.overlay(classic, histories, rules, RESOURCES)

    tracemalloc.start()
    play_round(0)
    memory = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    started = time.process_time()
    for number in range(1, _ROUNDS + 1):
        play_round(number * 60)
    seconds = (time.process_time() - started) / _ROUNDS
    state = state_of(registry[0]["app"])
    assert state is not None
    print(f"{_WORKLOADS} adaptive workloads: {seconds:.2f} CPU-seconds a round, {memory / MIB:.0f} MiB,")
    print(f"  and {len(state.encode())} bytes in a new checkpoint")


if __name__ == "__main__":
    main()
