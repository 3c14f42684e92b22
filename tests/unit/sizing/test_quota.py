"""Growth within ResourceQuotas, with room left for the rest of the workload."""

import pytest

from tests.support.sizing import (
    OPTIONS,
    applied,
    around,
    born,
    box,
    limit_range,
    owned,
    pod,
    quota,
    reasons,
    running,
    shapes,
    target,
    terminating,
    vpa,
)
from vpa_core.sizing.create import size_new_pod, size_replacement
from vpa_core.sizing.running_pod import size_running_pod

HUNGRY = vpa(target("8"))


def cpu_quota(hard, used="0", **spec):
    return quota({"requests.cpu": hard}, {"requests.cpu": used}, **spec)


def replicas(*cpus):
    return [running(pod(box(cpu), name=f"web-{index}")) for index, cpu in enumerate(cpus)]


def new_cpu(*things, autoscaler=HUNGRY, **fields):
    sizing = size_new_pod(pod(name="web-new"), autoscaler, around(*things, **fields), OPTIONS)
    return shapes(sizing.pod).split()[0]


def test_both_replicas_and_a_surge_fit_under_a_limit_range_and_a_quota():
    rule, autoscaler = limit_range(max={"memory": "2560Mi"}), vpa(target(memory="768Mi"))
    pods = []
    for index in range(3):
        used = {"limits.memory": f"{1360 * index}Mi"}
        surroundings = around(rule, quota({"limits.memory": "4Gi"}, used), *pods, replicas=2, surge=1)
        sizing = size_new_pod(
            pod(box(memory="100Mi/1000Mi"), name=f"web-{index}"), autoscaler, surroundings, OPTIONS
        )
        assert shapes(sizing.pod) == "100m 136Mi/1360Mi"
        assert reasons(sizing) == {"LimitRange", "ResourceQuota"}
        pods.append(running(applied(sizing)))
    assert sizing.adjustments[-1].message == (
        "ResourceQuota quota (limits.memory 4Gi, with room kept for 3 pods) "
        "holds app at memory 136Mi, not 256Mi"
    )


@pytest.mark.parametrize("present", [0, 1, 2, 3])
def test_the_share_is_the_same_however_many_siblings_exist(present):
    others_use = 1000
    limit = cpu_quota("5", f"{others_use + 1000 * present}m")
    assert new_cpu(limit, *replicas(*["1"] * present), replicas=3, surge=1) == "1"


def test_siblings_above_their_share_do_not_crowd_out_those_to_come():
    assert new_cpu(cpu_quota("4", "3500m"), *replicas("3500m"), replicas=4) == "300m"


def test_a_terminating_sibling_takes_room_but_no_share():
    (old,) = replicas("1")
    assert new_cpu(cpu_quota("4", "1"), terminating(old), replicas=1) == "3"


def test_a_full_quota_leaves_the_submitted_size_and_still_allows_a_shrink():
    assert new_cpu(cpu_quota("1", "1")) == "100m"
    assert new_cpu(cpu_quota("1", "1"), autoscaler=vpa(target("20m"))) == "20m"


def test_the_boost_is_reduced_before_the_recommendation():
    autoscaler = vpa(target("400m"), boost=5)
    assert new_cpu(cpu_quota("1"), autoscaler=autoscaler) == "1"
    sizing = size_new_pod(pod(), autoscaler, around(cpu_quota("300m")), OPTIONS)
    assert (shapes(sizing.pod), applied(sizing).is_boosted) == ("300m 100Mi", False)
    assert reasons(sizing) == {"ResourceQuota", "BoostTrimmed"}


def test_overhead_counts():
    sizing = size_new_pod(pod(overhead={"cpu": "250m"}), HUNGRY, around(cpu_quota("1")), OPTIONS)
    assert shapes(sizing.pod) == "750m 100Mi"


def selecting(scope, operator, *values):
    return {
        "scopeSelector": {"matchExpressions": [{"scopeName": scope, "operator": operator, "values": values}]}
    }


ELSEWHERE = {
    "affinity": {
        "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"namespaceSelector": {}}]}
    }
}
SCOPES = {
    "Terminating, without a deadline": ({"scopes": ["Terminating"]}, {}, False),
    "Terminating, with one": ({"scopes": ["Terminating"]}, {"activeDeadlineSeconds": 5}, True),
    "NotTerminating": ({"scopes": ["NotTerminating"]}, {}, True),
    "every scope must match": ({"scopes": ["NotBestEffort", "Terminating"]}, {}, False),
    "the priority class": (selecting("PriorityClass", "In", "high"), {"priorityClassName": "high"}, True),
    "another class": (selecting("PriorityClass", "In", "high"), {"priorityClassName": "low"}, False),
    "no class": (selecting("PriorityClass", "DoesNotExist"), {}, True),
    "affinity within the namespace": (selecting("CrossNamespacePodAffinity", "Exists"), {}, False),
    "affinity across namespaces": (selecting("CrossNamespacePodAffinity", "Exists"), ELSEWHERE, True),
    "a scope for volumes": (selecting("VolumeAttributesClass", "Exists"), {}, False),
}


