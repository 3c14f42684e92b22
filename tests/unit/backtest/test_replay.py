import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podfit.backtest import run
from podfit.backtest.replay import Requests, replay
from podfit.backtest.scores import Score, judge
from podfit.backtest.usage import Replicas, Workload
from recommender.replay import BOUNDS_TOLERANCE
from recommender.settings import Settings

BOTH = ("classic", "adaptive")
MIB = 2**20
DAY = 86400


def workload(samples, name="web"):
    times, cpu, memory = np.array(samples).T
    return Workload(name, times, cpu, memory, np.arange(len(samples)))


def as_lists(replayed, rows=None):
    return {name: (r.cpu[:rows].tolist(), r.memory[:rows].tolist()) for name, r in replayed.items()}


def uneven_samples(seed, count=400):
    """With gaps, bursts and a changing number of replicas."""
    rng, time, samples = random.Random(seed), 0, []
    for _ in range(count):
        time += rng.choice([0, 60, 300, 300, 300, 300, 900, 7200])
        level = 600 + 500 * math.sin(time / DAY * math.tau)
        samples.append((time, int(level * rng.lognormvariate(0, 0.3)), rng.randrange(300, 900) * MIB))
    return samples


@settings(max_examples=12, deadline=None)
@given(seed=st.integers(0, 1000), row=st.integers(0, 399), factor=st.sampled_from([0, 20]))
def test_no_request_depends_on_its_own_sample_or_a_later_one(seed, row, factor):
    samples = uneven_samples(seed)
    known = as_lists(replay(workload(samples), BOTH, 24), row + 1)
    other_future = [
        (time + (DAY if index > row else 0), cpu * factor, memory * factor)
        for index, (time, cpu, memory) in enumerate(samples[row:], row)
    ]
    assert as_lists(replay(workload(samples[:row] + other_future), BOTH, 24), row + 1) == known
    assert as_lists(replay(workload(samples[: row + 1]), BOTH, 24)) == known


def test_classic_starts_at_the_pod_minimum_and_then_holds_upstreams_target():
    steady = workload([(time, 500, 512 * MIB) for time in range(0, 3600, 300)])
    cpu, memory = as_lists(replay(steady, ["classic"], 24))["classic"]
    assert cpu == [25, 25, *[587] * 10]
    assert memory == [250 * MIB, 250 * MIB, *[628694953] * 10]


def test_classic_waits_twelve_hours_for_a_change_within_its_bounds():
    samples = [(time, 500 if time < 8 * 3600 else 700, 512 * MIB) for time in range(0, DAY, 300)]
    cpu = replay(workload(samples), ["classic"], 24)["classic"].cpu
    assert (np.flatnonzero(np.diff(cpu)) + 1).tolist() == [2, 2 + 144]


@pytest.mark.parametrize("algorithm", BOTH)
def test_nothing_is_lowered_in_the_first_day(algorithm):
    fading = workload([(time, 2000 if time < 1800 else 100, 512 * MIB) for time in range(0, 2 * DAY, 300)])
    requests, first_day = replay(fading, [algorithm], 24)[algorithm], fading.times <= DAY
    assert (np.diff(requests.cpu[first_day]) >= 0).all()
    assert set(requests.memory_limit[first_day]) == {4 * 512 * MIB}
    assert requests.cpu[-1] < 200


