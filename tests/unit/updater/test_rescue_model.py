"""Rescues, earned shrinks and guards in a closed loop: plans change limits, and limits change the signals."""

import dataclasses
import random

import pytest
from msgspec.structs import replace

from tests.support import plans
from tests.support.loaded_cluster import MIB, LoadedCluster
from updater.plan.conditions import conditions_of
from updater.plan.snapshot import GuardAnswer
from vpa_core.state.overrides import read_overrides
from vpa_core.state.rescues import read_rescues

HOUR = 3600
SEEDS = range(3)
BOTH_SOURCES = pytest.mark.parametrize("kubelet", [True, False], ids=["kubelet", "metrics API"])
GUARANTEED = {"cpu": "800m/800m", "memory": "100Mi/100Mi"}


def most(**amounts):
    return [{"containerName": "*", "maxAllowed": amounts}]


def conditions(cluster, plan):
    return {condition.type: condition for condition in conditions_of(cluster._snapshot(), plan)}


def growing(start, end, per_second):
    return lambda name, seconds: int(min(start + per_second * seconds, end))


@BOTH_SOURCES
@pytest.mark.parametrize("memory", ["260Mi/260Mi", "200Mi/260Mi"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_process_that_grows_a_megabyte_a_second_is_not_killed(kubelet, memory, seed):
    vpa = plans.vpa(cpu="100m", memory=memory[:5])
    need = growing(200e6, 500e6, 1e6)
    cluster = LoadedCluster(vpa, {"memory": memory}, memory=need, kubelet=kubelet, seed=seed)
    cluster.run(900)
    assert not cluster.kills
    assert set(cluster.reasons) == {"MemoryGrowing"}
    assert len(cluster.done) <= 3
    assert cluster.limit("memory") < 850 * MIB


@BOTH_SOURCES
def test_only_the_pod_that_grows_is_raised_and_a_new_pod_gets_its_limit(kubelet):
    def need(name, seconds):
        return growing(200e6, 300e6, 1e6)(name, seconds) if name == "old0" else 100 * MIB

    vpa = plans.vpa(cpu="100m", memory="200Mi")
    cluster = LoadedCluster(vpa, {"memory": "200Mi/260Mi"}, memory=need, kubelet=kubelet, replicas=3)
    cluster.run(600)
    assert {step.pod.metadata.name for step in cluster.done} == {"old0"}
    cluster._create("new")
    cluster.run(30)
    assert cluster.limit("memory", "new") == cluster.limit("memory") > 300e6


@pytest.mark.parametrize("seed", SEEDS)
def test_a_leak_of_a_megabyte_a_minute_is_seen_through_noise(seed):
    noise = random.Random(seed)

    def need(name, seconds):
        return int((225 + seconds / 60 + noise.uniform(-1, 1)) * MIB)

    cluster = LoadedCluster(
        plans.vpa(cpu="100m", memory="260Mi"), {"memory": "260Mi/260Mi"}, memory=need, seed=seed
    )
    cluster.run(HOUR)
    assert not cluster.kills
    assert cluster.reasons == ["MemoryGrowing"]


@pytest.mark.parametrize(
    ("policies", "stop", "why"),
    [((), 4 * 260, "the daily growth cap"), (most(memory="600Mi"), 600, "maxAllowed")],
)
def test_a_leak_stops_at_its_cap_and_is_called_a_leak(policies, stop, why):
    vpa = plans.vpa(cpu="100m", memory="260Mi", policies=policies)
    cluster = LoadedCluster(vpa, {"memory": "260Mi/260Mi"}, memory=growing(200 * MIB, 2**40, MIB))
    plan = cluster.run(stop - 200 - 100)
    assert cluster.limit("memory") == stop * MIB
    message = conditions(cluster, plan)["MemoryLeak"].message
    assert f"60Mi a minute under a limit of {stop}Mi, which looks like a leak" in message
    assert f"because it has reached {why}. It will be killed in about 2m" in message

    # The recommender follows the leak, and that does not get it past the cap either.
    cluster.vpa = plans.replace_target(cluster.vpa, cpu="100m", memory="3Gi")
    cluster.run(60)
    assert cluster.limit("memory") == stop * MIB


@BOTH_SOURCES
@pytest.mark.parametrize("cpu", ["35m/35m", "25m/35m"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_pinned_container_reaches_max_allowed_in_two_minutes(kubelet, cpu, seed):
    vpa = plans.vpa(cpu=cpu[:3], policies=most(cpu="200m"))
    cluster = LoadedCluster(vpa, {"cpu": cpu}, cpu=lambda *_: 1000, kubelet=kubelet, seed=seed)
    cluster.run(120)
    assert cluster.limit("cpu") == 200
    cluster.run(300)
    assert cluster.limit("cpu") == cluster.pods["old0"].spec.containers[0].resources.requests["cpu"] == 200
    assert len(cluster.done) <= 3


def test_a_busy_loop_stops_at_four_times_its_submitted_limit_whatever_the_target():
    cluster = LoadedCluster(plans.vpa(cpu="50m"), {"cpu": "50m/100m"}, cpu=lambda *_: 8000)
    cluster.run(600)
    cluster.vpa = plans.replace_target(cluster.vpa, cpu="575m", memory="100Mi")
    plan = cluster.run(1.2 * HOUR)
    assert cluster.limit("cpu") == 400
    assert "4 times its submitted limit" in conditions(cluster, plan)["RescueBlocked"].message
    assert read_rescues(cluster.vpa)[0].throttled_until > cluster.now


STEADY = {
    "noise near the limit": lambda noise, seconds: 245 + noise.uniform(-4, 4),
    "a start that levels off near the limit": lambda noise, seconds: min(20 + 40 * seconds, 245),
}


@BOTH_SOURCES
@pytest.mark.parametrize("shape", STEADY)
@pytest.mark.parametrize("seed", SEEDS)
def test_an_hour_of_steady_load_causes_no_resize(kubelet, shape, seed):
    noise = random.Random(seed)
    cluster = LoadedCluster(
        plans.vpa(cpu="200m", memory="260Mi"),
        {"cpu": "200m/200m", "memory": "260Mi/260Mi"},
        memory=lambda name, seconds: int(STEADY[shape](noise, seconds) * MIB),
        cpu=lambda *_: noise.randint(100, 175),
        kubelet=kubelet,
        seed=seed,
    )
    cluster.run(HOUR)
    assert cluster.done == []


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sawtooth_can_pass_for_growth_only_until_its_top_has_been_seen(seed):
    vpa, need = (
        plans.vpa(cpu="100m", memory="260Mi"),
        lambda name, seconds: int((150 + seconds % 7 * 11) * MIB),
    )
    cluster = LoadedCluster(vpa, {"memory": "260Mi/260Mi"}, memory=need, seed=seed)
    cluster.run(180)
    cluster.done.clear()
    cluster.run(HOUR / 2)
    assert cluster.done == []


def spike(start, end, millicores):
    return lambda name, seconds: millicores if start <= seconds < end else 20


def test_a_raised_limit_stays_while_it_is_needed_and_is_then_given_back_once():
    cluster = LoadedCluster(plans.vpa(cpu="50m"), {"cpu": "50m/100m"}, cpu=spike(0, 3 * HOUR, 200))
    cluster.run(HOUR)
    cluster.forget_signals()
    cluster.run(2.5 * HOUR)
    assert (cluster.reasons, cluster.limit("cpu")) == (["CPUStarved"], 250)
    cluster.run(HOUR)
    assert (len(cluster.done), cluster.limit("cpu")) == (2, 100)


def test_a_limit_is_not_given_back_without_signals():
    cluster = LoadedCluster(plans.vpa(cpu="50m"), {"cpu": "50m/100m"}, cpu=spike(0, 300, 200))
    cluster.run(200)
    cluster.is_blind = True
    cluster.run(3 * HOUR)
    assert cluster.limit("cpu") == 250
    cluster.is_blind = False
    cluster.run(600)
    assert cluster.limit("cpu") == 100


def test_a_load_that_comes_every_two_hours_does_not_make_the_pod_flap():
    def need(name, seconds):
        return 200 if seconds % (2 * HOUR) < 300 else 20

    cluster = LoadedCluster(plans.vpa(cpu="50m"), {"cpu": "50m/100m"}, cpu=need)
    cluster.run(9 * HOUR)
    assert len(cluster.done) == 3


def test_a_limit_that_was_raised_for_bursts_alone_is_given_back_too():
    vpa = plans.vpa(cpu="50m")
    cluster = LoadedCluster(vpa, {"cpu": "50m/100m"}, burst=spike(0, 600, 220))
    cluster.run(600)
    assert (cluster.reasons, cluster.limit("cpu")) == (["CPUStarved"], 150)
    cluster.run(1.5 * HOUR)
    assert (cluster.reasons[1:], cluster.limit("cpu")) == (["RescueOver"], 100)


@pytest.mark.parametrize("failure", ["infeasible", "deferred", "error"])
def test_a_rescue_that_fails_evicts_nothing(failure):
    vpa = plans.vpa(cpu="100m")
    template = {"cpu": "100m/100m", "memory": "100Mi/100Mi"}
    cluster = LoadedCluster(vpa, template, cpu=lambda *_: 1000, replicas=3, kubelet_answer=failure)
    cluster.run(HOUR)
    assert "CPUStarved" in cluster.reasons
    assert "Evict" not in {type(step).__name__ for step in cluster.done}
    assert len(cluster.done) < 3 * 30


def test_a_guaranteed_pod_earns_its_cpu_target_in_steps_with_one_replica_first():
    cluster = LoadedCluster(plans.vpa(cpu="200m"), GUARANTEED, cpu=lambda *_: 100, replicas=3)
    cluster.run(250)
    assert sorted(cluster.limit("cpu", name) for name in cluster.pods) == [600, 800, 800]
    cluster.run(HOUR)
    assert {cluster.limit("cpu", name) for name in cluster.pods} == {200}
    assert set(cluster.reasons) == {"EarnedShrink"}
    for step in cluster.done:
        before, after = (pod.spec.containers[0].resources.limits["cpu"] for pod in (step.pod, step.goal))
        assert before * 0.75 <= after < before


def test_a_step_that_brings_throttling_is_taken_back_and_remembered():
    cluster = LoadedCluster(plans.vpa(cpu="100m"), GUARANTEED, burst=lambda *_: 400, replicas=3)
    cluster.run(HOUR)
    assert {cluster.limit("cpu", name) for name in cluster.pods} == {450}
    assert cluster.reasons.count("ShrinkUndone") == 1
    assert [step.goal.spec.containers[0].resources.limits["cpu"] for step in cluster.done].count(338) == 1
    (floor,) = read_overrides(cluster.vpa)
    assert floor.until > cluster.now + 7 * 86400


def test_throttling_long_after_the_steps_brings_the_submitted_cpu_back_for_all():
    burst = lambda name, seconds: 400 if name == "old0" and seconds > HOUR else 0  # noqa: E731
    cluster = LoadedCluster(plans.vpa(cpu="200m"), GUARANTEED, burst=burst, replicas=2)
    cluster.run(HOUR)
    assert cluster.limit("cpu") == 200
    cluster.run(1.5 * HOUR)
    assert {cluster.limit("cpu", name) for name in cluster.pods} == {800}


def test_without_a_kubelet_a_guaranteed_pod_keeps_its_cpu():
    cluster = LoadedCluster(plans.vpa(cpu="200m"), GUARANTEED, kubelet=False)
    cluster.run(HOUR)
    assert cluster.done == []


def guarded():
    vpa = plans.vpa(cpu="100m", annotations={"podfit/shrink-guard": "errors < bool 1"})
    return LoadedCluster(vpa, {"cpu": "500m"})


def request(cluster, name="old0"):
    return cluster.pods[name].spec.containers[0].resources.requests["cpu"]


@pytest.mark.parametrize("answer", [None, GuardAnswer(None, "gives no value"), GuardAnswer(False, "is bad")])
def test_nothing_shrinks_until_the_guard_passes(answer):
    cluster = guarded()
    cluster.guard = answer
    plan = cluster.run(60)
    if answer:
        assert answer.problem in conditions(cluster, plan)["UpdateHeld"].message
    cluster._create("new")
    cluster.run(60)
    assert (request(cluster), request(cluster, "new")) == (500, 500)
    cluster.guard = GuardAnswer(True)
    cluster.run(60)
    assert (request(cluster), request(cluster, "new")) == (100, 100)


@pytest.mark.parametrize(("is_healthy", "cpu"), [(False, 500), (None, 100)])
def test_bad_health_undoes_a_recent_shrink_but_an_outage_of_prometheus_does_not(is_healthy, cpu):
    cluster = guarded()
    cluster.guard = GuardAnswer(True)
    cluster.run(60)
    cluster.guard = GuardAnswer(is_healthy, "")
    cluster.run(60)
    cluster.guard = GuardAnswer(True)
    cluster.run(HOUR)
    assert request(cluster) == cpu


def born(cluster):
    """The sizes that the webhook gives a new pod now."""
    cluster._create("new")
    return cluster.pods["new"].spec.containers[0].resources


def test_a_new_pod_is_not_capped_below_a_throttled_sibling_that_has_outgrown_the_template():
    cluster = LoadedCluster(plans.vpa(cpu="1"), {"cpu": "100m/200m"}, burst=spike(60, HOUR, 9000))
    cluster.run(300)
    assert read_rescues(cluster.vpa)[0].ceiling == 800
    assert (born(cluster).requests["cpu"], born(cluster).limits["cpu"]) == (1000, 2000)


def rescued_from_260mi():
    vpa, need = plans.vpa(cpu="100m", memory="260Mi"), growing(200e6, 300e6, 1e6)
    cluster = LoadedCluster(vpa, {"memory": "260Mi/260Mi"}, memory=need)
    cluster.run(300)
    assert cluster.reasons == ["MemoryGrowing"]
    return cluster


def test_the_growth_cap_does_not_cut_a_template_whose_limit_was_removed():
    cluster = rescued_from_260mi()
    cluster.setting = dataclasses.replace(cluster.setting, template={"memory": "4Gi"})
    cluster.vpa = plans.replace_target(cluster.vpa, cpu="100m", memory="4Gi")
    assert born(cluster).requests["memory"] == 4096 * MIB


def test_a_lower_max_allowed_binds_a_rescue_that_stands():
    vpa, template = plans.vpa(cpu="100m"), {"cpu": "100m/100m", "memory": "100Mi/100Mi"}
    cluster = LoadedCluster(vpa, template, cpu=lambda *_: 1000)
    cluster.run(300)
    assert cluster.limit("cpu") == 400
    cluster.vpa = replace(cluster.vpa, spec=plans.vpa(policies=most(cpu="200m")).spec)
    assert born(cluster).limits["cpu"] == 200


def test_a_rescue_ends_although_some_pod_is_always_new():
    need = lambda name, seconds: 200 if name == "old0" and seconds < 300 else 20  # noqa: E731
    cluster = LoadedCluster(plans.vpa(cpu="50m"), {"cpu": "50m/100m"}, cpu=need)
    for number in range(20):
        cluster.run(240)
        cluster.pods.pop(f"job{number - 1}", None)
        cluster._create(f"job{number}")
        cluster._after(10, cluster._sample, f"job{number}")
    assert read_rescues(cluster.vpa)[0].ended_at
    assert cluster.limit("cpu") == 100


def test_cpu_that_has_risen_again_has_to_earn_each_step_again():
    cluster = LoadedCluster(plans.vpa(cpu="200m"), GUARANTEED, cpu=lambda *_: 100)
    for target, seconds, limit in (("200m", 1800, 200), ("800m", 900, 800), ("200m", 100, 600)):
        cluster.vpa = plans.replace_target(cluster.vpa, cpu=target, memory="100Mi")
        cluster.run(seconds)
        assert cluster.limit("cpu") == limit


def test_no_step_goes_below_the_recent_use_whatever_the_target():
    cluster = LoadedCluster(plans.vpa(cpu="100m"), GUARANTEED, cpu=lambda *_: 400)
    cluster.run(HOUR)
    assert (cluster.reasons, cluster.limit("cpu")) == (["EarnedShrink"] * 2, 500)
