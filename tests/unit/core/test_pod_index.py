"""The caches, fed by hand as the informers would feed them."""

import gc
import itertools
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podfit.sandbox import objects
from vpa_core.api.codec import convert
from vpa_core.api.meta import Key
from vpa_core.api.node import Node
from vpa_core.api.pod import Pod
from vpa_core.api.scope import Scope
from vpa_core.api.vpa import Vpa
from vpa_core.api.workload import Workload
from vpa_core.cluster.caches import Cluster, Extras
from vpa_core.kube.client import KubeClient

VERSIONS = itertools.count(1)
BOOSTED = {"annotations": {"vpaCpuStartupBoost/app": "{}"}}


def stored(manifest, model, owner=None, namespace="shop"):
    """`owner` is Kind/name."""
    metadata = {"namespace": namespace, "uid": "uid", "resourceVersion": str(next(VERSIONS))}
    if owner:
        kind, name = owner.split("/")
        api_version = objects.API_VERSIONS.get(kind, "v1")
        metadata["ownerReferences"] = [
            {"apiVersion": api_version, "kind": kind, "name": name, "controller": True}
        ]
    return convert(manifest | {"metadata": metadata | manifest["metadata"]}, model)


class Caches(Cluster):
    def __init__(self):
        unconnected = KubeClient(None, None, None)
        super().__init__(unconnected, Scope(ignored=frozenset({"ignored"})), Extras.SIZING_CONTEXT)
        self.changes = []
        self.pods.subscribe(lambda *pods: self.changes.append(tuple(pod and pod.key.name for pod in pods)))

    def add_workload(self, reference, owner=None, replicas=1):
        kind, name = reference.split("/")
        manifest = {"metadata": {"name": name}, "spec": {"replicas": replicas}}
        self.owners.stores[kind].put(stored(manifest, Workload, owner))

    def add_vpa(self, target, name="vpa"):
        kind, workload = target.split("/")
        self.vpas.put(vpa := stored(objects.vpa(name, kind=kind, target=workload), Vpa))
        return vpa

    def add_pod(self, name, owner, *containers, namespace="shop", status=None, **options):
        manifest = objects.pod(name, *containers, **options) | {"status": status or {}}
        self.pods.put(pod := stored(manifest, Pod, owner, namespace))
        return pod

    def add_node(self, cpu="1"):
        self.nodes.put(stored(objects.node("one", cpu), Node, namespace=""))

    def names_under(self, vpa):
        return sorted(pod.metadata.name for pod in self.pods.pods_of(vpa))


def strings_reachable_from(root):
    """Follows references as the garbage collector does, but not into code."""
    seen, waiting = {}, [root]
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not isinstance(item, type | types.ModuleType | types.FunctionType):
            seen[id(item)] = item
            waiting += [*gc.get_referents(item), *(item if isinstance(item, dict) else ())]
    return {item for item in seen.values() if isinstance(item, str)}


@pytest.fixture
def caches():
    return Caches()


@pytest.mark.parametrize(("top", "middle"), [("Deployment", "ReplicaSet"), ("CronJob", "Job")])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_pod_owner_and_vpa_may_arrive_in_any_order(caches, top, middle, order):
    arrivals = (
        lambda: caches.add_pod("pod", f"{middle}/web-1"),
        lambda: caches.add_workload(f"{middle}/web-1", f"{top}/web"),
        lambda: caches.add_vpa(f"{top}/web"),
    )
    added = {index: arrivals[index]() for index in order}
    assert caches.pods.pods_of(added[2]) == [added[0]]
    assert caches.pods.vpas_of(added[0]) == [added[2]]
    assert caches.changes == [(None, "pod")]


def test_a_replica_set_can_be_a_target_only_while_no_deployment_owns_it(caches):
    caches.add_workload("ReplicaSet/web-1")
    caches.add_pod("pod", "ReplicaSet/web-1")
    vpa = caches.add_vpa("ReplicaSet/web-1")
    assert (caches.names_under(vpa), caches.owners.target_problem(vpa)) == (["pod"], None)
    caches.add_workload("ReplicaSet/web-1", "Deployment/web")
    assert caches.names_under(vpa) == []
    assert "belongs to Deployment/web; target that instead" in caches.owners.target_problem(vpa)


def test_a_pod_is_offered_while_any_vpa_targets_it_and_survives_packing(caches):
    pod = caches.add_pod("pod", "StatefulSet/db", objects.container(cpu="1500u/2"), nodeSelector={"a": "b"})
    assert (caches.pods.get(pod.key), list(caches.pods), caches.pods.known_keys()) == (None, [], {pod.key})
    first, second = (caches.add_vpa("StatefulSet/db", name) for name in ("first", "second"))
    caches.vpas.drop(first.key)
    assert caches.pods.get(pod.key) == pod
    caches.add_vpa("StatefulSet/other", second.key.name)
    assert caches.pods.get(pod.key) is None
    assert caches.changes == [(None, "pod"), ("pod", None)]


