"""Scores both algorithms on each usage file in a folder, and measures what the adaptive one costs.

Usage: python -m benchmarks.backtest FOLDER
"""

import argparse
import random
import resource
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import msgspec
import numpy as np

from podfit.backtest.replay import ADAPTIVE, CLASSIC
from podfit.backtest.scores import Results, comparison, scope
from recommender.adaptive import steering, stored
from recommender.model.estimate import recommend
from recommender.model.history import History
from recommender.model.tuning import DEFAULT_RESIZE_BUDGET, MIB, Rules, Tuning
from vpa_core.api.quantity import RESOURCES

_COMPARED = ("cpu_reserved", "cpu_samples_short", "memory_reserved", "memory_days_short")
_RESAMPLES = 5000
_WORKLOADS = 5000
_ROUNDS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds *.csv or *.csv.gz files as `podfit backtest` reads")
    for path in sorted(parser.parse_args().folder.glob("*.csv*")):
        _score(path)
    _measure_cost()


def _score(path: Path) -> None:
    started, spent = time.monotonic(), _children_cpu()
    command = [sys.executable, "-m", "podfit", "backtest", str(path), "-o", "json"]
    results = msgspec.json.decode(subprocess.check_output(command), type=Results)
    print(f"{path.name}: {scope(results)}")
    print(f"  took {time.monotonic() - started:.0f} s, and {_children_cpu() - spent:.0f} CPU-seconds")
    for title, *cells in comparison(results.algorithms):
        print(f"  {title:<26}" + "".join(f"{cell:>10}" for cell in cells))
    for field in _COMPARED:
        low, high = _interval(results, field)
        print(f"  90% interval of the change in {field}: {low:+.1%} to {high:+.1%}")


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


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
    fleet = [{"app": History(Tuning())} for _ in range(_WORKLOADS)]
    for histories in fleet:
        histories["app"].add_cpu("pod", 0, 200)
        histories["app"].add_memory("pod", 0, 400 * MIB, Tuning())
    classic = recommend(fleet[0], rules)

    def play_round(now: int) -> None:
        for histories in fleet:
            state = histories["app"].adaptive or steering.start(histories["app"], now)
            state.observe(now, [int(200 * rng.lognormvariate(0, 0.3)) for _ in range(2)], [400 * MIB] * 2)
            steering.steer(histories, rules, RESOURCES, DEFAULT_RESIZE_BUDGET, now)
            steering.overlay(classic, histories, rules, RESOURCES)

    tracemalloc.start()
    play_round(0)
    memory = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    started = time.process_time()
    for number in range(1, _ROUNDS + 1):
        play_round(number * 60)
    seconds = (time.process_time() - started) / _ROUNDS
    state = fleet[0]["app"].adaptive
    assert state is not None
    print(f"{_WORKLOADS} adaptive workloads: {seconds:.2f} CPU-seconds a round, {memory / MIB:.0f} MiB,")
    print(f"  and {len(stored.save(state))} bytes in a new checkpoint")


if __name__ == "__main__":
    main()
