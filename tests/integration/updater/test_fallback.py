"""When a resize in place fails: eviction where it is due, and only there."""

import uuid

import pytest

from podfit.sandbox.objects import container
from tests.support.namespace import runs_with, sizes
from tests.support.updater import (
    FAILED,
    LIMITS_MAY_FALL,
    MANUAL_RESIZE_NOTED,
    WITHOUT_WEBHOOK,
    all_at,
    backdate,
    condition,
    counted,
    counted_exactly,
    deny,
    gone,
    left_alone,
    manage,
    pod_with,
    start_both,
    uids,
)
from tests.support.waiting import eventually
from vpa_core.cluster.capabilities import read_server_version
from vpa_core.kube import kinds
from vpa_core.kube.client import DRY_RUN


async def test_infeasible_resizes_are_evicted_and_counted(ns, podfit):
    before = await ns.deploy("web", behaviour={"resize": "infeasible"})
    updater = await start_both(podfit)
    await manage(ns)
    assert not uids(await all_at(ns, 2, cpu="200m")) & uids(before)
    labels = {"reason": "InPlaceUpdateInfeasible", "vpa_name": "web", "vpa_namespace": ns.name}
    await counted_exactly(updater, FAILED, 2, **labels)
    # The second failure may come while the first pod has no replacement, and the size is then 1.
    await counted(updater, FAILED, vpa_size_log2="1", **labels)
    await counted_exactly(updater, "podfit_updater_fallback_evictions_total", 2, **labels)
    await eventually(lambda: ns.events("InPlaceUpdateInfeasible", about="web"))


@pytest.mark.parametrize(
    ("answer", "kind", "timeout", "reason"),
    [
        ("deferred", "PodResizePending", 300, "InPlaceUpdateDeferredTimeout"),
        ("in-progress", "PodResizeInProgress", 3600, "InPlaceUpdateStuck"),
        ("error", "PodResizeInProgress", 300, "InPlaceUpdateError"),
    ],
)
async def test_a_timeout_runs_from_the_pods_condition_across_a_restart(
    ns, podfit, answer, kind, timeout, reason
):
    await ns.deploy("web", behaviour={"resize": answer})
    updater = await start_both(podfit)
    await manage(ns)
    pod, sibling = await ns.wait_pods("web", 2, lambda pod: pod.resize_condition(kind))
    await backdate(ns, pod, kind, timeout - 120)
    await left_alone(ns, [pod, sibling], seconds=1)

    await updater.kill()
    await backdate(ns, pod, kind, timeout - 2)
    updater = await podfit.start("updater")
    await counted(updater, FAILED, reason=reason)
    await gone(ns, pod)


async def test_a_stuck_memory_decrease_is_taken_back_and_not_tried_again(ns, client, podfit):
    if await read_server_version(client) < (1, 34):
        pytest.skip("Kubernetes 1.33 cannot lower a memory limit in place")
    before = await ns.deploy(
        "web", container(memory="400Mi/400Mi"), replicas=1, behaviour={"resize": "in-progress"}
    )
    await ns.use(cpu="10m", memory="50Mi")
    updater = await start_both(podfit, "--min-replicas=1", "--in-place-resize-error-timeout=1s")
    await manage(ns, cpu=None)
    await condition(ns, "UpdateHeld", "InPlaceUpdateMemoryInUse")
    await ns.wait_pods("web", 1, lambda pod: not pod.resize_condition("PodResizeInProgress"))
    await left_alone(ns, before)
    await counted_exactly(updater, FAILED, 1, reason="InPlaceUpdateMemoryInUse")


async def test_a_change_of_qos_class_is_foreseen_and_evicts_without_a_request(ns, podfit, proxy):
    await ns.deploy("web", container(cpu=None, memory=None))
    updater = await start_both(podfit, kubeconfig=proxy.kubeconfig)
    await manage(ns)
    await all_at(ns, 2, cpu="200m")
    await counted_exactly(updater, FAILED, 2, reason="InPlaceUpdateQoSChange")
    assert "/eviction" in str(proxy.requests)
    assert "/resize" not in str(proxy.requests)


