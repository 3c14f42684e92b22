"""No eviction without gain, no pod left unschedulable, and no undoing of what a person did."""

import json

import pytest

from podfit.sandbox import objects
from podfit.sandbox.objects import container
from tests.support.namespace import sizes
from tests.support.updater import (
    MANUAL_RESIZE_NOTED,
    WITHOUT_WEBHOOK,
    all_at,
    condition,
    deny,
    left_alone,
    manage,
    planned,
    start_both,
    uids,
)
from tests.support.waiting import eventually
from tests.support.webhook import start_webhook
from vpa_core.kube import kinds
from vpa_core.kube.client import DRY_RUN, STRATEGIC_PATCH
from vpa_core.state.manual_resize import manual_resize

MEBIBYTE = 2**20


async def evictions(updater):
    return await updater.metric("vpa_updater_evicted_pods_total")


async def test_no_pod_is_evicted_while_the_api_server_cannot_reach_the_webhook(ns, podfit):
    before = await ns.deploy("web")
    registered = await start_webhook(podfit, ns)
    await registered.kill()
    await podfit.start("admission", "--register-webhook=false")  # renews the Lease, on a port nobody calls
    updater = await podfit.start("updater")
    await manage(ns, mode="Recreate", cpu="500m")
    assert "does not reach" in (await condition(ns, "UpdateHeld", "WebhookUnavailable")).message
    await left_alone(ns, before, seconds=1)
    assert await updater.metric("podfit_updater_webhook_reachable") == 0

    await podfit.start("admission")
    await all_at(ns, 2, cpu="500m")


async def test_a_replacement_that_comes_back_unchanged_stops_the_evictions_across_a_restart(ns, podfit):
    before = await ns.deploy("web", replicas=6)
    updater = await podfit.start("updater", WITHOUT_WEBHOOK)
    await manage(ns, mode="Recreate")
    await condition(ns, "UpdateHeld", "ReplacementUnchanged")
    after = await ns.wait_pods("web", 6)
    assert len(uids(before) - uids(after)) == 1
    await updater.kill()
    await planned(await podfit.start("updater", WITHOUT_WEBHOOK), 6)
    await left_alone(ns, after)


async def test_a_pod_limit_range_leads_to_one_change_at_most(ns, podfit):
    await ns.create(objects.limit_range(type="Pod", max={"memory": "300Mi"}))
    await ns.deploy("web", container(memory="100Mi/100Mi"), container("big", memory="100Mi/100Mi"))
    updater = await start_both(podfit)
    await ns.create(objects.vpa("web", "Recreate"))
    big = objects.recommendation("big", memory="300Mi") | {
        "lowerBound": {"memory": "150Mi"},
        "upperBound": {"memory": "900Mi"},
    }
    await ns.recommend("web", objects.recommendation(memory="100Mi"), big)
    after = await ns.wait_pods(
        "web", 2, lambda pod: pod.is_ready and sizes(pod, "memory", "big")[0] > 100 * MEBIBYTE
    )
    await left_alone(ns, after)
    assert await evictions(updater) == 2


async def test_limit_range_and_quota_cap_the_size_and_both_replicas_run(ns, podfit):
    await ns.create(objects.limit_range(max={"memory": "2560Mi"}))
    await ns.quota({"limits.memory": "4Gi"})
    await ns.deploy("web", container(memory="100Mi/1000Mi"), behaviour={"stop_seconds": 2})
    updater = await start_both(podfit)
    await manage(ns, mode="Recreate", cpu=None, memory="768Mi")
    after = await ns.wait_pods(
        "web", 2, lambda pod: pod.is_ready and sizes(pod, "memory")[0] > 100 * MEBIBYTE
    )
    await condition(ns, "SizeTrimmed")
    await left_alone(ns, after)
    assert await evictions(updater) == 2


async def test_a_protected_pod_is_never_evicted(ns, podfit):
    before = await ns.deploy("web", metadata={"annotations": {"karpenter.sh/do-not-disrupt": "true"}})
    await start_both(podfit)
    await manage(ns, mode="Recreate")
    await condition(ns, "UpdateHeld", "DoNotDisrupt")
    assert uids(await ns.pods("web")) == uids(before)


