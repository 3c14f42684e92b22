"""Each update mode, on each kind of workload."""

import pytest

from podfit.sandbox import objects
from podfit.sandbox.objects import container
from tests.support.namespace import runs_with, sizes
from tests.support.updater import (
    WITHOUT_WEBHOOK,
    all_at,
    condition,
    counted,
    counted_exactly,
    deny,
    left_alone,
    manage,
    planned,
    start_both,
    uids,
)
from tests.support.waiting import eventually
from tests.support.webhook import dry_run, owned
from vpa_core.kube import kinds

EVICTED = "vpa_updater_evicted_pods_total"


async def deploy_any(ns, kind, name, replicas):
    """A CronJob is suspended and handed its Job, which spares the wait for its schedule."""
    if kind != "CronJob":
        return await ns.deploy(name, kind=kind, replicas=replicas)
    cron_job = objects.workload(kind, name, replicas=replicas)
    cron_job["spec"]["suspend"] = True
    await ns.create(owned(objects.workload("Job", name, replicas=replicas), await ns.create(cron_job)))
    return await ns.wait_pods(name, replicas)


async def one_is_evicted(ns, pods):
    async def found():
        told = {event["involvedObject"]["uid"] for event in await ns.events("EvictedByVPA")}
        return (told & uids(pods)) - uids(await ns.pods())

    await eventually(found)


@pytest.mark.parametrize("mode", ["InPlaceOrRecreate", "InPlace"])
async def test_in_place_modes_follow_the_target_up_and_down_with_the_same_pods(ns, podfit, mode):
    before = await ns.deploy("web", container(), container("side"), replicas=3)
    updater = await start_both(podfit)
    await ns.create(objects.vpa("web", mode))
    for cpu, memory in (("200m", "200Mi"), ("300m", "300Mi"), ("50m", "60Mi")):
        await ns.recommend(
            "web", *(objects.recommendation(c, cpu=cpu, memory=memory) for c in ("app", "side"))
        )
        await all_at(ns, 3, cpu=cpu, memory=memory)
        after = await all_at(ns, 3, container="side", cpu=cpu, memory=memory)
    assert uids(after) == uids(before)
    assert all(pod.metadata.annotations["vpaInPlaceUpdated"] == "true" for pod in after)
    labels = {"vpa_name": "web", "vpa_size_log2": "1"}
    await counted_exactly(updater, "vpa_updater_in_place_updated_pods_total", 9, **labels)

    async def first_resizes():
        events = await ns.events("InPlaceResizedByVPA")
        return [event for event in events if "app cpu request 100m -> 200m" in event["message"]]

    assert (await eventually(first_resizes))[0]["source"] == {"component": "vpa-updater"}


@pytest.mark.parametrize(
    ("kind", "mode", "request_"),
    [
        ("Deployment", "Auto", "500m"),
        ("ReplicaSet", "Recreate", "100m"),
        ("StatefulSet", "Recreate", "100m"),
        ("ReplicationController", "Recreate", "100m"),
    ],
)
async def test_recreate_replaces_every_pod(ns, podfit, kind, mode, request_):
    before = await ns.deploy("web", container(cpu=request_), kind=kind, replicas=3)
    updater = await start_both(podfit)
    await manage(ns, mode=mode, kind=kind)
    after = await all_at(ns, len(before), cpu="200m", memory="200Mi")
    assert not uids(after) & uids(before)
    await counted_exactly(updater, EVICTED, len(before), update_mode=mode)
    await eventually(lambda: ns.events("EvictedByVPA"))
    await eventually(lambda: ns.events("EvictedPod", about="web"))


@pytest.mark.parametrize("fault", ["lose-reply", "500"])
async def test_each_eviction_is_reported_once_whatever_becomes_of_its_reply(ns, podfit, proxy, fault):
    before = await ns.deploy("web")
    await manage(ns, mode="Recreate")
    proxy.inject(fault, path="/eviction", times=2)
    updater = await start_both(podfit, kubeconfig=proxy.kubeconfig)
    await all_at(ns, 2, cpu="200m")
    assert proxy.injected[fault] == 2
    await counted_exactly(updater, EVICTED, 2)

    async def each_has_its_events():
        evicted = [event["involvedObject"]["uid"] for event in await ns.events("EvictedByVPA")]
        assert sorted(evicted) == sorted(uids(before))
        return len(await ns.events("EvictedPod", about="web")) == 2

    await eventually(each_has_its_events)


@pytest.mark.parametrize("kind", ["Job", "CronJob"])
async def test_a_jobs_pods_are_evicted_one_at_a_time(ns, podfit, kind):
    before = await deploy_any(ns, kind, "web", 2)
    # With no replacement ever, the second pod's turn never comes.
    await deny(ns, "pods", "CREATE", "false", lambda: dry_run(ns, objects.pod("new")))
    await start_both(podfit)
    await manage(ns, mode="Recreate", kind=kind)
    await one_is_evicted(ns, before)
    await left_alone(ns, await ns.wait_pods("web", 1))


@pytest.mark.parametrize(
    "kind", ["Deployment", "ReplicaSet", "StatefulSet", "ReplicationController", "Job", "CronJob"]
)
async def test_three_pods_are_evicted_and_a_single_one_only_with_min_replicas_of_one(ns, podfit, kind):
    three, single = await deploy_any(ns, kind, "three", 3), await deploy_any(ns, kind, "single", 1)
    for name in ("three", "single"):
        await manage(ns, name, "Recreate", kind=kind)
    await start_both(podfit)
    await one_is_evicted(ns, three)
    await condition(ns, "UpdateHeld", "BelowMinReplicas", vpa="single")
    await left_alone(ns, single, "single", seconds=0.5)
    await ns.patch(kinds.VPA, "single", {"spec": {"updatePolicy": {"minReplicas": 1}}})
    await one_is_evicted(ns, single)


