import pytest

from recommender.estimators.percentile import estimate, recommend
from recommender.estimators.protocol import Cap
from recommender.history.aggregate import History
from recommender.history.tuning import MIB, ResourceTuning, Rules, Tuning
from vpa_core.api.quantity import CPU, MEMORY

START = 1767225600
TUNING = Tuning()


def steady(cpu=500, memory=512 * MIB, minutes=1441):
    history = History(TUNING)
    for minute in range(minutes):
        history.add_cpu("pod", START + 60 * minute, cpu)
        history.add_memory("pod", START + 60 * minute, memory, TUNING)
    return history


A_DAY = steady()


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (Rules(), (585, 587, 1174, 587, None)),
        (Rules(min_allowed={CPU: 800}), (800, 800, 1174, 587, Cap.MIN_ALLOWED)),
        (Rules(max_allowed={CPU: 300}), (300, 300, 300, 587, Cap.MAX_ALLOWED)),
        (Rules(max_allowed={CPU: 1000}), (585, 587, 1000, 587, None)),
        (Rules(max_allowed={CPU: 0}), (585, 587, 1174, 587, None)),
        (Rules(min_allowed={CPU: 800}, max_allowed={CPU: 700}), (700, 700, 700, 587, Cap.MAX_ALLOWED)),
        (Rules(global_max={CPU: 400}), (400, 400, 400, 587, Cap.GLOBAL_MAX)),
        (Rules(global_max={CPU: 400}, max_allowed={CPU: 900}), (585, 587, 900, 587, None)),
        (Rules(whole_cores=True), (1000, 1000, 2000, 1000, None)),
        (Rules(whole_cores=True, max_allowed={CPU: 900}), (900, 900, 900, 1000, Cap.MAX_ALLOWED)),
        (Rules(Tuning(cpu=ResourceTuning(25, round_to=50))), (600, 600, 1200, 600, None)),
        (Rules(Tuning(margin=0)), (509, 511, 1022, 511, None)),
    ],
)
def test_cpu_rules(rules, expected):
    result = estimate(A_DAY, CPU, rules)
    assert (result.lower, result.target, result.upper, result.uncapped_target, result.cap) == expected


def test_humanized_memory_has_two_decimals():
    target = estimate(A_DAY, MEMORY, Rules(Tuning(humanize_memory=True))).target
    assert target / MIB == pytest.approx(599.57, abs=1e-5)


def test_the_steps_are_kept():
    result = estimate(A_DAY, CPU, Rules(), containers=2)
    assert (result.confidence, result.percentile, result.with_margin, result.minimum) == (1, 511, 587, 12)


def test_no_samples_means_no_recommendation():
    assert recommend({"app": History(TUNING)}, {"app": Rules(), "unseen": Rules()}) == {}


def test_only_listed_containers_share_the_pod_minimum():
    histories = {"a": steady(1, MIB, 2), "b": steady(1, MIB, 2)}
    assert recommend(histories, {"b": Rules()})["b"][MEMORY].target == 250 * MIB
    assert recommend(histories, {"a": Rules(), "b": Rules()})["b"][MEMORY].target == 125 * MIB


def test_only_controlled_resources_are_recommended():
    assert list(recommend({"app": A_DAY}, {"app": Rules(resources=(MEMORY,))})["app"]) == [MEMORY]


def test_a_window_that_opens_at_zero_still_takes_its_peak():
    history = History(TUNING)
    history.add_memory("pod", START, 0, TUNING)
    history.add_memory("pod", START + 60, 512 * MIB, TUNING)
    assert estimate(history, MEMORY, Rules()).target == 628694953
    assert history.memory.weights[0] == 0


def test_a_repeated_sample_counts_once():
    history = steady(minutes=2)
    assert not history.add_cpu("pod", START + 60, 9000)
    assert history.samples == 2


def test_a_coarse_sample_weighs_as_much_as_its_minutes():
    history = History(TUNING)
    for hour in range(25):
        history.add_cpu("pod", START + 3600 * hour, 500, minutes=60)
    assert estimate(history, CPU, Rules()) == estimate(A_DAY, CPU, Rules())


def test_weights_stay_finite_over_years():
    history = History(TUNING)
    for day in range(0, 4000, 10):
        history.add_cpu("pod", START + day * 86400, 100 if day < 3900 else 500)
    assert estimate(history, CPU, Rules()).target == 587