def test_a_boosted_pod_is_offered_without_a_vpa_until_its_boost_ends(caches):
    caches.add_pod("pod", None, metadata=BOOSTED)
    caches.add_pod("pod", None)
    assert caches.changes == [(None, "pod"), ("pod", None)]


def test_a_new_pod_of_the_same_name_is_a_departure_and_an_arrival(caches):
    caches.add_vpa("StatefulSet/db")
    for uid in ("one", "one", "two"):
        caches.add_pod("db-0", "StatefulSet/db", metadata={"uid": uid})
    assert caches.changes == [(None, "db-0"), ("db-0", "db-0"), ("db-0", None), (None, "db-0")]


def test_pods_outlive_their_replica_set_but_not_being_orphaned(caches):
    vpa = caches.add_vpa("Deployment/web")
    caches.add_workload("ReplicaSet/web-1", "Deployment/web")
    for name in ("kept", "orphan"):
        caches.add_pod(name, "ReplicaSet/web-1")
    caches.add_workload("ReplicaSet/web-1", "Deployment/web", replicas=0)
    caches.add_pod("orphan", None)
    assert (caches.names_under(vpa), len(caches.owners.stores["ReplicaSet"])) == (["kept"], 0)


def test_owners_in_a_circle_end_the_chain(caches):
    caches.add_workload("ReplicaSet/a", "ReplicaSet/b")
    caches.add_workload("ReplicaSet/b", "ReplicaSet/a")
    owner = caches.add_pod("pod", "ReplicaSet/a").metadata.controller
    assert [ref.name for ref in caches.owners.chain("shop", owner)] == ["a", "b"]


def test_a_subscribers_bug_leaves_the_index_and_other_subscribers_right(caches, caplog):
    seen = []
    caches.pods.subscribe(lambda old, new: 1 / 0)
    caches.pods.subscribe(lambda old, new: seen.append(new.key.name))
    for name in "ab":
        caches.add_pod(name, "StatefulSet/db")
    assert caches.names_under(caches.add_vpa("StatefulSet/db")) == seen == ["a", "b"]
    assert len(caplog.records) == 2


STEPS = st.tuples(st.sampled_from(["pod", "set", "vpa"]), st.sampled_from("abc"), st.sampled_from("ab-"))


@given(st.lists(STEPS, max_size=30))
def test_after_any_churn_the_index_agrees_with_a_scan_and_then_empties(steps):
    """A step points a pod at a ReplicaSet, or a ReplicaSet or a VPA at a Deployment. `-` deletes."""
    caches, truth = Caches(), {"pod": {}, "set": {}, "vpa": {}}
    caches.add_node()
    for what, name, other in steps:
        truth[what][name] = other
        if what == "set":
            caches.add_workload(f"ReplicaSet/{name}", None if other == "-" else f"Deployment/{other}")
        elif other == "-":
            (caches.pods if what == "pod" else caches.vpas).drop(Key("shop", name))
        elif what == "pod":
            caches.add_pod(name, f"ReplicaSet/{other}", nodeName="one")
        else:
            caches.add_vpa(f"Deployment/{other}", name)
    offered = set()
    for vpa in caches.vpas:
        owned = [pod for pod, owner in truth["pod"].items() if truth["set"].get(owner) == vpa.target.name]
        assert caches.names_under(vpa) == sorted(owned)
        offered.update(owned)
    assert {pod.key.name for pod in caches.pods} == offered
    assert sum(bool(new) - bool(old) for old, new in caches.changes) == len(offered)

    for store in (caches.pods, caches.vpas):
        for key in store.known_keys():
            store.drop(key)
    caches.nodes.drop(Key("", "one"))
    assert caches.node_load.rooms() == {}
    assert (list(caches.pods), caches.pods.known_keys(), caches.node_load.pods_on("one")) == ([], set(), [])


def test_the_caches_keep_nothing_of_a_workload_that_has_gone(caches):
    for name in ("gone-1", "gone-2"):
        caches.nodes.put(node := stored(objects.node(name), Node, namespace=""))
        caches.owners.stores["StatefulSet"].put(
            owner := stored({"metadata": {"name": name}}, Workload, namespace=name)
        )
        vpa = stored(objects.vpa("vpa", kind="StatefulSet", target=name), Vpa, namespace=name)
        caches.vpas.put(vpa)
        pod = caches.add_pod("pod", f"StatefulSet/{name}", namespace=name, nodeName=name)
        assert caches.pods.pods_of(vpa) == [pod]
        assert name in caches.node_load.rooms()
        for store, item in ((caches.pods, pod), (caches.vpas, vpa), (caches.nodes, node)):
            store.drop(item.key)
        caches.owners.stores["StatefulSet"].drop(owner.key)
    assert [text for text in strings_reachable_from(caches) if text.startswith("gone-")] == []


