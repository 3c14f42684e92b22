"""Fits the weights of the adaptive memory rule on two thirds of each usage file, and scores the other third.

The search uses a quick model, in which every resize is free and immediate. benchmarks.backtest gives the
real scores of both parts.

Usage: python -m benchmarks.fit_memory FOLDER
"""

import argparse
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from podfit.backtest.csv_files import read_usage
from podfit.backtest.run import replay_all
from podfit.backtest.scores import DAY
from podfit.backtest.usage import Integers, Workload
from recommender.estimators.adaptive.memory import (
    LEAST_FALL,
    LEAST_MARGIN,
    LEAST_RISE,
    MOST_FOR_GROWTH,
    WEIGHTS,
    Evidence,
    MemoryForecast,
    Weights,
    memory_need,
)
from recommender.estimators.adaptive.peaks import DailyPeaks
from recommender.replay import CLASSIC, POD_MINIMUM
from vpa_core.api.quantity import MEMORY
from vpa_core.policy.fields import DEFAULT_RESIZE_BUDGET

Floats = NDArray[np.float64]

_START: Final = Weights(0.36, 0.03, 0.5, 0.16, 0.04, 1.0)
_STEPS: Final = Weights(0.02, 0.01, 0.05, 0.01, 0.005, 0.1)
# Both goals have room to spare, since workloads that the fit has not seen will do worse.
_RESERVED_GOAL: Final = -0.05
_RISK_GOAL: Final = 0.8


class Outcome(NamedTuple):
    reserved: float
    """The logarithm of the geometric mean."""
    days_short: int
    risk: float
    """Days short, with near misses counted in part. Whole days are too few to fit to."""


def is_held_out(position: int) -> bool:
    """By a workload's place among the sorted names of its file."""
    return position % 3 == 2


class Model:
    """Workloads side by side in columns, with a row for each sample that can move the target."""

    def __init__(self, workloads: Sequence[Workload], classic: Sequence[Integers]) -> None:
        tables = [_table(*pair) for pair in zip(workloads, classic, strict=True)]
        rows = max(map(len, tables))
        padded = np.stack([np.pad(table, ((0, rows - len(table)), (0, 0)), "edge") for table in tables]).T
        self._used, day, share, classic_requests, *self._evidence = np.ascontiguousarray(padded)
        self._is_real = np.arange(rows)[:, None] < [len(table) for table in tables]
        self._share, self._is_scored = share * self._is_real, self._is_real & (day > 0)
        self._days = np.flatnonzero(
            np.diff((day * len(tables) + np.arange(len(tables))).T[self._is_scored.T], prepend=-1)
        )
        # The larger a rise was, the more its size was a matter of chance.
        self._blur = (0.12 * (self._used - np.roll(self._evidence[0], 1, axis=0))).clip(0.002, 0.025)
        means = [r[w.times - w.times[0] >= DAY].mean() for w, r in zip(workloads, classic, strict=True)]
        self.classic = Outcome(float(np.log(means).mean()), *self._shortfall(classic_requests))
        # The model must not drift from the rule that it stands for.
        expected = [memory_need(Evidence(*row)).wanted for row in np.array(self._evidence)[:, :, 0].T]
        np.testing.assert_allclose(self._wanted(WEIGHTS)[:, 0], expected)

    def score(self, weights: Weights) -> Outcome:
        held = np.maximum(self._wanted(weights), np.log(POD_MINIMUM[MEMORY]))
        for before, row in itertools.pairwise(held):
            np.copyto(row, before, where=(row <= before + LEAST_RISE) & (row >= before - LEAST_FALL))
        reserved = float(np.log((np.exp(held) * self._share).sum(axis=0)).mean())
        return Outcome(reserved, *self._shortfall(np.roll(held, 1, axis=0)))

    def _wanted(self, w: Weights) -> Floats:
        recent, two_days, highest, usual, jump, days = self._evidence
        for_jumps = np.minimum(w.per_jump * jump, w.most_for_jumps - w.relief * jump)
        wanted = np.minimum(highest, two_days + w.older_peak) + LEAST_MARGIN + w.on_one_day / days + for_jumps
        ahead = recent + np.minimum(w.per_growth * (recent - usual), MOST_FOR_GROWTH)
        return np.asarray(np.maximum(wanted, ahead))

    def _shortfall(self, requests: Floats) -> tuple[int, float]:
        worst = np.maximum.reduceat(((self._used - requests) / self._blur).T[self._is_scored.T], self._days)
        return int((worst > 0).sum()), float((1 + np.tanh(worst / 2)).sum() / 2)


