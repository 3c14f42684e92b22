"""OOM kills and shrinks, with all three components."""

import pytest

from podfit.sandbox import objects
from podfit.sandbox.objects import container
from tests.support.namespace import sizes
from tests.support.updater import (
    FAILED,
    LIMITS_MAY_FALL,
    WITHOUT_WEBHOOK,
    all_at,
    condition,
    counted,
    counted_exactly,
    left_alone,
    manage,
    pod_with,
    uids,
)
from tests.support.waiting import eventually
from vpa_core.cluster.capabilities import read_server_version

MEBIBYTE = 2**20
SMALL_FLOOR = "--pod-recommendation-min-memory-mb=10"


def has_room_for(mebibytes):
    return lambda pod: pod.is_ready and sizes(pod, "memory")[1] > mebibytes * MEBIBYTE


async def test_a_single_replica_killed_before_any_metric_grows_until_it_lives(ns, podfit):
    await podfit.start("run", SMALL_FLOOR)
    await ns.create(objects.vpa("web"))
    behaviour = {"usage": "cpu=10m,memory=150Mi", "backoff_seconds": 0.5}
    await ns.create(
        objects.deployment("web", container(cpu="500m", memory="50Mi/50Mi"), replicas=1, behaviour=behaviour)
    )
    (pod,) = await ns.wait_pods("web", 1, has_room_for(150))
    assert sizes(pod)[0] == 500


@pytest.mark.parametrize("mode", ["InPlaceOrRecreate", "InPlace"])
async def test_a_pod_that_keeps_dying_at_its_old_limit_is_recreated_where_the_mode_allows(ns, podfit, mode):
    behaviour = {"usage": "cpu=10m,memory=150Mi", "backoff_seconds": 1}
    await ns.create(
        objects.deployment("web", container(memory="100Mi/100Mi"), replicas=1, behaviour=behaviour)
    )
    dying = await pod_with(ns, lambda pod: pod.status_of("app") and pod.status_of("app").state.waiting)
    everything = await podfit.start("run", SMALL_FLOOR)
    await ns.create(objects.vpa("web", mode))
    if mode == "InPlace":
        await condition(ns, "UpdateHeld", "InPlaceUpdateIneffective")
        (pod,) = await ns.pods("web")
        assert pod.metadata.uid == dying.metadata.uid
    else:
        await counted(everything, FAILED, reason="InPlaceUpdateIneffective")
        (pod,) = await ns.wait_pods("web", 1, has_room_for(150))
    assert sizes(pod, "memory")[1] < 300 * MEBIBYTE  # one bump, not one for each kill


@pytest.mark.parametrize("mode", ["InPlace", "Recreate"])
async def test_replicas_that_are_all_crash_looping_are_held_back_only_by_a_pdb_and_only_from_eviction(
    ns, podfit, mode
):
    behaviour = {"usage": "cpu=10m,memory=150Mi", "backoff_seconds": 5, "stale_cgroup": False}
    await ns.create(
        objects.pdb("web", maxUnavailable=1),
        objects.deployment("web", container(memory="100Mi/100Mi"), replicas=3, behaviour=behaviour),
    )
    before = await ns.wait_pods(
        "web", 3, lambda pod: pod.status_of("app") and pod.status_of("app").state.waiting
    )
    await podfit.start("updater", WITHOUT_WEBHOOK)
    await manage(ns, mode=mode, cpu=None, memory="250Mi")
    if mode == "InPlace":
        assert uids(await ns.wait_pods("web", 3, has_room_for(150))) == uids(before)
    else:
        assert "PodDisruptionBudget web" in (await condition(ns, "UpdateHeld", "BlockedByPDB")).message


async def test_one_hot_pod_of_a_daemon_set_gets_enough_and_keeps_it(ns, podfit):
    nodes = [await ns.node() for _ in range(5)]
    await ns.use(cpu="100m", memory="150Mi")
    await ns.behave(backoff_seconds=0.5, stale_cgroup=False)
    await ns.create(objects.workload("DaemonSet", "web", container(memory="200Mi/200Mi"), on=nodes[0]))
    hot, *_ = await ns.wait_pods("web", len(nodes))
    await podfit.start("run", SMALL_FLOOR, "--recommender-interval=1s")
    await ns.create(
        objects.vpa(
            "web", kind="DaemonSet", policies=[{"containerName": "*", "controlledResources": ["memory"]}]
        )
    )
    await ns.use(hot.metadata.name, cpu="100m", memory="300Mi")
    await ns.wait_pods("web", len(nodes), has_room_for(300))
    await left_alone(ns, await ns.wait_pods("web", len(nodes), has_room_for(300)))


async def test_a_memory_limit_stays_clear_of_the_working_set(ns, client, podfit):
    if await read_server_version(client) < (1, 34):
        pytest.skip("Kubernetes 1.33 cannot lower a memory limit in place")
    await ns.use(cpu="10m", memory="600Mi")
    await ns.deploy("web", container(memory="1Gi/1Gi"))
    await podfit.start("updater", WITHOUT_WEBHOOK, "--shrink-trial-period=0s")
    await manage(ns, cpu=None, memory="200Mi")
    pods = await all_at(ns, 2, memory="200Mi")
    assert all(700 * MEBIBYTE < sizes(pod, "memory")[1] < 1024 * MEBIBYTE for pod in pods)


async def test_a_shrink_that_is_followed_by_an_oom_kill_is_undone_and_spares_the_others(ns, client, podfit):
    if await read_server_version(client) < (1, 34):
        pytest.skip("Kubernetes 1.33 cannot lower a memory limit in place")
    await ns.use(cpu="10m", memory="50Mi")
    await ns.behave(backoff_seconds=0.5, stale_cgroup=False)
    before = await ns.deploy("web", container(memory="500Mi/1000Mi"), replicas=4)
    updater = await podfit.start("updater", WITHOUT_WEBHOOK, "--shrink-trial-period=10m")
    await manage(ns, cpu=None, memory="100Mi", policies=LIMITS_MAY_FALL)
    shrunk = await pod_with(ns, lambda pod: pod.status_of("app").resources.limits["memory"] == 200 * MEBIBYTE)
    await ns.use(shrunk.metadata.name, cpu="10m", memory="400Mi")

    assert "memory 500Mi" in (await condition(ns, "SizeHeld", "ShrinkUndone")).message
    after = await all_at(ns, 4, memory="500Mi")
    assert {pod.metadata.uid: sizes(pod, "memory") for pod in after} == {
        p.metadata.uid: sizes(p, "memory") for p in before
    }
    await counted_exactly(updater, "vpa_updater_in_place_updated_pods_total", 2)
    await eventually(lambda: ns.events("ShrinkUndone", about="web"))
