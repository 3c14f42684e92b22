"""A gentle start, and a VPA that goes while its pod waits for a node."""

import asyncio

from podfit.sandbox import objects
from podfit.sandbox.objects import container
from tests.support.levels import set_for_cluster
from tests.support.namespace import sizes
from tests.support.updater import WITHOUT_WEBHOOK, all_at, condition, counted, manage, pod_with, start_both
from tests.support.waiting import eventually
from tests.support.webhook import admitted
from vpa_core.kube import kinds
from vpa_core.runtime.names import CLUSTER_SETTINGS

LARGE = container(cpu="500m", memory="400Mi/400Mi")


async def deploy_all(ns, names):
    await asyncio.gather(*(ns.deploy(name, LARGE, replicas=1) for name in names))


async def test_a_first_shrink_waits_its_turn_and_growth_does_not(ns, podfit):
    await deploy_all(ns, ["first", "web"])
    await podfit.start("updater", WITHOUT_WEBHOOK, "--first-shrinks-per-minute=1")
    await manage(ns, "first", cpu="300m", memory=None)
    await all_at(ns, 1, "first", cpu="300m")
    await manage(ns, cpu="100m", memory="600Mi")
    await condition(ns, "Paused", "ShrinkQueued")
    await all_at(ns, 1, cpu="500m", memory="600Mi")
    await ns.recommend("first", cpu="200m")
    await all_at(ns, 1, "first", cpu="200m")


async def test_many_undone_shrinks_pause_all_shrinks_across_a_restart_until_resumed(ns, podfit):
    harmed = ["a", "b", "c"]
    await deploy_all(ns, [*harmed, "web"])
    await set_for_cluster(ns)
    updater = await start_both(podfit)
    await ns.use(memory="50Mi")
    for name in harmed:
        await manage(ns, name, cpu=None, memory="100Mi")
    for name in harmed:
        await all_at(ns, 1, name, memory="100Mi")
    await ns.use(memory="200Mi")

    async def recorded():
        stored = await ns.get(kinds.CONFIG_MAP, CLUSTER_SETTINGS)
        return stored["metadata"]["annotations"]["podfit/shrinks-pause-reason"]

    assert (await eventually(recorded)).startswith("3 of the 3 workloads")
    await updater.kill()
    updater = await podfit.start("updater")
    await manage(ns, cpu="100m", memory="600Mi")
    await condition(ns, "Paused", "ShrinksPaused")
    await counted(updater, "podfit_updater_shrinks_paused")
    await all_at(ns, 1, cpu="500m", memory="600Mi")
    assert sizes(await admitted(ns, await ns.get(kinds.DEPLOYMENT, "web"), LARGE))[0] == 500

    await set_for_cluster(ns, shrinks_paused=None)
    await all_at(ns, 1, cpu="100m")


async def test_a_pending_pod_loses_its_growth_when_its_vpa_is_deleted(ns, podfit):
    deployment = await ns.create(objects.deployment("web", replicas=0))
    await start_both(podfit)
    await manage(ns, mode="Initial", cpu="9000", memory="50Mi")

    async def is_sized():
        return sizes(await admitted(ns, deployment))[0] > 100

    await eventually(is_sized)
    await ns.patch(kinds.DEPLOYMENT, "web", {"spec": {"replicas": 1}})
    pending = await pod_with(ns, lambda pod: pod.condition("PodScheduled"))
    assert not pending.spec.node_name
    await ns.delete(kinds.VPA, "web")
    (running,) = await all_at(ns, 1, cpu="100m", memory="50Mi")
    assert running.key == pending.key
