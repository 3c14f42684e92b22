"""No pod is stranded by its size."""

import pytest

from tests.support.sizing import (
    OPTIONS,
    around,
    born,
    box,
    node,
    owned,
    pod,
    reasons,
    running,
    shapes,
    target,
    terminating,
    vpa,
)
from vpa_core.api.codec import convert
from vpa_core.api.neighbours import PodGroup
from vpa_core.sizing.create import size_new_pod, size_replacement
from vpa_core.sizing.fit.nodes import fits_some_node
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.running_pod import size_running_pod

CAPPED = SizingOptions(cap_to_nodes=True)
ON_NODE_A = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node-a"]}]}
PINNED = {
    "affinity": {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [ON_NODE_A]}}
    }
}
BUSY = node(free={"cpu": "1"}, lowest_priority=0)
ROOMY = node("node-b", cpu="64")

BOOSTS = {
    "nodes are unknown": ({}, [], "10"),
    "a node has room": ({}, [BUSY, ROOMY], "10"),
    "the largest node": ({}, [node("small", cpu="2"), BUSY], "4"),
    "a tainted node does not count": ({}, [BUSY, node("node-b", cpu="64", pool="other")], "4"),
    "nor one without the memory": ({}, [BUSY, node("node-b", cpu="64", memory="1Mi")], "4"),
    "no node is eligible": ({"nodeSelector": {"pool": "empty"}}, [ROOMY], "500m"),
    "a pod that names its node": ({"nodeName": "node-a"}, [BUSY, ROOMY], "1"),
    "a DaemonSet's pod": (PINNED, [BUSY, ROOMY], "1"),
    "a pod that selects a host": ({"nodeSelector": {"kubernetes.io/hostname": "node-a"}}, [BUSY, ROOMY], "1"),
    "a pod that could preempt": ({"priority": 10}, [BUSY], "1"),
    "one that never preempts": ({"priority": 10, "preemptionPolicy": "Never"}, [BUSY], "4"),
    "a preemptor with no free room": ({"priority": 10}, [node(free={"cpu": "0"}, lowest_priority=0)], "100m"),
    "overhead counts": ({"overhead": {"cpu": "250m"}}, [BUSY], "3750m"),
}


@pytest.mark.parametrize(("spec", "nodes", "expected"), BOOSTS.values(), ids=BOOSTS)
def test_a_boost_is_bounded(spec, nodes, expected):
    sizing = size_new_pod(pod(**spec), vpa(target("500m"), boost=20), around(*nodes), OPTIONS)
    assert shapes(sizing.pod) == f"{expected} 100Mi"
    assert bool(sizing.adjustments) == (expected != "10")


BOUND = {
    "nodeName": ({"nodeName": "node-a", "priority": 10}, "1"),
    "a DaemonSet's pod": (PINNED, "1"),
    "a DaemonSet's pod that can preempt": (PINNED | {"priority": 10}, "1"),
    "a pod that a node autoscaler can help": ({}, "8"),
}


@pytest.mark.parametrize(("spec", "expected"), BOUND.values(), ids=BOUND)
def test_a_bound_pod_grows_only_as_far_as_its_node_takes_it(spec, expected):
    assert (
        shapes(size_new_pod(pod(**spec), vpa(target("8")), around(BUSY), OPTIONS).pod) == f"{expected} 100Mi"
    )


def test_a_replacement_names_its_node_only_if_the_pod_did():
    for spec, expected in (({"nodeName": "node-a"}, "1100m"), ({}, "8")):
        old = born(pod(**spec), vpa())
        assert (
            shapes(size_replacement(old, vpa(target("8")), around(BUSY, old), OPTIONS).pod)
            == f"{expected} 100Mi"
        )


@pytest.mark.parametrize(
    ("spec", "expected"),
    [({"nodeSelector": {"kubernetes.io/hostname": "node-a"}}, "1500m"), ({"nodeName": "node-a"}, "1")],
)
def test_a_bound_replacement_is_as_foreseen_while_its_predecessor_terminates(spec, expected):
    old, autoscaler = owned(born(pod(box("500m"), **spec), vpa())), vpa(target("8"))
    foreseen = size_replacement(old, autoscaler, around(BUSY, old), OPTIONS)
    new = pod(box("500m"), name="web-1", **spec)
    given = size_new_pod(new, autoscaler, around(BUSY, terminating(old)), OPTIONS)
    assert shapes(foreseen.pod) == shapes(given.pod) == f"{expected} 100Mi"