async def test_a_nearby_size_avoids_a_change_of_qos_class(ns, podfit):
    before = await ns.deploy("web", container(cpu="100m/200m", memory="100Mi/200Mi"))
    await start_both(podfit)
    await manage(
        ns, cpu="300m", memory="300Mi", policies=[{"containerName": "*", "controlledValues": "RequestsOnly"}]
    )
    after = await ns.wait_pods("web", 2, lambda pod: sizes(pod)[0] >= 199)
    assert uids(after) == uids(before)
    await condition(ns, "SizeTrimmed")
    await left_alone(ns, after)


async def test_a_lower_memory_limit_takes_one_eviction_on_1_33_and_none_after(ns, client, podfit):
    before = await ns.deploy("web", container(memory="1Gi/2Gi"))
    await ns.use(cpu="10m", memory="100Mi")
    updater = await start_both(podfit, "--shrink-trial-period=0s")
    await manage(ns, cpu=None, memory="256Mi", policies=LIMITS_MAY_FALL)
    after = await all_at(ns, 2, memory="256Mi")
    assert {sizes(pod, "memory")[1] for pod in after} == {512 * 2**20}
    evictions = 2 if await read_server_version(client) == (1, 33) else 0
    assert len(uids(before) - uids(after)) == evictions
    await counted_exactly(updater, FAILED, evictions)


async def test_by_default_a_lower_memory_request_keeps_its_limit_and_takes_no_eviction(ns, podfit):
    before = await ns.deploy("web", container(memory="1Gi/2Gi"))
    await start_both(podfit)
    await manage(ns, cpu=None, memory="256Mi")
    after = await all_at(ns, 2, memory="256Mi")
    assert {sizes(pod, "memory")[1] for pod in after} == {2 * 2**30}
    assert uids(after) == uids(before)


def answer_each_annotation_with_a_write(ns, proxy):
    """As some controllers do. The resize that follows our annotation then meets a conflict."""

    async def relabel(path):
        pod_path = path.removesuffix("/resize")
        if [verb for verb, sent_to in proxy.requests if sent_to == pod_path][-1] == "PATCH":
            labels = {"seen": uuid.uuid4().hex}
            await ns.patch(kinds.POD, pod_path.rpartition("/")[2], {"metadata": {"labels": labels}})

    proxy.before("PATCH", "/resize$", relabel)


@pytest.mark.parametrize("is_contested", [False, True])
async def test_a_definite_refusal_evicts(ns, client, podfit, proxy, is_contested):
    if is_contested:
        answer_each_annotation_with_a_write(ns, proxy)
    before = await ns.deploy("web")
    path = kinds.POD.path(*before[0].key, "resize")
    await deny(ns, "pods/resize", "UPDATE", "false", lambda: client.patch(path, {}, dict, params=DRY_RUN))
    updater = await start_both(podfit, kubeconfig=proxy.kubeconfig)
    await manage(ns)
    assert not uids(await all_at(ns, 2, cpu="200m")) & uids(before)
    await counted_exactly(updater, FAILED, 2, reason="InPlaceUpdateRefused")


async def test_transient_errors_are_retried_and_never_evict(ns, podfit, proxy):
    before = await ns.deploy("web")
    for fault in ("429", "500", "502", "lose-reply"):
        proxy.inject(fault, verb="PATCH", path="/resize", times=1)
    updater = await start_both(podfit, kubeconfig=proxy.kubeconfig)
    await manage(ns)
    assert uids(await all_at(ns, 2, cpu="200m")) == uids(before)
    assert not await updater.metric(FAILED)
    assert podfit.log.count("Cannot resize the pod; will retry") == 4