async def test_a_target_that_fits_no_node_costs_one_pod_which_is_then_shrunk_until_a_node_comes(ns, podfit):
    node = await ns.node(memory="7Gi")
    before = await ns.deploy("web", replicas=4, on=node)
    updater = await start_both(podfit, "--unschedulable-timeout=2s")
    await manage(ns, cpu=None, memory="10Gi")
    assert "memory 100Mi" in (await condition(ns, "SizeHeld", "Stranded")).message
    after = await ns.wait_pods(
        "web", 4, lambda pod: pod.is_ready and sizes(pod, "memory")[0] == 100 * MEBIBYTE
    )
    await left_alone(ns, after)
    assert len(uids(before) - uids(after)) == await evictions(updater) == 1

    await ns.delete(kinds.POD, after[0].metadata.name)
    await all_at(ns, 4, memory="100Mi")  # the webhook obeys the override too

    await ns.node(memory="64Gi")
    await all_at(ns, 4, memory="10Gi")
    assert "podfit/holds" not in (await ns.vpa("web")).metadata.annotations


async def test_growth_can_be_confined_to_free_room(ns, podfit):
    node = await ns.node(cpu="2")
    before = await ns.deploy("web", on=node)
    await podfit.start("updater", WITHOUT_WEBHOOK)
    await manage(ns, cpu="1500m", memory=None, annotations={"podfit/growth": "free-room"})
    await condition(ns, "SizeTrimmed", "NodeFreeRoom")
    after = await ns.wait_pods("web", 2, lambda pod: sizes(pod)[0] > 100)
    assert sum(sizes(pod)[0] for pod in after) <= 2000
    assert uids(after) == uids(before)


async def test_on_a_contended_node_the_higher_priority_grows_first(ns, podfit):
    node = await ns.node(cpu="2")
    await ns.create(objects.manifest("scheduling.k8s.io/v1", "PriorityClass", ns.name, value=1000))
    await ns.deploy("batch", replicas=1, on=node)
    await ns.deploy("web", replicas=1, on=node, priorityClassName=ns.name)
    for name in ("batch", "web"):
        await manage(ns, name, "InPlace", cpu="1500m", memory=None)
    await podfit.start("updater", WITHOUT_WEBHOOK, "--min-replicas=1")
    await all_at(ns, 1, cpu="1500m")
    await ns.wait_pods("batch", 1, lambda pod: pod.resize_condition("PodResizePending"))
    await eventually(lambda: "/batch-" in podfit.log)
    assert podfit.log.index("/web-") < podfit.log.index("/batch-")


async def test_a_replacement_that_a_policy_refuses_comes_back_at_the_size_that_was_accepted(
    ns, client, podfit
):
    before = await ns.deploy("web")
    large = objects.pod("large", container(cpu="200m"))
    rule = "object.spec.containers[0].resources.requests.cpu == '100m'"
    await deny(
        ns, "pods", "CREATE", rule, lambda: client.create(kinds.POD.path(ns.name), large, dict, DRY_RUN)
    )
    updater = await start_both(podfit)
    await manage(ns, mode="Recreate", memory=None)
    await eventually(lambda: ns.events("FailedCreate"))

    async def seen_gone():
        record = json.loads((await ns.vpa("web")).metadata.annotations["podfit/last-eviction"])
        return "goneAt" in record and record

    record = await eventually(seen_gone)
    a_minute_ago = {"podfit/last-eviction": json.dumps(record | {"goneAt": record["goneAt"] - 60})}
    await ns.patch(kinds.VPA, "web", {"metadata": {"annotations": a_minute_ago}})
    await condition(ns, "SizeHeld", "ReplacementRefused")
    after = await all_at(ns, 2, cpu="100m")
    assert len(uids(before) - uids(after)) == await evictions(updater) == 1