SMALL_NODE = node(memory="7700M")
TOO_LARGE = vpa(target("200m", "10Gi"))


def test_only_one_pod_waits_for_a_node_that_may_never_come():
    serving = running(pod(box(memory="2Gi"), name="web-0"))
    first = size_new_pod(pod(name="web-1"), TOO_LARGE, around(SMALL_NODE, serving), OPTIONS)
    assert shapes(first.pod) == "200m 10Gi"
    second = size_new_pod(pod(name="web-2"), TOO_LARGE, around(SMALL_NODE, serving, first.pod), OPTIONS)
    assert (shapes(second.pod), reasons(second)) == ("200m 2Gi", {"SiblingUnschedulable"})
    with_none_running = size_new_pod(pod(name="web-2"), TOO_LARGE, around(SMALL_NODE, first.pod), OPTIONS)
    assert shapes(with_none_running.pod) == "200m 100Mi"


def test_a_sibling_that_waits_at_a_size_that_fits_holds_nothing_back():
    sizing = size_new_pod(pod(name="web-1"), TOO_LARGE, around(SMALL_NODE, pod()), OPTIONS)
    assert shapes(sizing.pod) == "200m 10Gi"


def test_capping_to_nodes_sums_the_containers():
    submitted, autoscaler = (
        pod(box(), box(name="b")),
        vpa(target(memory="5Gi"), target(memory="5Gi", name="b")),
    )
    nodes = around(node("tiny", memory="1Gi"), SMALL_NODE)
    for sizing in (
        size_new_pod(submitted, autoscaler, nodes, CAPPED),
        size_running_pod(running(submitted, on="tiny"), autoscaler, nodes, CAPPED),
    ):
        assert (shapes(sizing.pod), reasons(sizing)) == ("100m 3671Mi, 100m 3671Mi", {"NodeCapacity"})


@pytest.mark.parametrize(("free", "expected"), [("1", "1500m"), ("-2", "500m"), ("4", "3")])
def test_growth_into_free_room_only(free, expected):
    nodes = around(node(free={"cpu": free}), ROOMY)
    sizing = size_running_pod(
        running(pod(box("500m"))), vpa(target("3")), nodes, OPTIONS, free_room_only=True
    )
    assert shapes(sizing.pod) == f"{expected} 100Mi"


@pytest.mark.parametrize(
    ("cpu", "now", "ever"), [("1500m", True, True), ("2", False, True), ("5", False, False)]
)
def test_whether_a_replacement_fits_counts_what_the_pod_frees(cpu, now, ever):
    old = running(pod(box("500m")))
    surroundings = around(BUSY, old)
    new = size_replacement(old, vpa(target(cpu)), surroundings, OPTIONS).pod
    assert (fits_some_node(new, surroundings, now=True), fits_some_node(new, surroundings, now=False)) == (
        now,
        ever,
    )
    assert fits_some_node(new, around(), now=True)


def gang(count):
    return convert({"spec": {"schedulingPolicy": {"gang": {"minCount": count}}}}, PodGroup)


GANGS = {
    "all members fit boosted": (gang(4), 0, "2"),
    "one would not": (gang(5), 0, "500m"),
    "placed members need no room": (gang(5), 1, "2"),
    "a basic group is no gang": (PodGroup(), 0, "2"),
    "the group is not known yet": (None, 0, "500m"),
}


@pytest.mark.parametrize(("group", "placed", "expected"), GANGS.values(), ids=GANGS)
def test_a_boost_does_not_keep_a_gang_from_being_placed(group, placed, expected):
    member = pod(box("500m"), schedulingGroup={"podGroupName": "ranks"})
    surroundings = around(node(), node("node-b"), *[running(member)] * placed, pod_group=group)
    assert shapes(size_new_pod(member, vpa(boost=4), surroundings, OPTIONS).pod) == f"{expected} 100Mi"