def test_a_nodes_room_counts_pods_of_every_namespace_until_they_finish(caches):
    caches.add_pod("early", "ReplicaSet/a", nodeName="one", namespace="ignored", priority=-5)
    caches.add_node()
    caches.add_pod("agent", "DaemonSet/agent", objects.container(cpu="200m"), nodeName="one")
    caches.add_pod("unscheduled", None)
    room = caches.node_load.rooms()["one"]
    assert (room.free["cpu"], room.usable["cpu"], room.lowest_priority) == (700, 800, -5)

    caches.add_pod("early", "ReplicaSet/a", nodeName="one", namespace="ignored", status={"phase": "Failed"})
    caches.add_node(cpu="2")
    room = caches.node_load.rooms()["one"]
    assert (room.free["cpu"], room.lowest_priority) == (1800, 0)
    assert caches.node_load.pods_on("one") == [Key("shop", "agent")]


def test_only_a_change_of_room_is_announced(caches):
    touched = []
    caches.add_node()
    caches.node_load.subscribe(touched.append)
    for size in ("100m", "100m"):
        caches.add_pod("pod", None, objects.container(cpu=size), nodeName="one")
        caches.add_node()
    assert touched == ["one"]


def test_a_preempted_pods_deadline_outlives_it(caches):
    caches.add_node()
    status = {
        "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]
    }
    deleted = {"deletionTimestamp": "1970-01-01T00:01:00Z"}
    caches.pods.drop(caches.add_pod("pod", None, nodeName="one", status=status, metadata=deleted).key)
    room = caches.node_load.rooms()["one"]
    assert (room.free["cpu"], room.victims) == (1000, ((0, 60),))


def below(api_version, kind, name, spec, labels=None):
    owner = {"apiVersion": api_version, "kind": kind, "name": "web", "controller": True}
    metadata = {"name": name, "labels": labels or {}, "ownerReferences": [owner]}
    return stored({"metadata": metadata, "spec": spec}, Workload)


def custom_vpa(api_version, kind):
    target = {"apiVersion": api_version, "kind": kind, "name": "web"}
    return stored({"metadata": {"name": "vpa"}, "spec": {"targetRef": target}}, Vpa)


def test_a_custom_kind_keeps_quota_room_for_a_whole_second_set(caches):
    caches.owners.stores["ReplicaSet"].put(below("argoproj.io/v1alpha1", "Rollout", "web-1", {"replicas": 4}))
    pod = caches.add_pod("pod", "ReplicaSet/web-1")
    context = caches.sizing_context(pod, custom_vpa("argoproj.io/v1alpha1", "Rollout"))
    assert (context.replicas, context.surge) == (4, 4)


def test_a_deployment_under_an_operator_keeps_room_for_its_own_surge(caches):
    spec = {"replicas": 4, "strategy": {"rollingUpdate": {"maxSurge": "25%"}}}
    caches.owners.stores["Deployment"].put(below("example.com/v1", "Shop", "web", spec))
    caches.add_workload("ReplicaSet/web-1", "Deployment/web", replicas=4)
    pod = caches.add_pod("pod", "ReplicaSet/web-1")
    assert caches.sizing_context(pod, custom_vpa("example.com/v1", "Shop")).surge == 1


@pytest.mark.parametrize(("app", "is_named"), [("web", True), ("other", False)])
def test_a_deployment_that_is_only_a_rollouts_template_names_the_rollout(caches, app, is_named):
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "web"}}}
    caches.owners.stores["Deployment"].put(stored({"metadata": {"name": "web"}, "spec": spec}, Workload))
    labels = {"app": app, "rollouts-pod-template-hash": "6cf78c66c5"}
    caches.owners.stores["ReplicaSet"].put(
        below("argoproj.io/v1alpha1", "Rollout", "web-1", {"replicas": 4}, labels)
    )
    problem = caches.owners.target_problem(caches.add_vpa("Deployment/web")) or ""
    assert ("Rollout/web runs its pods" in problem) == is_named


@pytest.mark.parametrize("kind", ["Pod", "Service"])
def test_a_target_that_makes_no_pods_is_unsupported(caches, kind):
    assert f"{kind}/web is not a workload" in caches.owners.target_problem(custom_vpa("v1", kind))
