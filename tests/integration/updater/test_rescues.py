"""Rescues, earned shrinks and shrink guards, with simulated kubelets and a real Prometheus."""

import pytest

from podfit.sandbox import objects
from podfit.sandbox.processes import ProcessGroup
from tests.support import dashboard
from tests.support.commands import Commands
from tests.support.namespace import sizes
from tests.support.prometheus import Prometheus
from tests.support.signals import quicken
from tests.support.updater import all_at, condition, counted, manage, pod_with, start_both, uids
from tests.support.waiting import eventually
from tests.support.webhook import start_webhook
from updater.controller import guards
from updater.plan.observed import pressure
from vpa_core.kube import kinds

MIB = 2**20


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    quicken(monkeypatch)
    monkeypatch.setattr(pressure, "_SUSTAINED_SECONDS", 2.0)
    monkeypatch.setattr(guards, "INTERVAL_SECONDS", 0.3)


async def event_with(ns, reason, text):
    async def found():
        return [event for event in await ns.events(reason) if text in event["message"]]

    return await eventually(found)


async def test_a_leak_is_followed_to_max_allowed_and_then_reported(ns, podfit, kubeconfig, capsys):
    await ns.use(cpu="10m", memory="100Mi")
    leaking, sibling = await ns.deploy("web", objects.container(cpu="100m", memory="400Mi/600Mi"))
    await manage(
        ns, cpu="100m", memory="400Mi", policies=[{"containerName": "*", "maxAllowed": {"memory": "1Gi"}}]
    )
    updater = await start_both(podfit)
    await ns.use(leaking.metadata.name, cpu="10m", memory="200Mi")
    await ns.behave(leaking.metadata.name, growth="10Mi")

    assert "because it has reached maxAllowed" in (await condition(ns, "MemoryLeak")).message
    await dashboard.assert_on_dashboard(updater, dashboard.LEAKS, *dashboard.RESCUES)
    await ns.behave(leaking.metadata.name, growth=None)
    pods = {pod.metadata.uid: pod for pod in await ns.pods("web")}
    assert sizes(pods[leaking.metadata.uid], "memory") == (824 * MIB, 1024 * MIB)
    assert sizes(pods[sibling.metadata.uid], "memory") == (400 * MIB, 600 * MIB)
    await counted(updater, "podfit_updater_rescues_total", reason="MemoryGrowing", vpa_name="web")
    await event_with(ns, "InPlaceResizedByVPA", "MemoryGrowing: app grows by about")
    assert "(MemoryGrowing)" in (await Commands(ns, kubeconfig, capsys)("explain", "web")).out

    await ns.delete(kinds.POD, leaking.metadata.name)
    new = await pod_with(ns, lambda pod: pod.metadata.uid not in pods)
    assert sizes(new, "memory") == (824 * MIB, 1024 * MIB)


async def test_a_raised_cpu_limit_outlives_the_updater_and_is_given_back(ns, podfit):
    await ns.use(cpu="115m", memory="50Mi")
    before = await ns.deploy("web", objects.container(cpu="50m/100m", memory="100Mi"), replicas=1)
    await manage(ns, cpu="50m", memory="100Mi")
    first = await start_both(podfit, "--rescue-period=4s")
    await ns.wait_pods("web", 1, lambda pod: sizes(pod)[1] >= 150)
    await first.kill()

    second = await podfit.start("updater", "--rescue-period=4s")
    await counted(second, "podfit_updater_pods", state="settled")
    assert sizes((await ns.pods("web"))[0])[1] >= 150
    await ns.use(cpu="20m", memory="50Mi")
    assert uids(await ns.wait_pods("web", 1, lambda pod: sizes(pod) == (50, 100))) == uids(before)
    await dashboard.assert_on_dashboard(second, dashboard.ENDED_RESCUES)


async def test_a_guaranteed_pod_steps_down_until_it_is_throttled(ns, podfit, monkeypatch):
    monkeypatch.setattr("updater.plan.strategies.earned_shrink._LOOK_AGAIN_SECONDS", 0.5)
    await ns.use(cpu="50m", memory="50Mi")
    (pod,) = await ns.deploy("web", objects.container(cpu="800m/800m", memory="100Mi/100Mi"), replicas=1)
    await manage(ns, cpu="650m", memory="100Mi")
    updater = await start_both(podfit, "--cpu-shrink-interval=3s")
    await all_at(ns, 1, cpu="650m")
    await counted(updater, "podfit_updater_earned_shrinks_total", vpa_name="web")

    await ns.behave(pod.metadata.name, throttling="0.1")
    assert "app cpu 800m" in (await condition(ns, "SizeHeld", "ShrinkUndone")).message
    await all_at(ns, 1, cpu="800m")
    await event_with(ns, "InPlaceResizedByVPA", "a shrink was followed by CPU throttling")
    await dashboard.assert_on_dashboard(updater, dashboard.EARNED_SHRINKS, dashboard.UNDONE_SHRINKS)


async def test_a_container_that_restarts_is_boosted_again_until_it_is_ready(ns, podfit):
    await ns.create(objects.vpa("web", "Off", startupBoost=objects.boost(3)))
    await start_webhook(podfit, ns)
    (pod,) = await ns.deploy("web", objects.container(cpu="100m/200m", memory="100Mi/100Mi"), replicas=1)
    updater = await podfit.start("updater")
    await ns.wait_pods("web", 1, lambda pod: not pod.is_boosted and sizes(pod) == (100, 200))

    await ns.behave(pod.metadata.name, ready_seconds="never", growth="60Mi")
    await ns.use(cpu="10m", memory="50Mi")
    await pod_with(ns, lambda pod: sizes(pod) == (300, 600))
    await ns.behave(pod.metadata.name, ready_seconds=None, growth=None)
    await ns.wait_pods("web", 1, lambda pod: not pod.is_boosted and sizes(pod) == (100, 200))
    await dashboard.assert_on_dashboard(updater, dashboard.REBOOSTS)


async def test_a_shrink_guard_holds_allows_and_undoes_a_shrink(ns, podfit):
    async def guard(expression):
        await ns.patch(kinds.VPA, "web", {"metadata": {"annotations": {"podfit/shrink-guard": expression}}})

    async def held(because):
        async def is_shown():
            return because in (await condition(ns, "UpdateHeld", "ShrinkGuard")).message

        await eventually(is_shown)
        await all_at(ns, 2, cpu="500m")

    with ProcessGroup() as processes:
        prometheus = await Prometheus.start(processes, {})
        await ns.deploy("web", objects.container(cpu="500m", memory="100Mi"))
        await manage(ns, cpu="100m", memory="100Mi", annotations={"podfit/shrink-guard": "up{"})
        await start_both(podfit, f"--prometheus-address={prometheus.url}")
        await held("cannot be evaluated")
        for expression, because in (
            ("misspelt < bool 1", "gives no value"),
            ("vector(0.2) < 1", "with `bool`"),
        ):
            await guard(expression)
            await held(because)

        await guard("vector(0.2) < bool 1")
        await all_at(ns, 2, cpu="100m")
        await guard("vector(2) < bool 1")
        await all_at(ns, 2, cpu="500m")
        await event_with(ns, "InPlaceResizedByVPA", "bad health, as the shrink guard reports")
