import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommender.estimators.percentile import estimate, recommend
from recommender.estimators.protocol import Cap
from recommender.history.aggregate import History
from recommender.history.oom import REMEMBERED_KILLS, Kill
from recommender.history.tuning import DAY, MIB, Rules, Tuning
from vpa_core.api.quantity import MEMORY

START = 1767225600
GIB = 1024 * MIB
TUNING = Tuning()


def memory(history, rules=Rules()):  # noqa: B008
    return estimate(history, MEMORY, rules)


def run_day(history, day, usage):
    for hour in range(24):
        time = START + day * DAY + hour * 3600
        for pod, used in usage.items():
            history.add_cpu(pod, time, 100, minutes=60)
            history.add_memory(pod, time, used, TUNING)
        history.age(time, TUNING)


def kill(history, time, limit, pod="pod", source=None, ran_for=5, tuning=TUNING):
    return history.add_kill(Kill(pod, source or pod, START + time, 10 * MIB, limit, ran_for), tuning)


def test_the_bump_starts_from_the_limit_and_not_from_the_request():
    history = History(TUNING)
    assert kill(history, 0, GIB) == int(1.2 * GIB)
    result = memory(history)
    assert 1400 * MIB < result.oom_floor <= result.lower <= result.target <= result.upper


def test_a_kill_before_any_sample_recommends_memory_only():
    history = History(TUNING)
    kill(history, 0, 50 * MIB)
    (resources,) = recommend({"app": history}, {"app": Rules()}).values()
    assert {name: value.target for name, value in resources.items()} == {MEMORY: 250 * MIB}


def test_a_kill_counts_once():
    history = History(TUNING)
    assert kill(history, 0, GIB)
    assert kill(history, 0, 2 * GIB) is None


def test_kills_that_fell_out_of_the_log_are_not_counted_again():
    history = History(TUNING)
    for index in range(REMEMBERED_KILLS + 20):
        assert kill(history, index, GIB, pod=f"pod-{index}")
    assert len(history.kills.last) == REMEMBERED_KILLS
    assert kill(history, 3, GIB, pod="pod-3") is None


def test_a_pod_that_keeps_dying_at_its_old_limit_does_not_multiply_the_target():
    history = History(TUNING)
    kill(history, 0, GIB)
    target = memory(history).target
    for time in (20, 60, 140):
        kill(history, time, target)
    assert memory(history).target == target


@pytest.mark.parametrize("proof", ["new pod", "long run", "usage above the old limit"])
def test_a_raised_limit_that_is_really_in_force_is_raised_again(proof):
    history = History(TUNING)
    kill(history, 0, GIB)
    target = memory(history).target
    if proof == "usage above the old limit":
        history.add_memory("pod", START + 30, GIB + MIB, TUNING)
    source = "other" if proof == "new pod" else None
    kill(history, 900, target, source=source, ran_for=800 if proof == "long run" else 5)
    assert memory(history).target > 1.3 * target


def test_one_hot_replica_among_twenty_gets_enough_and_keeps_it():
    history = History(TUNING)
    usage = {f"pod-{index}": 150 * MIB for index in range(20)}
    run_day(history, 0, usage)
    limit, kills = 200 * MIB, 0
    while limit < 600 * MIB:
        kills += 1
        kill(history, DAY - 600 + kills, limit, pod="pod-0", source=f"uid-{kills}")
        limit = memory(history).target
    assert kills <= 3
    for day in range(1, 30):
        run_day(history, day, usage | {"pod-0": 600 * MIB})
        result = memory(history)
        assert result.with_margin < 250 * MIB
        assert result.lower >= 690 * MIB - 1


def test_an_unneeded_floor_steps_down_daily_and_then_goes():
    history = History(TUNING)
    usage = {f"pod-{index}": 300 * MIB for index in range(20)}
    kill(history, 0, GIB, pod="pod-0")
    floors = []
    for day in range(20):
        run_day(history, day, usage)
        floors.append(memory(history).oom_floor)
    assert floors == sorted(floors, reverse=True)
    assert floors[7] == pytest.approx(floors[0] / 2, rel=1e-6)
    assert history.floor is None


def test_the_floor_stays_while_nothing_is_measured():
    history = History(TUNING)
    kill(history, 0, GIB)
    before = memory(history).oom_floor
    for day in range(8):
        history.age(START + day * DAY, TUNING)
    assert memory(history).oom_floor == before


def test_a_leak_stops_at_the_daily_growth_and_may_grow_again_the_next_day():
    history = History(TUNING)
    limit = GIB
    for index in range(12):
        history.add_memory(f"pod-{index}", START + index * 600, limit, TUNING)
        kill(history, index * 600 + 1, limit, pod=f"pod-{index}")
        limit = memory(history).target
    result = memory(history)
    assert result.cap is Cap.DAILY_GROWTH
    assert result.target == history.floor.ceiling < 5 * GIB < result.uncapped_target

    kill(history, DAY + 60, limit, pod="next-day")
    assert memory(history).target > limit


def test_max_allowed_beats_the_floor():
    history = History(TUNING)
    kill(history, 0, GIB)
    result = memory(history, Rules(max_allowed={MEMORY: GIB}))
    assert (result.lower, result.target, result.upper, result.cap) == (GIB, GIB, GIB, Cap.MAX_ALLOWED)


def test_a_bump_that_is_switched_off_sets_no_floor():
    tuning = Tuning(oom_ratio=1, oom_min_bump=0)
    history = History(tuning)
    kill(history, 0, GIB, tuning=tuning)
    assert history.floor is None


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    usage=st.lists(st.integers(0, 8 * GIB), max_size=25),
    limits=st.lists(st.integers(4 * MIB, 64 * GIB), min_size=1, max_size=6),
)
def test_the_target_exceeds_the_limit_that_was_hit_unless_capped(usage, limits):
    history = History(TUNING)
    for index, used in enumerate(usage):
        history.add_memory(f"pod-{index}", START, used, TUNING)
    for index, limit in enumerate(limits):
        kill(history, index + 1, limit, pod=f"pod-{index}")
        result = memory(history)
        assert result.lower <= result.target <= result.upper
        assert result.lower > limit or result.target == history.floor.ceiling
