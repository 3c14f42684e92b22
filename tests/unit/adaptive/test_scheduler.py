import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommender.estimators.adaptive import scheduler
from recommender.history.aggregate import History
from recommender.history.tuning import MIB, ResourceTuning, Rules, Tuning
from tests.support.adaptive import DAY, HOUR, MINUTE, Workload, office_hours
from vpa_core.api.quantity import CPU, MEMORY

both_rates = pytest.mark.parametrize("step", [60, 300])


def most_in_a_day(times):
    return max(sum(start <= time <= start + DAY for time in times) for start in times)


@both_rates
def test_a_steady_load_gets_a_thin_margin_and_is_then_left_alone(step):
    workload = Workload(step=step).run(2 * DAY, cpu=1000)
    assert 1030 <= workload.target() <= 1080
    assert len([time for time in workload.resized_at if time > DAY + HOUR]) == 0


@both_rates
def test_it_rises_within_ten_minutes_and_falls_over_hours(step):
    workload = Workload(step=step).run(12 * HOUR, cpu=200).run(10 * MINUTE + step, cpu=2000)
    assert workload.target() > 2000
    workload.run(4 * HOUR, cpu=2000).run(15 * MINUTE, cpu=200)
    assert workload.target() > 1400
    assert workload.run(7 * HOUR, cpu=200).target() < 300


@both_rates
def test_one_spike_is_not_chased(step):
    workload = Workload(step=step).run(12 * HOUR, cpu=200).run(step, cpu=4000).run(HOUR, cpu=200)
    assert max(workload.targets.values()) < 260


def test_one_quiet_minute_does_not_end_a_burst():
    workload = Workload(step=60).run(6 * HOUR, cpu=200).run(10 * MINUTE, cpu=2000)
    began = workload.time
    workload.run(MINUTE, cpu=200).run(10 * MINUTE, cpu=2000)
    assert min(target for time, target in workload.targets.items() if time >= began) > 2000


@both_rates
def test_a_daily_peak_is_met_ahead_of_time_from_the_third_day(step):
    workload = Workload(step=step).run(5 * DAY, cpu=office_hours)
    short = [time for time, target in workload.targets.items() if target < office_hours(time)]
    assert DAY + 9 * HOUR in short
    assert max(short) < 2 * DAY
    assert workload.targets[4 * DAY + 9 * HOUR - 5 * MINUTE] > 2000
    assert workload.targets[4 * DAY + 3 * HOUR] < 300


def test_a_peak_that_stops_coming_is_no_longer_reserved_for():
    workload = Workload().run(3 * DAY, cpu=office_hours).run(5 * DAY, cpu=200)
    assert workload.targets[7 * DAY + 10 * HOUR] < 400


@both_rates
def test_a_noisy_daily_wave_costs_less_than_the_classic_target_and_is_rarely_short(step):
    rng, used = random.Random(1), {}

    def wave(time):
        used[time] = 1000 * (1 + 0.5 * math.sin(time / DAY * math.tau)) * rng.lognormvariate(0, 0.08)
        return used[time]

    workload = Workload(step=step).run(4 * DAY, cpu=wave)
    later = {time: target for time, target in workload.targets.items() if time >= 2 * DAY}
    assert sum(later.values()) / len(later) < 0.8 * workload.classic()["app"][CPU].target
    assert sum(used[time] > target for time, target in later.items()) / len(later) < 0.025


@pytest.mark.parametrize(
    ("replicas", "covered"),
    [([1000, 50, 50], 1000), ([5000, *[300] * 19], 300), ([900] * 4 + [50] * 16, 900)],
)
def test_all_but_the_busiest_tenth_of_replicas_are_covered(replicas, covered):
    workload = Workload().run(12 * HOUR, cpu=replicas)
    assert covered < workload.target() < 1.1 * covered
    assert workload.published()["app"][CPU].upper > max(replicas)


@settings(max_examples=12, deadline=None)
@given(
    budget=st.sampled_from([1, 2, 5, 24, 48]),
    phases=st.lists(
        st.tuples(st.integers(2, 12), st.none() | st.integers(0, 10**6), st.integers(0, 2**40)),
        min_size=2,
        max_size=6,
    ),
)
def test_no_load_overspends_the_budget(budget, phases):
    workload, changed_at, last = Workload(("app", "proxy"), budget=budget), [], None
    workload.run(300, cpu=100)
    while workload.time < 1.5 * DAY:
        for samples, cpu, memory in phases:
            for _ in range(samples):
                workload.run(300, cpu=cpu, memory=memory, proxy=None if cpu is None else 10**6 - cpu)
                held = [
                    [held.amount for held in h.estimator_state.held.values()]
                    for h in workload.histories.values()
                ]
                changed_at += [workload.time] if held != last else []
                last = held
    assert most_in_a_day(changed_at) <= budget