@pytest.mark.parametrize("algorithm", BOTH)
@pytest.mark.parametrize(("spike", "killed"), [(1.4, 0), (3, 1 / 3)])
def test_a_limit_falls_to_the_peak_with_a_margin(algorithm, spike, killed):
    times = range(0, 4 * DAY, 900)
    spiky = workload([(t, 500, int(512 * MIB * (spike if t == 3.5 * DAY else 1))) for t in times])
    replayed = replay(spiky, [algorithm], 24)
    assert 1.15 * (1 + 1 / 3) < replayed[algorithm].memory_limit[3 * DAY // 900] / (512 * MIB) < 2.5
    score = judge([spiky], [replayed]).algorithms[algorithm]
    assert (score.memory_days_short, score.memory_days_killed) == (1 / 3, killed)


def test_the_status_is_written_as_often_as_the_recommender_would():
    assert Settings.model_fields["bounds_tolerance"].default == BOUNDS_TOLERANCE


def test_an_algorithm_gives_the_same_alone_as_beside_the_other():
    uneven = workload(uneven_samples(1))
    alone = {name: replay(uneven, [name], 24)[name] for name in BOTH}
    assert as_lists(alone) == as_lists(replay(uneven, BOTH, 24))


@pytest.mark.parametrize("budget", [1, 6, 24])
def test_the_budget_holds_in_every_24_hours_of_the_output(budget):
    wild = workload(
        [(time, 40 if time % 3600 < 1800 else 4000, time * 5000) for time in range(0, 3 * DAY, 300)]
    )
    results = judge([wild], [replay(wild, ["adaptive"], budget)])
    assert results.algorithms["adaptive"].most_resizes_in_a_day == budget


def test_several_processes_give_what_one_gives(monkeypatch):
    workloads = [workload(uneven_samples(seed, 100 + 50 * seed)) for seed in range(3)]
    expected = [as_lists(replay(one, BOTH, 24)) for one in workloads]
    monkeypatch.setattr(run, "_SAMPLES_PER_PROCESS", 200)
    monkeypatch.setattr(run.os, "cpu_count", lambda: 2)
    assert [as_lists(replayed) for replayed in run.replay_all(workloads, BOTH, 24)] == expected


def replicated(samples):
    """Each sample ends with its replica's ordinal."""
    times, cpu, memory, ordinals = np.array(samples).T
    replicas = Replicas([str(ordinal) for ordinal in range(ordinals.max() + 1)], ordinals)
    return Workload("db", times, cpu, memory, np.arange(len(samples)), replicas=replicas)


def test_a_late_replica_starts_at_the_workloads_target_and_earns_its_size_in_a_day():
    loads = [(0, 0, 2000), (1, 2 * DAY, 100)]
    times = range(0, 4 * DAY, 1800)
    db = replicated(
        [(t, cpu, 512 * MIB, ordinal) for t in times for ordinal, born, cpu in loads if t >= born]
    )
    requests = replay(db, ["classic"], 24, by_pod=True)["classic"]
    late = db.replicas.of_samples == 1
    assert (requests.cpu[late & (db.times < 3 * DAY)] > 2000).all()
    assert requests.cpu[late][-1] < 130 < 2000 < requests.cpu[~late][-1]


def test_resizes_are_counted_for_each_pod_that_is_sized_apart():
    db = replicated([(time, 1, 1, ordinal) for time in (0, DAY, DAY + 60, 2 * DAY) for ordinal in (0, 1)])
    # The larger replica never moves, and the smaller one moves twice.
    requests = Requests(np.array([900, 100, 900, 100, 900, 200, 900, 300]), np.ones(8), by_pod=True)
    score = judge([db], [{"classic": requests}]).algorithms["classic"]
    assert (score.resizes_per_day, score.most_resizes_in_a_day) == (1, 2)


def test_scores_worked_by_hand():
    half = DAY // 2
    busy = workload(
        [(0, 999, 999), *zip(range(DAY, 3 * DAY, half), [100, 300, 100, 100], [10, 10, 30, 30], strict=True)]
    )
    idle = workload([(0, 0, 0), (DAY, 0, 5)], "idle")
    young = workload([(0, 1, 1)], "young")
    replays = [
        {"classic": Requests(np.array(cpu), np.array(memory), np.array(memory) * 2)}
        for cpu, memory in [([1, 200, 200, 400, 400], [1, 20, 20, 20, 20]), ([25, 25], [20, 20]), ([1], [1])]
    ]
    results = judge([busy, idle, young], replays)
    assert results.by_workload["web"]["classic"] == Score(
        2.0, 700 / 1200, 0.25, 1.0, 0.25, 0.5, 2 / 1.5, 1, 2.0, 0.0
    )
    overall = results.algorithms["classic"]
    assert (overall.cpu_reserved, overall.memory_reserved) == pytest.approx((2.0, 2.0))
    assert (overall.cpu_samples_short, list(results.by_workload)) == (0.125, ["web", "idle"])
