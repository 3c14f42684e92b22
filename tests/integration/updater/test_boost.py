"""Every boost ends, in place. Each VPA is there before the webhook starts, whose watch could lag."""

import pytest

from podfit.sandbox import objects
from podfit.sandbox.objects import boost, container
from tests.support.namespace import runs_with, sizes
from tests.support.updater import (
    WITHOUT_WEBHOOK,
    all_at,
    backdate,
    counted,
    counted_exactly,
    left_alone,
    manage,
    uids,
)
from tests.support.waiting import eventually
from tests.support.webhook import start_webhook
from vpa_core.kube import kinds
from vpa_core.state.manual_resize import manual_resize

UPSTREAM_MARK = {"vpaCpuStartupBoost/app": '{"requests":{"cpu":"100m","memory":"100Mi"},"limits":{}}'}


async def unboosted(ns, count, **requests):
    return await ns.wait_pods("web", count, lambda pod: not pod.is_boosted and runs_with(pod, **requests))


async def test_a_guaranteed_single_replica_is_boosted_then_goes_to_its_recommendation(ns, podfit):
    await manage(ns, mode="Initial", cpu="500m", memory="100Mi", startupBoost=boost(2))
    await start_webhook(podfit, ns)
    (born,) = await ns.deploy("web", container(cpu="100m/100m", memory="100Mi/100Mi"), replicas=1)
    assert sizes(born) == (1000, 1000)
    updater = await podfit.start("updater")
    (pod,) = await unboosted(ns, 1, cpu="500m")
    assert (pod.metadata.uid, sizes(pod), pod.status_of("app").restart_count) == (
        born.metadata.uid,
        (500, 500),
        0,
    )
    await counted_exactly(updater, "podfit_updater_unboosts_total", 1, reason="BoostOver")
    await counted_exactly(updater, "vpa_updater_in_place_updated_pods_total", 1, vpa_name="web")


async def test_cpu_that_the_vpa_does_not_control_returns_to_the_original(ns, podfit):
    policies = [{"containerName": "*", "controlledResources": ["memory"]}]
    await manage(ns, cpu=None, startupBoost=boost("500m"), policies=policies)
    await start_webhook(podfit, ns)
    assert sizes((await ns.deploy("web"))[0])[0] == 600
    await podfit.start("updater")
    await unboosted(ns, 2, cpu="100m", memory="200Mi")


async def test_containers_end_their_boosts_separately_across_a_restart(ns, podfit):
    policies = [
        {"containerName": "app", "startupBoost": boost(3, seconds=1)},
        {"containerName": "slow", "startupBoost": boost(2, seconds=600)},
    ]
    await ns.create(objects.vpa("web", "Off", policies=policies))
    await start_webhook(podfit, ns)
    (pod,) = await ns.deploy("web", container(), container("slow", cpu="400m"), replicas=1)
    assert (sizes(pod)[0], sizes(pod, container="slow")[0]) == (300, 800)
    updater = await podfit.start("updater")
    halfway = await all_at(ns, 1, cpu="100m")
    await left_alone(ns, halfway, seconds=1)
    assert sizes(halfway[0], container="slow")[0] == 800

    await updater.kill()
    await backdate(ns, pod, "Ready", 599)
    await podfit.start("updater")
    await unboosted(ns, 1, container="slow", cpu="400m")


async def test_a_pod_that_never_turns_ready_is_unboosted(ns, podfit):
    await ns.create(objects.vpa("web", "Off", startupBoost=boost(3, seconds=600)))
    await start_webhook(podfit, ns)
    updater = await podfit.start("updater", "--boost-ready-timeout=3s")
    await ns.create(objects.deployment("web", replicas=1, behaviour={"ready_seconds": "never"}))
    await counted(updater, "podfit_updater_unboosts_total", reason="NeverReady")
    await unboosted(ns, 1, cpu="100m")


async def test_flapping_readiness_does_not_restart_the_clock(ns, podfit):
    await ns.create(objects.vpa("web", "Off", startupBoost=boost(3, seconds=6)))
    await start_webhook(podfit, ns)
    updater = await podfit.start("updater")
    await ns.create(objects.deployment("web", replicas=1, behaviour={"flap_seconds": 1}))
    await counted(updater, "podfit_updater_unboosts_total", reason="BoostOver")
    await unboosted(ns, 1, cpu="100m")