def _table(workload: Workload, classic: Integers) -> Floats:
    """For each hour's first sample and new peaks: use, day, share of the scored time, classic, evidence."""
    times, starts = np.unique(workload.times, return_index=True)
    highest, days = np.maximum.reduceat(workload.memory, starts), (times - times[0]) // DAY
    forecast, peaks, kept, evidence = MemoryForecast(), DailyPeaks(), [], []
    last = None
    for index, (time, day, used) in enumerate(
        zip(times.tolist(), days.tolist(), highest.tolist(), strict=True)
    ):
        forecast.add(time, used)
        peaks.add(time, used)
        if last != (last := (day, forecast.hour, forecast.peak_bytes)):
            kept.append(index)
            evidence.append(forecast.evidence(peaks))
    # A target counts from the next sample on.
    first_scored = starts[days.searchsorted(1)]
    begins = np.append(starts, len(classic))[np.array(kept) + 1].clip(first_scored)
    share = np.diff(begins, append=len(classic)) / (len(classic) - first_scored)
    used, requests = np.log(highest[kept].clip(1)), np.log(classic[starts[kept]])
    return np.column_stack([used, days[kept], share, requests, evidence])


def fit(models: Sequence[Model]) -> Weights:
    """Steps one weight at a time, and then two, for as long as that lowers the loss."""
    losses = {_START: _loss(models, _START)}
    singles = [{name: sign * step} for name, step in _STEPS._asdict().items() for sign in (1, -1)]
    pairs = [one | other for one, other in itertools.combinations(singles, 2) if one.keys() != other.keys()]
    best, before = _START, None
    while best != before:
        before = best
        for move in singles + pairs:
            tried = best._replace(**{name: round(getattr(best, name) + by, 3) for name, by in move.items()})
            if tried not in losses and min(tried) > 0:
                losses[tried] = _loss(models, tried)
                # A gain this small is chance.
                best = tried if losses[tried] < losses[best] - 0.003 else best
    return best


def _loss(models: Sequence[Model], weights: Weights) -> float:
    total = 0.0
    for model in models:
        outcome = model.score(weights)
        reserved, risk = outcome.reserved - model.classic.reserved, outcome.risk / max(model.classic.risk, 1)
        total += (
            reserved + 12 * max(reserved - _RESERVED_GOAL, 0) + risk / 4 + 0.7 * max(risk - _RISK_GOAL, 0)
        )
    return total


def split(workloads: Sequence[Workload], classic: Sequence[Integers]) -> dict[str, Model]:
    models = {}
    for part, held_out in (("fitted", False), ("held out", True)):
        chosen = [i for i, w in enumerate(workloads) if is_held_out(i) == held_out and np.ptp(w.times) > DAY]
        models[part] = Model([workloads[i] for i in chosen], [classic[i] for i in chosen])
    return models


def report(sources: Mapping[str, Mapping[str, Model]], weights: Weights) -> None:
    print(weights, "is in use." if weights == WEIGHTS else "differs from the weights in use.")
    for source, models in sources.items():
        for part, model in models.items():
            outcome, classic = model.score(weights), model.classic
            print(
                f"  {source:<28}{part:<10}reserved {np.expm1(outcome.reserved - classic.reserved):+.1%}, "
                f"days short {outcome.days_short} against {classic.days_short}, "
                f"with near misses {outcome.risk:.1f} against {classic.risk:.1f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds *.csv or *.csv.gz files as `podfit backtest` reads")
    sources = {}
    for path in sorted(parser.parse_args().folder.glob("*.csv*")):
        workloads = read_usage(path)
        replays = replay_all(workloads, [CLASSIC], DEFAULT_RESIZE_BUDGET)
        sources[path.name] = split(workloads, [replay[CLASSIC].memory for replay in replays])
    report(sources, fit([models["fitted"] for models in sources.values()]))


if __name__ == "__main__":
    main()
