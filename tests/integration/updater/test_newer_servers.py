"""What Kubernetes 1.36 and 1.37 add, as far as an older server can stand in for it."""

import pytest

from podfit.sandbox import objects
from tests.support.updater import (
    FAILED,
    backdate,
    counted,
    left_alone,
    manage,
    pod_with,
    start_both,
    uids,
)
from tests.support.waiting import eventually
from vpa_core.api.codec import convert
from vpa_core.api.pod import Pod
from vpa_core.api.scope import Scope
from vpa_core.cluster.caches import Cluster, Extras
from vpa_core.cluster.capabilities import find_pod_group_kind
from vpa_core.kube import kinds
from vpa_core.kube.client import STRATEGIC_PATCH
from vpa_core.kube.errors import ApiError
from vpa_core.kube.kinds import Kind

POD_GROUP = Kind("scheduling.example.com/v1alpha2", "PodGroup", "podgroups")


@pytest.fixture
async def pod_groups(ns, client, monkeypatch):
    """A CRD in place of the built-in API, in another group because a built-in one admits no CRD."""
    monkeypatch.setattr("vpa_core.cluster.capabilities.SCHEDULING_GROUP", POD_GROUP.group)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": POD_GROUP.group,
        "scope": "Namespaced",
        "names": {"kind": POD_GROUP.name, "plural": POD_GROUP.plural},
        "versions": [{"name": "v1alpha2", "served": True, "storage": True, "schema": schema}],
    }
    crd = objects.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", str(POD_GROUP), spec=spec)
    try:
        await client.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd, dict)
    except ApiError as error:
        if not error.is_conflict:
            raise
    await eventually(lambda: find_pod_group_kind(client))


async def test_pod_groups_are_found_by_discovery(ns, client, pod_groups):
    spec = {"disruptionMode": {"all": {}}, "schedulingPolicy": {"gang": {"minCount": 3}}}
    await ns.create(objects.manifest(POD_GROUP.api_version, POD_GROUP.name, "gang", spec=spec))
    cluster = Cluster(client, Scope(only=ns.name), Extras.SIZING_CONTEXT)
    await cluster.load()
    # An older server drops the pod's field, so the member is built here.
    member = objects.pod("a", schedulingGroup={"podGroupName": "gang"}, metadata={"namespace": ns.name})
    group = cluster.sizing_context(convert(member, Pod), None).pod_group
    assert (group.min_count, group.disrupted_together) == (3, True)


async def test_a_deferred_resize_waits_for_a_victim_of_preemption(ns, podfit):
    node = await ns.node()
    await ns.create(objects.manifest("scheduling.k8s.io/v1", "PriorityClass", ns.name, value=1000))
    (victim,) = await ns.deploy("victim", replicas=1, on=node, terminationGracePeriodSeconds=900)
    before = await ns.deploy("web", on=node, priorityClassName=ns.name, behaviour={"resize": "deferred"})
    await ns.behave(victim.metadata.name, stop_seconds=900)
    # Deleted first, since the controller manager clears an undated DisruptionTarget on a pod that is staying.
    await ns.delete(kinds.POD, victim.metadata.name)
    preempted = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    await ns.patch(
        kinds.POD, victim.metadata.name, {"status": {"conditions": [preempted]}}, "status", STRATEGIC_PATCH
    )

    updater = await start_both(podfit, "--in-place-preemption-timeout=10m")
    await manage(ns)
    deferred = await pod_with(ns, lambda pod: pod.resize_condition("PodResizePending"))
    await backdate(ns, deferred, "PodResizePending", 400)
    await left_alone(ns, await ns.pods("web"))
    assert uids(await ns.pods("web")) == uids(before)
    await backdate(ns, deferred, "PodResizePending", 600)
    await counted(updater, FAILED, reason="InPlaceUpdateDeferredTimeout")
