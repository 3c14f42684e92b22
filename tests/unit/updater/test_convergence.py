"""The plans, run against a model cluster until it comes to rest."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from podfit.sandbox import objects
from tests.support.model_cluster import ModelCluster, Setting
from tests.support.plans import LIMITS_TOO, vpa
from tests.support.sizing_strategies import DEPTH
from updater.plan.actions import Evict
from updater.plan.reasons import Reason
from vpa_core.api.codec import convert
from vpa_core.api.neighbours import Hpa
from vpa_core.sizing.originals import as_running

HOUR = 3600
YIELDS = {"podfit/hpa-conflict": "yield"}
SIZES = [("100m", "100Mi"), ("100m/200m", "100Mi/200Mi"), ("100m/100m", "100Mi/100Mi")]
MODES = st.sampled_from(["Recreate", "InPlaceOrRecreate", "InPlace"])
TARGETS = st.lists(
    st.tuples(st.sampled_from(["50m", "100m", "400m"]), st.sampled_from(["60Mi", "100Mi", "300Mi"])),
    min_size=1,
    max_size=2,
)
TEMPLATES = st.builds(
    lambda size, restart_for: {"cpu": size[0], "memory": size[1], "restart_for": restart_for},
    st.sampled_from(SIZES),
    st.sampled_from([(), ("memory",), ("cpu", "memory")]),
)


def clusters(**faults):
    return st.builds(
        Setting,
        replicas=st.integers(2, 4),
        template=TEMPLATES,
        replaces_when_gone=st.booleans(),
        stop_seconds=st.sampled_from([1, 120]),
        dies_at=st.frozensets(st.integers(0, 5), max_size=2),
        **faults,
    )


def follow(setting, mode, targets, is_boosted, first_lasts):
    boost = {"startupBoost": objects.boost(3, seconds=5)} if is_boosted else {}
    vpas = [vpa(mode, cpu=cpu, memory=memory, policies=LIMITS_TOO, **boost) for cpu, memory in targets]
    cluster = ModelCluster(setting, vpas[0])
    cluster.run(first_lasts)
    cluster.vpa = replace(cluster.vpa, status=vpas[-1].status)
    last_plan = cluster.run(3 * HOUR)
    assert cluster.fewest_serving >= setting.replicas - setting.replicas // 2
    return cluster, last_plan, sum(isinstance(step, Evict) for step in cluster.done)


@settings(max_examples=40)
@given(clusters(), MODES, TARGETS, st.booleans(), st.sampled_from([1, 40, 400]))
def test_a_sound_cluster_reaches_the_target_with_one_change_for_each_pod(
    setting, mode, targets, is_boosted, first_lasts
):
    cluster, last_plan, evictions = follow(setting, mode, targets, is_boosted, first_lasts)
    target = dict(cluster.vpa.recommendation_for("app").target)
    if setting.template["cpu"] == "100m/100m" and "cpu" in setting.template["restart_for"]:
        target["cpu"] = max(target["cpu"], 100)  # it could not be born with more and give that back
    assert [as_running(pod).spec.containers[0].resources.requests for pod in cluster.pods.values()] == [
        target
    ] * setting.replicas
    assert len(cluster.done) <= setting.replicas * len(targets)
    assert not last_plan.overrides
    assert mode == "Recreate" or not evictions


def test_pods_that_could_not_give_their_startup_cpu_back_are_not_evicted_over_and_over():
    guaranteed = {"cpu": "100m/100m", "memory": "100Mi/100Mi"}
    setting = Setting(2, guaranteed, kubelet="infeasible", replaces_when_gone=True)
    assert follow(setting, "Recreate", [("50m", "60Mi")], False, 1)[2] == 2


FAULTY = clusters(
    kubelet=st.sampled_from(["applies", "infeasible", "deferred", "error", "lasting-error"]),
    webhook_works=st.booleans(),
    version=st.sampled_from([(1, 33), (1, 34)]),
)


@settings(max_examples=80)
@given(FAULTY, MODES, TARGETS, st.booleans(), st.sampled_from([1, 40, 400]))
def test_a_faulty_cluster_comes_to_rest_and_says_why(setting, mode, targets, is_boosted, first_lasts):
    cluster, last_plan, evictions = follow(setting, mode, targets, is_boosted, first_lasts)
    # Pauses of 10, 20, 40 and 80 minutes leave room for five futile evictions.
    most = setting.replicas * len(targets) if setting.webhook_works else 5 * len(targets)
    assert evictions <= (0 if mode == "InPlace" else most)
    assert not any(pod.is_boosted for pod in cluster.pods.values())
    is_explained = any(step.is_blocked for step in last_plan.steps)
    for step in last_plan.steps:
        assert is_explained or step.until or step.reason in (Reason.SETTLED, Reason.DEFERRED), step.reason


def hpa_on(resource):
    metric = {"resource": {"name": resource, "target": {"type": "Utilization", "averageUtilization": 50}}}
    return convert({"metadata": {"name": "web"}, "spec": {"metrics": [metric]}}, Hpa)


def evictions_in(cluster, hours):
    """With a fresh look each hour, as the updater takes even when nothing is due."""
    before = len(cluster.done)
    for _ in range(hours):
        cluster.run(HOUR)
    return sum(isinstance(step, Evict) for step in cluster.done[before:])


@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
def test_a_min_allowed_that_fits_no_node_costs_one_pod(mode):
    policies = [{"containerName": "*", "minAllowed": {"cpu": "9"}}]
    cluster = ModelCluster(Setting(3, {}, nodes=("4",)), vpa(mode, cpu="9", policies=policies))
    assert evictions_in(cluster, 6) == 1
    assert [pod.is_ready for pod in cluster.pods.values()] == [True] * 3


def test_a_resource_that_is_left_to_an_hpa_is_no_reason_to_evict():
    bounds = {"lowerBound": {"cpu": "400m", "memory": "50Mi"}}
    the_vpa = vpa("Recreate", cpu="400m", memory="115Mi", bounds=bounds, annotations=YIELDS)
    cluster = ModelCluster(Setting(2, {"age": 60}, hpas=(hpa_on("cpu"),)), the_vpa)
    assert {step.reason for step in cluster.run(HOUR).steps} == {Reason.SETTLED}
    assert not cluster.done


BOUNDS = st.fixed_dictionaries(
    {},
    optional={
        "cpu": st.sampled_from(["20m", "300m", "9"]),
        "memory": st.sampled_from(["50Mi", "400Mi"]),
    },
)
POLICIES = st.fixed_dictionaries(
    {"containerName": st.just("*")},
    optional={
        "minAllowed": BOUNDS,
        "maxAllowed": BOUNDS,
        "controlledResources": st.sampled_from([["cpu"], ["memory"]]),
        "controlledValues": st.sampled_from(["RequestsOnly", "RequestsAndLimits"]),
    },
)
CROWDED = clusters(
    nodes=st.sampled_from([("1",), ("4",), ("1", "4"), ("4", "4", "4")]),
    hpas=st.sampled_from([(), (hpa_on("cpu"),), (hpa_on("memory"),)]),
)


@settings(max_examples=80 * DEPTH)
@given(CROWDED, MODES, POLICIES, st.sampled_from(["50m", "400m", "3", "9"]), st.booleans(), st.booleans())
def test_evictions_end_whatever_the_nodes_the_policy_and_the_hpas(setting, mode, policy, cpu, yields, boosts):
    boost = {"startupBoost": objects.boost(3, seconds=5)} if boosts else {}
    annotations = YIELDS if yields else {}
    the_vpa = vpa(mode, cpu=cpu, memory="300Mi", policies=[policy], annotations=annotations, **boost)
    cluster = ModelCluster(setting, the_vpa)
    # Each pod once, and one more whose replacement found no node.
    assert evictions_in(cluster, 3) <= (0 if mode == "InPlace" else setting.replicas + 1)
    assert evictions_in(cluster, 26) == 0
    assert [pod.is_ready for pod in cluster.pods.values()] == [True] * setting.replicas
    assert cluster.fewest_serving >= setting.replicas - setting.replicas // 2