async def test_in_place_takes_back_what_is_infeasible_and_remembers_it_across_a_restart(ns, podfit):
    node = await ns.node(cpu="2")
    before = await ns.deploy("web", on=node, replicas=1)
    flags = (WITHOUT_WEBHOOK, "--min-replicas=1")
    updater = await podfit.start("updater", *flags)
    await manage(ns, mode="InPlace", cpu="5", memory="300Mi")
    await condition(ns, "UpdateHeld", "InPlaceUpdateInfeasible")
    await eventually(lambda: ns.events("InPlaceResizeSkipped"))
    await updater.kill()

    updater = await podfit.start("updater", *flags)
    await ns.recommend("web", cpu="5", memory="200Mi")  # a dip, but in the wrong resource
    await counted(updater, "vpa_updater_in_place_infeasible_skip_pods_total")
    await left_alone(ns, before)
    assert not await updater.metric(FAILED)

    await ns.recommend("web", cpu="1", memory="200Mi")
    await all_at(ns, 1, cpu="1")
    await ns.recommend("web", cpu="1500m", memory="200Mi")
    assert uids(await all_at(ns, 1, cpu="1500m")) == uids(before)


async def test_in_place_follows_a_new_target_after_an_error_has_passed(ns, podfit):
    await ns.deploy("web")
    await ns.behave(resize="error")
    await podfit.start("updater", WITHOUT_WEBHOOK)
    await manage(ns, mode="InPlace")
    await pod_with(ns, lambda pod: pod.resize_condition("PodResizeInProgress"))
    await ns.patch(kinds.NAMESPACE, ns.name, {"metadata": {"annotations": None}})
    await all_at(ns, 2, cpu="200m")
    await ns.recommend("web", cpu="300m")
    await all_at(ns, 2, cpu="300m")


async def test_eviction_requirements_stop_the_fallback_but_not_the_resize(ns, podfit):
    before = await ns.deploy("web")
    await start_both(podfit)
    requirement = {"resources": ["memory"], "changeRequirement": "TargetLowerThanRequests"}
    await manage(ns, cpu=None, memory="300Mi", update={"evictionRequirements": [requirement]})
    resized = await all_at(ns, 2, memory="300Mi")
    await ns.recommend("web", memory="9Ti")
    await condition(ns, "UpdateHeld", "EvictionRequirementsNotMet")
    after = await ns.wait_pods("web", 2, lambda pod: "podfit/failed-resize" in pod.metadata.annotations)
    await ns.wait_pods("web", 2, lambda pod: sizes(pod, "memory") == sizes(resized[0], "memory"))
    assert uids(after) == uids(before)
    assert all(runs_with(pod, memory="300Mi") for pod in after)


async def test_a_write_that_changes_nothing_we_read_does_not_stop_a_resize(ns, podfit, proxy):
    (pod,) = await ns.deploy("web", replicas=1)
    answer_each_annotation_with_a_write(ns, proxy)
    await podfit.start("updater", WITHOUT_WEBHOOK, kubeconfig=proxy.kubeconfig)
    await manage(ns)
    await all_at(ns, 1, cpu="200m")
    path = kinds.POD.path(*pod.key)
    sent = [verb + sent_to.removeprefix(path) for verb, sent_to in proxy.requests if sent_to.startswith(path)]
    assert sent[-4:] == ["PATCH", "PATCH/resize", "GET", "PATCH/resize"]


async def test_a_resize_that_someone_else_got_in_first_is_not_overwritten(ns, podfit, proxy):
    (pod,) = await ns.deploy("web", replicas=1)
    proxy.before("PATCH", "/resize$", lambda _: ns.resize(pod.metadata.name, cpu="700m"))
    await podfit.start("updater", WITHOUT_WEBHOOK, kubeconfig=proxy.kubeconfig)
    await manage(ns, memory=None)
    await eventually(lambda: MANUAL_RESIZE_NOTED in podfit.log)
    assert [sizes(pod)[0] for pod in await ns.pods("web")] == [700]
