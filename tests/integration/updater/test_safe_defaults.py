"""All three components at their default sizing settings, with no history and with eight idle days."""

import pytest

from podfit.sandbox import objects
from podfit.sandbox.objects import container
from tests.support.namespace import sizes
from tests.support.recommender import FAST, recommended, upstream_checkpoint
from tests.support.updater import condition, counted, uids
from tests.support.waiting import eventually
from vpa_core.api.meta import find_condition
from vpa_core.api.pod import Pod
from vpa_core.cluster.capabilities import read_server_version
from vpa_core.kube import kinds
from vpa_core.kube.client import DRY_RUN, STRATEGIC_PATCH

MIB = 2**20
IDLE = {"usage": "cpu=1m,memory=20Mi"}


async def autoscale(ns, podfit, days, **options):
    if days:
        await ns.create(upstream_checkpoint("web", cpu=1, memory=20 * MIB, days=days))
    await ns.create(objects.vpa("web", **options))
    process = await podfit.start("run", FAST)
    await recommended(ns, "web")
    return process


async def all_have(ns, count, cpu, memory):
    """(request, limit) in millicores and in mebibytes."""

    def has_size(pod):
        return pod.is_ready and (sizes(pod), sizes(pod, "memory")) == (cpu, tuple(m * MIB for m in memory))

    return await ns.wait_pods("web", count, has_size)


async def set_template(ns, app):
    patch = {"spec": {"template": {"spec": {"containers": [app]}}}}
    await ns.patch(kinds.DEPLOYMENT, "web", patch, "", STRATEGIC_PATCH)


async def test_nothing_is_lowered_until_the_learning_period_is_over(ns, podfit):
    await ns.deploy("web", container(cpu="100m/200m", memory="600Mi/600Mi"), behaviour=IDLE)
    await autoscale(ns, podfit, days=0)
    await condition(ns, "LowConfidence", "Learning")
    await ns.patch(kinds.DEPLOYMENT, "web", {"spec": {"replicas": 3}})
    before = await all_have(ns, 3, (100, 200), (600, 600))
    assert not await ns.events("InPlaceResizedByVPA")

    await ns.patch(kinds.VPA, "web", {"metadata": {"annotations": {"podfit/learning-period": "1s"}}})

    async def has_learned():
        return find_condition((await ns.vpa("web")).status.conditions, "LowConfidence") is None

    async def a_new_pod_is_smaller():
        asked = objects.pod("asked", container(cpu="100m/200m"), metadata={"ownerReferences": owners})
        return sizes(await ns.client.create(kinds.POD.path(ns.name), asked, Pod, DRY_RUN)) == (25, 200)

    owners = (await ns.get(kinds.POD, before[0].metadata.name))["metadata"]["ownerReferences"]
    await eventually(has_learned)
    await eventually(a_new_pod_is_smaller)


async def test_a_raised_template_gets_what_was_written(ns, podfit):
    await ns.deploy("web", container(cpu="200m/400m", memory="128Mi/256Mi"), behaviour=IDLE)
    await autoscale(ns, podfit, days=8)
    await all_have(ns, 2, (25, 400), (128, 256))
    await set_template(ns, container(cpu="500m/500m", memory="128Mi/256Mi"))
    await all_have(ns, 2, (500, 500), (128, 256))
    assert "app cpu until" in (await condition(ns, "LowConfidence")).message


async def test_a_pod_that_is_resized_back_by_hand_keeps_that_size(ns, podfit, client):
    if await read_server_version(client) < (1, 34):
        pytest.skip("Kubernetes 1.33 cannot lower a memory limit in place")
    await ns.deploy("web", container(cpu="25m", memory="512Mi/512Mi"), replicas=1, behaviour=IDLE)
    process = await autoscale(ns, podfit, days=8)
    (pod,) = await all_have(ns, 1, (25, None), (250, 250))
    await ns.resize(pod.metadata.name, cpu="25m", memory="512Mi/512Mi")
    await eventually(lambda: ns.events("ManualResize"))
    # Growth shows that the updater still works on the pod.
    policy = {"containerPolicies": [{"containerName": "*", "minAllowed": {"cpu": "50m"}}]}
    await ns.patch(kinds.VPA, "web", {"spec": {"resourcePolicy": policy}})
    await all_have(ns, 1, (50, None), (512, 512))
    await counted(process, "vpa_updater_in_place_updated_pods_total", 2)


@pytest.mark.parametrize("mode", ["InPlaceOrRecreate", "Recreate"])
async def test_a_pod_that_is_killed_at_a_smaller_size_gets_its_submitted_size_back(ns, podfit, mode):
    process = await autoscale(ns, podfit, days=8, mode=mode)
    hungry = {"usage": "cpu=1m,memory=1200Mi"}
    await ns.create(
        objects.deployment("web", container(memory="1500Mi/1500Mi"), replicas=1, behaviour=hungry)
    )
    await condition(ns, "SizeHeld", "ShrinkUndone")
    await ns.wait_pods("web", 1, lambda pod: pod.is_ready and sizes(pod, "memory")[1] >= 1500 * MIB)
    await counted(process, "podfit_updater_undone_shrinks_total", vpa_name="web")
    assert len(await ns.events("EvictedByVPA")) <= 1


async def test_a_lowered_cpu_limit_is_kept_from_birth_until_the_pod_is_ready(ns, podfit):
    policies = [{"containerName": "*", "controlledValues": "RequestsAndLimits"}]
    await autoscale(ns, podfit, days=8, policies=policies)
    app, slow = container(cpu="250m/250m", memory="250Mi/250Mi"), IDLE | {"ready_seconds": "never"}
    await ns.create(objects.deployment("web", app, replicas=1, behaviour=slow))
    (pod,) = await ns.wait_pods("web", 1, lambda pod: pod.status.phase == "Running")
    assert sizes(pod) == (250, 250)
    await ns.behave(pod.metadata.name, ready_seconds=0)
    assert uids(await all_have(ns, 1, (25, 25), (250, 250))) == uids([pod])


async def test_a_pod_that_keeps_dying_after_it_was_sized_is_counted_under_its_vpa(ns, podfit):
    policies = [{"containerName": "*", "controlledValues": "RequestsOnly", "minAllowed": {"cpu": "200m"}}]
    process = await autoscale(ns, podfit, days=8, policies=policies)
    hungry = {"usage": "cpu=1m,memory=500Mi"}
    await ns.create(objects.deployment("web", container(memory="100Mi/100Mi"), replicas=1, behaviour=hungry))
    await counted(process, "podfit_updater_crash_looping_pods", vpa_name="web", vpa_namespace=ns.name)
    assert not await ns.events("EvictedByVPA")
