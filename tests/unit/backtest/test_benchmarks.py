"""The peers' rules, and the quick model that the memory rule is fitted with."""

import random

import numpy as np
import pytest

from benchmarks.fit_memory import Model
from benchmarks.peers import PEERS, replay_peer
from podfit.backtest.replay import replay
from podfit.backtest.scores import DAY, judge
from podfit.backtest.usage import Replicas, Workload
from recommender.estimators.adaptive.memory import WEIGHTS

GIB = 2**30


@pytest.mark.parametrize(
    ("name", "cpu", "memory", "days"), [("KRR", 2000, 4 * GIB * 1.15, 14), ("Crane", 2300, GIB * 1.15, 7)]
)
def test_a_peer_applies_its_rule_to_its_own_window_of_the_past(name, cpu, memory, days):
    # One of 25 replicas is busy for ten hours, with a single peak of memory. Then all are quiet.
    hours = [*range(10), *range(24, 16 * 24, 24)]
    times, ordinals = np.repeat(hours, 25) * 3600, np.tile(np.arange(25), len(hours))
    used_cpu = np.where((ordinals == 0) & (times < DAY), 2000, 100)
    used_memory = np.where((ordinals == 0) & (times == 0), 4 * GIB, GIB)
    replicas = Replicas([str(ordinal) for ordinal in range(25)], ordinals)
    workload = Workload("db", times, used_cpu, used_memory, np.arange(len(times)), replicas=replicas)
    requests = replay_peer(workload, PEERS[name])

    def at(time):
        return requests.cpu[times.searchsorted(time)], requests.memory[times.searchsorted(time)]

    assert at(0) == (25, 250 * 2**20)
    assert at(DAY) == at(days * DAY) == (cpu, round(memory))
    assert at((days + 1) * DAY) == (cpu // 20, round(GIB * 1.15))


def test_the_quick_model_agrees_with_the_backtest():
    rng, times = random.Random(0), np.arange(0, 4 * DAY, 1200)
    memory = np.array([int(GIB * rng.uniform(1, 1.2) * (3 if time == 2.5 * DAY else 1)) for time in times])
    workload = Workload("web", times, np.full_like(times, 100), memory, np.arange(len(times)))
    replayed = replay(workload, ["classic", "adaptive"], 24)
    real = judge([workload], [replayed]).algorithms
    model = Model([workload], [replayed["classic"].memory])
    outcome = model.score(WEIGHTS)
    ratio = real["adaptive"].memory_reserved / real["classic"].memory_reserved
    assert np.exp(outcome.reserved - model.classic.reserved) == pytest.approx(ratio, rel=0.02)
    assert outcome.days_short == real["adaptive"].memory_days_short * 3 == 1