async def test_of_two_vpas_on_one_target_the_older_decides_for_webhook_and_updater_alike(ns, podfit):
    before = await ns.deploy("web")
    await manage(ns, "first", "Initial", target="web")
    await manage(ns, "second", "Recreate", target="web", cpu="900m")
    await planned(await start_both(podfit), 2)
    await left_alone(ns, before)
    await ns.delete(kinds.VPA, "first")
    await all_at(ns, 2, cpu="900m")


async def first_sized_by(sizer, ns, podfit, **options):
    """Starts both components, and returns a lone pod that runs at its target of 200m."""
    if sizer == "webhook":
        await manage(ns, memory=None)
        updater = await start_both(podfit, **options)
        await ns.deploy("web", replicas=1)
    else:
        await ns.deploy("web", container(cpu="100m" if sizer == "updater" else "200m"), replicas=1)
        await manage(ns, memory=None)
        updater = await start_both(podfit, **options)
    (pod,) = await all_at(ns, 1, cpu="200m")
    await planned(updater, 1)
    return pod


async def attach_debugger(ns, pod):
    """As `kubectl debug` does. It raises the pod's generation, as a resize would."""
    spec = {"ephemeralContainers": [{"name": "debugger", "image": objects.IMAGE}]}
    changed = await ns.patch(
        kinds.POD, pod.metadata.name, {"spec": spec}, "ephemeralcontainers", STRATEGIC_PATCH
    )
    assert changed["metadata"]["generation"] > pod.metadata.generation


@pytest.mark.parametrize("sizer", ["nobody", "webhook", "updater"])
async def test_someone_elses_resize_is_a_floor_but_no_ceiling(ns, podfit, sizer):
    pod = await first_sized_by(sizer, ns, podfit)
    await ns.resize(pod.metadata.name, cpu="700m")
    noted = await ns.wait_pods("web", 1, lambda pod: manual_resize(pod) and sizes(pod)[0] == 700)
    await eventually(lambda: MANUAL_RESIZE_NOTED in podfit.log)
    await left_alone(ns, noted)
    await ns.recommend("web", cpu="900m")
    await all_at(ns, 1, cpu="900m")
    await ns.recommend("web", cpu="200m")
    assert uids(await all_at(ns, 1, cpu="700m")) == uids([pod])


@pytest.mark.parametrize("sizer", ["nobody", "webhook", "updater"])
async def test_a_debugger_is_not_taken_for_someone_elses_resize(ns, podfit, sizer):
    pod = await first_sized_by(sizer, ns, podfit)
    await attach_debugger(ns, pod)
    await goes_down_unmarked(ns)


async def test_a_debugger_after_a_refused_resize_is_not_taken_for_someone_elses_resize(ns, podfit, client):
    pod = await first_sized_by("updater", ns, podfit)
    rule = "object.spec.containers[0].resources.requests.cpu != '900m'"
    path = kinds.POD.path(*pod.key, "resize")
    too_large = {"spec": {"containers": [{"name": "app", "resources": objects.resources(cpu="900m")}]}}
    await deny(
        ns,
        "pods/resize",
        "UPDATE",
        rule,
        lambda: client.patch(path, too_large, dict, STRATEGIC_PATCH, DRY_RUN),
    )
    await ns.recommend("web", cpu="900m")
    await ns.wait_pods("web", 1, lambda pod: "podfit/failed-resize" in pod.metadata.annotations)
    await attach_debugger(ns, pod)
    await goes_down_unmarked(ns)


async def test_a_debugger_after_a_failed_request_is_not_taken_for_someone_elses_resize(ns, podfit, proxy):
    pod = await first_sized_by("updater", ns, podfit, kubeconfig=proxy.kubeconfig)
    outage = proxy.inject("500", verb="PATCH", path="/resize")
    await ns.recommend("web", cpu="900m")
    await eventually(lambda: outage.hits)
    await attach_debugger(ns, pod)
    proxy.heal()
    await goes_down_unmarked(ns)


async def goes_down_unmarked(ns):
    await ns.recommend("web", cpu="50m")
    (pod,) = await ns.wait_pods("web", 1, lambda pod: manual_resize(pod) or sizes(pod)[0] == 50)
    assert manual_resize(pod) is None