def test_the_last_resize_of_the_budget_is_a_rise_to_the_classic_target_or_more():
    workload = Workload().run(20 * HOUR, cpu=lambda time: 3000 if time % HOUR < HOUR / 2 else 30)
    assert len(workload.resized_at) == 24
    assert all(target > 3000 for time, target in workload.targets.items() if time >= workload.resized_at[-1])


def test_the_budget_comes_back_a_day_later():
    workload = Workload(budget=1).run(12 * HOUR, cpu=2000)
    assert workload.run(6 * DAY, cpu=100).target() < 200


def test_when_samples_stop_at_night_the_classic_target_stands_in():
    workload = Workload().run(2 * DAY + 3 * HOUR, cpu=lambda time: 200 if time % DAY < 4 * HOUR else 2000)
    classic = workload.classic()["app"][CPU].target
    assert workload.run(10 * MINUTE).target() < 0.5 * classic
    resizes = len(workload.resized_at)
    assert workload.run(3 * DAY).target() == classic
    assert len(workload.resized_at) == resizes + 1
    assert workload.run(8 * HOUR, cpu=100).target() < 1000


def test_sparse_samples_are_not_taken_for_silence():
    workload = Workload(step=HOUR).run(3 * DAY, cpu=1000)
    assert workload.target() < workload.classic()["app"][CPU].target


def test_containers_move_in_one_resize():
    workload = Workload(("app", "proxy")).run(6 * HOUR, cpu=200)
    before = len(workload.resized_at)
    workload.run(15 * MINUTE, app=2000, proxy=900)
    assert workload.target(container="proxy") > 900
    assert workload.target() > 2000
    assert len(workload.resized_at) <= before + 2


def test_a_container_added_while_the_budget_is_spent_moves_no_other():
    workload = Workload(budget=1).run(HOUR, cpu=200)
    before = workload.target()
    workload.rules["proxy"], workload.histories["proxy"] = Rules(), History(Tuning())
    workload.run(HOUR, app=2000, proxy=500)
    assert (workload.target(), workload.target(container="proxy") > 500) == (before, True)


@pytest.mark.parametrize(
    ("rules", "load", "target"),
    [
        ({"max_allowed": {CPU: 500}}, 2000, 500),
        ({"global_max": {CPU: 700}}, 2000, 700),
        ({"min_allowed": {CPU: 900}}, 100, 900),
        ({"whole_cores": True}, 1300, 2000),
        ({"tuning": Tuning(cpu=ResourceTuning(pod_minimum=25, round_to=500))}, 600, 1000),
        ({}, 0, 25),
    ],
)
def test_policy_binds_the_target_and_no_resize_is_spent_against_it(rules, load, target):
    workload = Workload(**rules).run(20 * HOUR, cpu=lambda time: load * (1.1 + 0.1 * math.sin(time / HOUR)))
    assert workload.target() == target
    assert len(workload.resized_at) == 1


@pytest.mark.parametrize("rules", [{}, {"max_allowed": {CPU: 1000}}])
def test_the_bounds_hold_every_past_target_and_the_known_peak(rules):
    workload = Workload(**rules).run(3 * DAY + 3 * HOUR, cpu=office_hours)
    at_night = workload.published()["app"][CPU]
    assert at_night.target < 300
    assert at_night.upper == 2300
    workload.run(2 * DAY, cpu=900)
    assert workload.classic()["app"][CPU].lower > 800
    assert workload.published()["app"][CPU].lower <= min(filter(None, workload.targets.values()))