async def test_after_a_pod_is_deleted_all_reach_the_target_with_no_eviction(ns, podfit):
    deleted, *others = await ns.deploy("web", replicas=3)
    await manage(ns, mode="InPlaceOrRecreate")
    updater = await start_both(podfit)
    await ns.delete(kinds.POD, deleted.metadata.name)
    after = await all_at(ns, 3, cpu="200m", memory="200Mi")
    await left_alone(ns, after)
    assert uids(others) < uids(after)
    assert await updater.metric(EVICTED) == 0


@pytest.mark.parametrize(("mode", "new_request"), [("Off", 100), ("Initial", 200)])
async def test_off_and_initial_leave_running_pods_alone(ns, podfit, mode, new_request):
    before = await ns.deploy("web")
    await manage(ns, mode=mode)
    await planned(await start_both(podfit), 2)
    await left_alone(ns, before)
    await ns.delete(kinds.POD, before[0].metadata.name)
    after = await ns.wait_pods("web", 2)
    assert {pod.metadata.uid in uids(before): sizes(pod)[0] for pod in after} == {
        True: 100,
        False: new_request,
    }


async def test_a_single_replica_waits_for_min_replicas_to_allow_it(ns, podfit):
    before = await ns.deploy("web", replicas=1)
    updater = await start_both(podfit)
    await manage(ns, mode="Recreate")
    assert "minReplicas (2)" in (await condition(ns, "UpdateHeld", "BelowMinReplicas")).message
    await counted(updater, "podfit_updater_interventions_total", reason="BelowMinReplicas")
    assert uids(await ns.pods("web")) == uids(before)

    await ns.patch(kinds.VPA, "web", {"spec": {"updatePolicy": {"minReplicas": 1}}})
    await all_at(ns, 1, cpu="200m")

    async def is_unblocked():
        return all(shown.type != "UpdateHeld" for shown in (await ns.vpa("web")).status.conditions)

    await eventually(is_unblocked)
    assert len(await eventually(lambda: ns.events("BelowMinReplicas"))) == 1


async def test_a_pdb_is_named_and_obeyed_until_it_is_relaxed(ns, podfit):
    before = await ns.deploy("web", replicas=10)
    await ns.create(objects.pdb("web", maxUnavailable=0))
    updater = await start_both(podfit)
    await manage(ns, mode="Recreate")
    assert "PodDisruptionBudget web" in (await condition(ns, "UpdateHeld", "BlockedByPDB")).message
    await left_alone(ns, before)
    await ns.patch(kinds.PDB, "web", {"spec": {"maxUnavailable": 7}})
    await ns.wait_pods("web", 10, lambda pod: pod.is_ready and runs_with(pod, cpu="200m"), timeout=180)
    await counted_exactly(updater, EVICTED, 10)


async def test_nothing_moves_until_the_webhook_holds_its_lease(ns, podfit):
    before = await ns.deploy("web")
    await manage(ns)
    await podfit.start("updater")
    assert "Lease" in (await condition(ns, "UpdateHeld", "WebhookUnavailable")).message
    await left_alone(ns, before, seconds=0.5)
    await podfit.start("admission")
    await all_at(ns, 2, cpu="200m")


async def test_a_native_sidecar_is_resized_and_an_init_container_is_not(ns, podfit):
    init = [container("setup", cpu="10m"), container("proxy", cpu="10m", restartPolicy="Always")]
    await ns.deploy("web", initContainers=init)
    await podfit.start("updater", WITHOUT_WEBHOOK)
    await ns.create(objects.vpa("web"))
    await ns.recommend("web", *(objects.recommendation(name, cpu="200m") for name in ("proxy", "setup")))
    pods = await ns.wait_pods("web", 2, lambda pod: runs_with(pod, "proxy", cpu="200m"))
    assert {pod.spec.init_containers[0].resources.requests["cpu"] for pod in pods} == {10}


async def test_a_dry_run_counts_what_it_would_do_and_changes_nothing(ns, podfit):
    before = await ns.deploy("web")
    await manage(ns)
    version = (await ns.vpa("web")).metadata.resource_version
    updater = await podfit.start("updater", WITHOUT_WEBHOOK, "--dry-run")
    await counted(updater, "vpa_updater_in_place_updated_pods_total")
    await left_alone(ns, before)
    assert "Resized pod (dry run)" in podfit.log
    assert (await ns.vpa("web")).metadata.resource_version == version
    assert not await ns.events("InPlaceResizedByVPA")


async def test_the_rate_limit_holds_back_the_second_resize(ns, podfit):
    await ns.deploy("web")
    updater = await podfit.start("updater", WITHOUT_WEBHOOK, "--eviction-rate-limit=0.001")
    await manage(ns)
    await counted(updater, "vpa_updater_in_place_updated_pods_total")
    pods = await ns.pods("web")
    assert sorted(sizes(pod)[0] for pod in pods) == [100, 200]
    await left_alone(ns, pods)


async def test_the_series_of_a_deleted_vpa_go_with_it(ns, podfit):
    await ns.deploy("web")
    updater = await podfit.start("updater", WITHOUT_WEBHOOK)
    await manage(ns)
    await counted(updater, "vpa_updater_in_place_updated_pods_total", 2)
    await counted(updater, "vpa_updater_controlled_pods_total", 2, update_mode="InPlaceOrRecreate")
    await ns.delete(kinds.VPA, "web")

    async def gone():
        return not await updater.metric("vpa_updater_in_place_updated_pods_total", vpa_name="web")

    await eventually(gone)
