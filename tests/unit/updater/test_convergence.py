"""The plans, run against a model cluster until it comes to rest."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from podfit.sandbox import objects
from tests.support.model_cluster import ModelCluster, Setting
from tests.support.plans import LIMITS_TOO, vpa
from updater.plan.reasons import Reason
from updater.plan.steps import Evict
from vpa_core.sizing.originals import as_running

HOUR = 3600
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
    target = cluster.vpa.recommendation_for("app").target
    assert [as_running(pod).spec.containers[0].resources.requests for pod in cluster.pods.values()] == [
        target
    ] * setting.replicas
    assert len(cluster.done) <= setting.replicas * len(targets)
    assert not last_plan.holds
    assert mode == "Recreate" or not evictions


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
    is_explained = any(step.is_hold for step in last_plan.steps)
    for step in last_plan.steps:
        assert is_explained or step.until or step.reason in (Reason.SETTLED, Reason.DEFERRED), step.reason