def test_memory_rises_with_the_first_high_sample_and_takes_days_to_fall():
    workload = Workload(step=900).run(8 * DAY, cpu=100, memory=1000 * MIB)
    assert 1020 * MIB <= workload.target(MEMORY) <= 1070 * MIB
    workload.run(900, cpu=100, memory=2000 * MIB).run(900, cpu=100, memory=1000 * MIB)
    assert workload.target(MEMORY) > 2300 * MIB
    assert workload.run(DAY, cpu=100, memory=1000 * MIB).target(MEMORY) > 2100 * MIB
    assert workload.run(5 * DAY, cpu=100, memory=1000 * MIB).target(MEMORY) > 1500 * MIB
    assert workload.published()["app"][MEMORY].upper >= 2300 * MIB
    assert workload.run(3 * DAY, cpu=100, memory=1000 * MIB).target(MEMORY) < 1070 * MIB


def test_memory_that_jumps_to_its_peak_gets_more_headroom_than_memory_that_creeps_there():
    creeping = Workload().run(
        2 * DAY, cpu=100, memory=lambda t: (850 + 150 * math.cos(t / DAY * math.tau)) * MIB
    )
    jumping = Workload().run(2 * DAY, cpu=100, memory=lambda t: (700 if t % HOUR < HOUR / 2 else 1000) * MIB)
    assert (
        1020 * MIB < creeping.target(MEMORY) < 1080 * MIB < 1130 * MIB < jumping.target(MEMORY) < 1230 * MIB
    )


@pytest.mark.parametrize(("doubling", "step"), [(30 * DAY, 900), (2 * DAY, 300), (3 * HOUR, 300)])
def test_the_memory_target_stays_ahead_of_growth(doubling, step):
    workload = Workload(step=step).run(1.5 * DAY, cpu=100, memory=1000 * MIB)
    for since in range(0, min(2 * doubling, 4 * DAY), step):
        used = 1000 * MIB * 2 ** (since / doubling)
        assert workload.run(step, cpu=100, memory=used).target(MEMORY) > used


def test_memory_that_nears_its_target_does_not_wait_while_resizes_are_dear():
    workload = Workload(step=60).run(HOUR, cpu=200, memory=1000 * MIB)
    workload.histories["app"].estimator_state.resizes = (workload.now,) * 19
    for minute in range(12):
        used = (1000 + 25 * minute) * MIB
        assert workload.run(MINUTE, cpu=200, memory=used).target(MEMORY) > used


def test_days_without_samples_do_not_wear_a_memory_peak_away():
    workload = Workload().run(HOUR, cpu=100, memory=2000 * MIB)
    workload.time += 30 * DAY
    assert workload.run(HOUR, cpu=100, memory=300 * MIB).target(MEMORY) > 2000 * MIB


def test_a_workload_that_switches_keeps_the_peaks_in_its_classic_history():
    workload = Workload().run(HOUR, cpu=3000, memory=2000 * MIB).run(DAY, cpu=100, memory=300 * MIB)
    workload.histories["app"].estimator_state = None
    published = workload.run(HOUR, cpu=100, memory=300 * MIB).published()["app"]
    assert published[MEMORY].target > 2000 * MIB
    assert published[CPU].target < 150 < 3000 < published[CPU].upper


def test_a_workload_that_switches_keeps_wide_headroom_until_it_has_been_watched_for_a_day():
    workload = Workload(step=900).run(2 * DAY, cpu=100, memory=1000 * MIB)
    workload.histories["app"].estimator_state = None
    assert workload.run(23 * HOUR, cpu=100, memory=1000 * MIB).target(MEMORY) > 1140 * MIB
    assert workload.run(4 * HOUR, cpu=100, memory=1000 * MIB).target(MEMORY) < 1110 * MIB


def test_a_resource_that_is_left_out_keeps_every_classic_number():
    workload = Workload(resources=[CPU]).run(DAY, cpu=office_hours)
    assert workload.published()["app"][MEMORY] == workload.classic()["app"][MEMORY]
    assert workload.published()["app"][CPU] != workload.classic()["app"][CPU]
    assert scheduler.overlay(workload.classic(), workload.histories, workload.rules, []) == workload.classic()


def test_a_clock_that_steps_back_refunds_nothing():
    workload = Workload(budget=1).run(HOUR, cpu=200)
    workload.time -= 2 * HOUR
    workload.run(3 * HOUR, cpu=2000)
    assert len(workload.resized_at) == 1


def test_a_climb_out_of_a_cpu_limit_takes_few_resizes():
    workload = Workload(step=60).run(HOUR, cpu=200)
    before = len(workload.resized_at)

    def throttled(_):
        return min(1500, 2 * workload.target())

    assert workload.run(15 * MINUTE, cpu=throttled).target() > 1500
    assert len(workload.resized_at) - before <= 5
