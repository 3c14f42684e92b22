"""Finding a new pod's VPA through its owners, when the caches lag and when the owners are custom kinds."""

import asyncio

import pytest

from podfit.sandbox import objects
from tests.support.namespace import sizes
from tests.support.waiting import eventually
from tests.support.webhook import admitted, is_reached, owned, start_webhook
from vpa_core.kube import kinds


async def autoscale(ns, name, cpu, owner=None, **options):
    if owner:
        options["targetRef"] = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name}
    await ns.create(objects.vpa(name, **options))
    await ns.recommend(name, cpu=cpu)


async def cpu_of_new_pod(ns, owner):
    return sizes(await admitted(ns, owner))[0]


def replica_set(name, owner):
    return owned(objects.workload("ReplicaSet", name, replicas=0), owner)


async def test_the_first_pods_of_a_rollout_are_sized_before_their_replica_set_is_cached(ns, podfit, proxy):
    await autoscale(ns, "web", "250m", startupBoost=objects.boost(2))
    proxy.inject("silent", verb="WATCH", path="replicasets|deployments")
    await start_webhook(podfit, ns, kubeconfig=proxy.kubeconfig)

    pods = await ns.deploy("web", replicas=3)

    assert [sizes(pod) for pod in pods] == [(500, None)] * 3
    assert sum("/replicasets/web-" in path for _, path in proxy.requests) == 1


async def test_every_built_in_kind_is_matched(ns, podfit):
    kinds_by_name = {
        kind.lower(): kind for kind in ("StatefulSet", "ReplicationController", "Job", "DaemonSet")
    }
    for name, kind in kinds_by_name.items():
        await autoscale(ns, name, "250m", kind=kind)
    await start_webhook(podfit, ns)

    for name, kind in kinds_by_name.items():
        owner = await ns.create(objects.workload(kind, name, replicas=0, nodeSelector={"no": "node"}))
        assert await cpu_of_new_pod(ns, owner) == 250, kind


async def test_cron_jobs_with_equal_or_no_labels_each_get_their_own_size(ns, podfit):
    targets = {"first": 200, "second": 300, "bare": 400}
    for name, cpu in targets.items():
        await autoscale(ns, name, f"{cpu}m", kind="CronJob")
    await start_webhook(podfit, ns)

    for name, cpu in targets.items():
        manifest = objects.workload("CronJob", name)
        labels = {} if name == "bare" else {"app": "same"}
        manifest["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["labels"] = labels
        manifest["spec"]["suspend"] = True
        job = owned(objects.workload("Job", f"{name}-1", replicas=0), await ns.create(manifest))
        assert await cpu_of_new_pod(ns, await ns.create(job)) == cpu


async def test_preview_pods_of_a_blue_green_rollout_are_sized(ns, podfit, rollouts):
    rollout = await ns.create(rollouts("web", replicas=1, active="app=blue"))
    await autoscale(ns, "web", "250m", rollout)
    await start_webhook(podfit, ns)

    for colour in ("blue", "green"):
        assert await cpu_of_new_pod(ns, await ns.create(replica_set(colour, rollout))) == 250


@pytest.mark.parametrize("scale_works", [True, False])
async def test_a_deployment_under_an_operator_is_sized(ns, podfit, proxy, rollouts, scale_works):
    operator = await ns.create(rollouts("operator", replicas=1))
    await autoscale(ns, "web", "250m")
    if not scale_works:
        proxy.inject("500", path="/scale")
    await start_webhook(podfit, ns, kubeconfig=proxy.kubeconfig)

    await ns.create(owned(objects.deployment("web", replicas=1), operator))

    assert [sizes(pod) for pod in await ns.wait_pods("web", 1)] == [(250, None)]


async def test_a_chain_of_custom_kinds_is_followed(ns, podfit, rollouts):
    top = await ns.create(rollouts("top", replicas=1))
    middle = await ns.create(owned(rollouts("middle", replicas=1), top))
    await autoscale(ns, "top", "250m", top)
    await start_webhook(podfit, ns)

    assert await cpu_of_new_pod(ns, middle) == 250


async def test_a_burst_of_pods_is_sized_while_scale_does_not_answer(ns, podfit, proxy, rollouts):
    owners = [await ns.create(rollouts(f"app-{number}", replicas=2)) for number in range(100)]
    await asyncio.gather(*(autoscale(ns, owner["metadata"]["name"], "250m", owner) for owner in owners))
    proxy.inject("hang", path="/scale")
    await start_webhook(podfit, ns, kubeconfig=proxy.kubeconfig)
    # More than the webhook's readers of owners, and few enough for a busy machine to connect in time.
    at_once = asyncio.Semaphore(32)

    async def cpu_in_turn(owner):
        async with at_once:
            return await cpu_of_new_pod(ns, owner)

    assert await asyncio.gather(*map(cpu_in_turn, owners * 2)) == [250] * 200


async def test_stuck_reads_of_custom_kinds_do_not_hold_up_a_rollout(ns, podfit, proxy, rollouts):
    for number in range(20):
        await autoscale(ns, f"app-{number}", "250m", rollouts("any"))
    await ns.create(objects.vpa("web", "Off", startupBoost=objects.boost(2, seconds=600)))
    stuck = proxy.inject("hang", path="/rollouts/")
    proxy.inject("silent", verb="WATCH", path="replicasets")
    # The recommender shares the caches, and reads every target.
    await podfit.start("run", kubeconfig=proxy.kubeconfig)
    await eventually(lambda: stuck.hits >= 16)
    await eventually(lambda: is_reached(ns))

    assert [sizes(pod) for pod in await ns.deploy("web", replicas=1)] == [(200, None)]


async def test_an_owner_that_cannot_be_read_in_time_lets_the_pod_through(ns, podfit, proxy):
    await autoscale(ns, "web", "250m")
    proxy.inject("silent", verb="WATCH", path="replicasets")
    proxy.inject("hang", verb="GET", path="/replicasets/")
    flags = ("--webhook-timeout-seconds=5", "--webhook-failure-policy-fail")
    webhook = await start_webhook(podfit, ns, *flags, kubeconfig=proxy.kubeconfig)
    owner = await ns.create(objects.workload("ReplicaSet", "unseen", replicas=0))

    # Under failure policy Fail, an answer after the API server's timeout would refuse the pod.
    assert await cpu_of_new_pod(ns, owner) == 100
    assert await webhook.metric("podfit_admission_errors_total", reason="OwnerTimeout") == 1


async def test_a_pod_with_no_owner_or_a_missing_one_is_left_alone(ns, podfit):
    await autoscale(ns, "web", "250m")
    await start_webhook(podfit, ns)
    gone = await ns.create(objects.workload("ReplicaSet", "gone", replicas=0))
    await ns.delete(kinds.REPLICA_SET, "gone")

    assert await cpu_of_new_pod(ns, gone) == 100
    assert "annotations" not in (await ns.create(objects.pod("web")))["metadata"]