async def test_shortening_the_duration_ends_a_boost_under_way(ns, podfit):
    await ns.create(objects.vpa("web", "Off", startupBoost=boost(3, seconds=3600)))
    await start_webhook(podfit, ns)
    await podfit.start("updater")
    (born,) = await ns.deploy("web", replicas=1)
    assert sizes(born)[0] == 300
    await ns.patch(kinds.VPA, "web", {"spec": {"startupBoost": boost(3, seconds=2)}})
    assert uids(await unboosted(ns, 1, cpu="100m")) == uids([born])


async def test_deleting_the_vpa_ends_the_boost(ns, podfit):
    await manage(ns, startupBoost=boost(3, seconds=600))
    await start_webhook(podfit, ns)
    updater = await podfit.start("updater")
    before = await ns.deploy("web")
    await counted(updater, "podfit_updater_pods", 2, state="boosted")
    await ns.delete(kinds.VPA, "web")
    assert uids(await unboosted(ns, 2, cpu="100m")) == uids(before)


async def test_a_pod_that_upstream_boosted_is_unboosted_even_if_the_second_write_fails(ns, podfit, proxy):
    await ns.deploy("web", container(cpu="300m"), replicas=1, metadata={"annotations": UPSTREAM_MARK})
    proxy.inject("500", verb="PATCH", path=r"/pods/[^/]+$")
    updater = await podfit.start("updater", WITHOUT_WEBHOOK, kubeconfig=proxy.kubeconfig)
    (pod,) = await all_at(ns, 1, cpu="100m")
    assert pod.is_boosted
    await updater.kill()
    await podfit.start("updater", WITHOUT_WEBHOOK)
    await unboosted(ns, 1, cpu="100m")


@pytest.mark.parametrize("failures_before", [0, 1])
async def test_an_unboost_that_was_cut_short_is_not_taken_for_someone_elses_resize(
    ns, podfit, proxy, failures_before
):
    await manage(ns, mode="Initial", cpu="200m", memory=None, startupBoost=boost(3))
    await start_webhook(podfit, ns)
    await ns.deploy("web", replicas=1)

    async def fail_later_annotations(_):
        proxy.inject("500", verb="PATCH", path=r"/pods/[^/]+$")

    proxy.inject("500", verb="PATCH", path=r"/pods/[^/]+$", times=failures_before)
    proxy.before("PATCH", "/resize$", fail_later_annotations)
    updater = await podfit.start("updater", kubeconfig=proxy.kubeconfig)
    await all_at(ns, 1, cpu="200m")
    await updater.kill()
    await ns.recommend("web", cpu="300m")
    await podfit.start("updater")
    (pod,) = await ns.wait_pods("web", 1, lambda pod: not pod.is_boosted)
    assert (manual_resize(pod), sizes(pod)[0]) == (None, 300)


async def test_a_boosted_pod_that_finds_no_node_is_unboosted_while_pending(ns, podfit):
    node = await ns.node(cpu="2")
    await ns.deploy("filler", container(cpu="1500m"), replicas=1, on=node)
    await ns.create(objects.vpa("web", "Off", startupBoost=boost(10, seconds=600)))
    await start_webhook(podfit, ns)
    updater = await podfit.start("updater", "--boost-unschedulable-timeout=1s")
    (pod,) = await ns.deploy("web", replicas=1, on=node)
    assert sizes(pod)[0] == 100
    await counted(updater, "podfit_updater_unboosts_total", reason="BoostUnschedulable")
    await eventually(lambda: ns.events("InPlaceResizedByVPA", about=pod.metadata.name))


@pytest.mark.parametrize("most", [{"memory": "300Mi"}, {"ephemeral-storage": "1Gi"}], ids=min)
async def test_a_boost_that_a_new_limit_range_blocks_ends_once_that_is_deleted(ns, podfit, most):
    boosted = container(cpu="500m", memory="100Mi/400Mi")
    mark = {
        "vpaCpuStartupBoost/app": '{"requests":{"cpu":"100m","memory":"100Mi"},"limits":{"memory":"400Mi"}}'
    }
    await ns.deploy("web", boosted, replicas=1, metadata={"annotations": mark})
    limits = await ns.create(objects.limit_range(max=most))
    name = limits["metadata"]["name"]
    await podfit.start("updater", WITHOUT_WEBHOOK)

    async def warnings():
        return [
            event["message"] for event in await ns.items(kinds.EVENT) if event["reason"] == "UnboostError"
        ]

    assert f"LimitRange {name}" in (await eventually(warnings))[0]
    assert (await ns.pods())[0].is_boosted
    await ns.client.request("DELETE", kinds.LIMIT_RANGE.path(ns.name, name))
    await unboosted(ns, 1, cpu="100m")
