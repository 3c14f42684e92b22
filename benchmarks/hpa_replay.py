"""Replays usage files under an HPA: alone, beside podfit's default, and with `retarget`.

Exits with 1 if the default misses a goal.

Usage: python -m benchmarks.hpa_replay FOLDER
"""

import argparse
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.hpa_loop import FEWEST, MOST, TARGET, Loop, Outcome
from podfit.backtest.csv_files import read_usage
from podfit.backtest.usage import Workload
from recommender.history.tuning import DAY
from vpa_core.sizing.hpa import COOPERATE, RETARGET

_SETTINGS = {"HPA alone": None, COOPERATE: COOPERATE, RETARGET: RETARGET}
_SIZES = {"Oversized": FEWEST / 4, "Well sized": (FEWEST + MOST) / 2, "Undersized": MOST * 1.5}
"""The replicas that the 95th percentile of the load needs, with the submitted request."""
_MOST_MORE_CHANGES = 1.05
_SWING_SECONDS, _SWINGS = 6 * 3600, 4
_LONGEST_SAMPLE, _LEAST_LOAD = 300, 50


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds *.csv or *.csv.gz files as `podfit backtest` reads")
    parser.add_argument("--size", choices=_SIZES, action="append", help="by default, all")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="replay only every Nth workload")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.csv*"))
    workloads = [workload for path in paths for workload in read_usage(path)][:: max(arguments.every, 1)]
    if not workloads:
        parser.error(f"{arguments.folder} holds no usage files")
    print(f"{len(workloads)} workloads; {FEWEST} to {MOST} replicas at {TARGET}%")
    scores = "Reserved CPU | Above target | Above request | Replica changes | Resizes | Oscillating"
    print(f"| Template | Setting | {scores} |")
    missed = [miss for size in arguments.size or _SIZES for miss in _compare(size, workloads)]
    print(f"Missed: {'; '.join(missed)}" if missed else "No goal was missed.")
    return 1 if missed else 0


def _compare(size: str, workloads: Sequence[Workload]) -> Iterator[str]:
    """Prints a row for each setting, and yields the goals that were missed."""
    outcomes = defaultdict(list)
    for workload, (name, setting) in itertools.product(workloads, _SETTINGS.items()):
        loads, seconds = _total_load(workload)
        usual = max(float(np.percentile(loads, 95)), _LEAST_LOAD)
        outcome = Loop(math.ceil(usual / _SIZES[size] * 100 / TARGET), setting).run(loads, seconds)
        outcomes[name].append(outcome)
        if name == COOPERATE and swings(outcome):
            yield f"{workload.name} oscillates ({size})"
    alone = outcomes["HPA alone"]
    for name, own in outcomes.items():
        reserved = fmean(one.reserved / other.reserved for one, other in zip(own, alone, strict=True))
        days = sum(one.seconds for one in own) / DAY
        cells = (
            f"{reserved:.0%}",
            f"{fmean(one.above_target / one.seconds for one in own):.2%}",
            f"{fmean(one.above_request / one.seconds for one in own):.2%}",
            f"{_changes(own):,}",
            f"{sum(len(one.request_changes) for one in own) / days:.2f} a day",
            str(sum(map(swings, own))),
        )
        print(f"| {size} | {name} | {' | '.join(cells)} |", flush=True)
        if (size, name) == ("Oversized", COOPERATE):
            if reserved >= 1:
                yield "the default frees nothing"
            if _changes(own) > _changes(alone) * _MOST_MORE_CHANGES:
                yield "the default has too many replica changes"


def swings(outcome: Outcome) -> bool:
    """Whether requests went up, down, up and down, or the reverse, within six hours."""
    runs = itertools.groupby(outcome.request_changes, lambda change: change[1] > 0)
    spans = [[time for time, _ in run] for _, run in runs]
    return any(
        last[0] - first[-1] < _SWING_SECONDS for first, last in zip(spans, spans[_SWINGS - 1 :], strict=False)
    )


def _total_load(workload: Workload) -> tuple[list[int], list[int]]:
    """Over its replicas, and how long each sample lasts. Gaps are cut out."""
    times, starts = np.unique(workload.times, return_index=True)
    seconds = (np.diff(times, append=times[-1] + 60) // 60 * 60).clip(60, _LONGEST_SAMPLE)
    return np.add.reduceat(workload.cpu, starts).tolist(), seconds.tolist()


def _changes(outcomes: Sequence[Outcome]) -> int:
    return sum(len(outcome.replica_changes) for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