@pytest.mark.parametrize(("scope", "spec", "applies"), SCOPES.values(), ids=SCOPES)
def test_scope(scope, spec, applies):
    sizing = size_new_pod(pod(**spec), HUNGRY, around(cpu_quota("1", **scope)), OPTIONS)
    assert shapes(sizing.pod) == ("1 100Mi" if applies else "8 100Mi")


@pytest.mark.parametrize("hard", [{"pods": "0"}, {"limits.cpu": "100"}])
def test_a_best_effort_pod_stays_so_if_requests_would_bring_it_under_a_quota_that_refuses_it(hard):
    sizing = size_new_pod(
        pod(box(None, None)), HUNGRY, around(quota(hard, scopes=["NotBestEffort"])), OPTIONS
    )
    assert (shapes(sizing.pod), reasons(sizing)) == ("- -", {"ResourceQuota"})


def test_a_replacement_may_use_the_quota_that_the_pod_frees():
    old = born(pod(), vpa(target("1")))
    sizing = size_replacement(old, HUNGRY, around(cpu_quota("2", "1500m"), old), OPTIONS)
    assert (shapes(sizing.pod), sizing.obstacle) == ("1500m 100Mi", None)


@pytest.mark.parametrize("overdrawn", [cpu_quota("1", "2"), quota({"pods": "1"}, {"pods": "2"})])
def test_an_overdrawn_quota_would_refuse_the_replacement(overdrawn):
    (old,) = replicas("100m")
    assert size_replacement(old, HUNGRY, around(overdrawn, old), OPTIONS).obstacle.reason == "ResourceQuota"


RUNNING = {
    "grows to its share": (cpu_quota("4", "2"), "2"),
    "is not shrunk to a smaller share": (cpu_quota("1", "2"), "1"),
    "is not moved for a crumb": (cpu_quota("2060m", "2"), "1"),
}


@pytest.mark.parametrize(("limit", "expected"), RUNNING.values(), ids=RUNNING)
def test_a_running_pod(limit, expected):
    pods = replicas("1", "1")
    sizing = size_running_pod(pods[0], HUNGRY, around(limit, *pods, replicas=2), OPTIONS)
    assert (shapes(sizing.pod), reasons(sizing), sizing.obstacle) == (
        f"{expected} 100Mi",
        {"ResourceQuota"},
        None,
    )


def test_one_container_grows_into_what_another_frees_only_once_that_is_done():
    autoscaler = vpa(target("100m"), target("900m", name="b"))
    first = running(pod(box("900m"), box(name="b")))
    second = running(
        applied(size_running_pod(first, autoscaler, around(cpu_quota("1", "1"), first), OPTIONS))
    )
    assert shapes(second) == "100m 100Mi, 100m 100Mi"
    third = size_running_pod(second, autoscaler, around(cpu_quota("1", "200m"), second), OPTIONS).pod
    assert shapes(third) == "100m 100Mi, 900m 100Mi"


def test_an_oom_killed_pod_keeps_its_request_when_the_quota_has_no_room_for_its_ratio():
    bumped, leaky = vpa(target(memory="1200Mi")), running(pod(box(memory="100Mi/1000Mi")))
    rescued = running(applied(size_running_pod(leaky, bumped, around(), OPTIONS, oom_killed=["app"])))
    limit = quota({"limits.memory": "2Gi"}, {"limits.memory": "1200Mi"})
    assert (
        shapes(size_running_pod(rescued, bumped, around(limit, rescued), OPTIONS).pod) == "100m 1200Mi/1200Mi"
    )


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
@pytest.mark.parametrize("surge", [0, 1])
@pytest.mark.parametrize("hard", ["2", "2050m", "2500m", "3", "4", "9"])
def test_a_replacement_is_as_foreseen_whether_or_not_its_predecessor_has_gone(kind, surge, hard):
    old, sibling = (owned(born(pod(name=name), vpa(target("1"))), kind) for name in ("web-0", "web-1"))
    wanted = {"replicas": 2, "surge": surge}
    foreseen = size_replacement(old, HUNGRY, around(cpu_quota(hard, "2"), old, sibling, **wanted), OPTIONS)
    # A ReplicaSet tries at once, and has to wait only if not even the submitted 100m fits.
    if kind == "ReplicaSet" and hard not in ("2", "2050m"):
        given = new_cpu(cpu_quota(hard, "2"), terminating(old), sibling, **wanted)
    else:
        given = new_cpu(cpu_quota(hard, "1"), sibling, **wanted)
    assert shapes(foreseen.pod) == f"{given} 100Mi"
