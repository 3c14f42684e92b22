"""podfit's default beside the real HPA controller."""

import asyncio

from podfit.sandbox import objects
from podfit.sandbox.objects import boost, container
from tests.support import dashboard
from tests.support.commands import Commands
from tests.support.hpas import SETTING, hpa, hpa_sees, metric, never_scaled
from tests.support.namespace import runs_with, sizes
from tests.support.recommender import FAST, rounds
from tests.support.updater import all_at, condition, counted, uids
from tests.support.waiting import eventually
from tests.support.webhook import start_webhook
from vpa_core.kube import kinds

LEARNED = "--learning-period=0s"
MIB = 2**20


def using(cpu, memory="300Mi"):
    return {"usage": f"cpu={cpu},memory={memory}", "window_seconds": 1}


async def test_requests_change_only_where_the_hpa_can_do_no_more(ns, podfit, kubeconfig, capsys):
    node = await ns.node(cpu="16", memory="32Gi")
    workloads = {
        "idle": ("400m", "50m", 2, 10),
        "full": ("50m", "100m", 3, 3),
        "scaling": ("400m", "200m", 3, 10),
        "learning": ("400m", "50m", 2, 10),
    }

    async def deploy(name, request, usage, replicas, most):
        pods = await ns.deploy(
            name, container(cpu=request), replicas=replicas, behaviour=using(usage), on=node
        )
        settings = {"podfit/learning-period": "1d"} if name == "learning" else {}
        await ns.create(hpa(name=name, most=most), objects.vpa(name, annotations=settings))
        return pods

    before = await asyncio.gather(*(deploy(name, *workload) for name, workload in workloads.items()))
    everything = await podfit.start("run", FAST, LEARNED)

    await ns.wait_pods("idle", 2, lambda pod: 100 <= sizes(pod)[0] <= 200)
    await hpa_sees(ns, range(25, 51), name="idle")
    await all_at(ns, 3, "full", cpu="200m")
    await hpa_sees(ns, 50, name="full")
    await rounds(everything)
    for name, pods in zip(workloads, before, strict=True):
        after = await ns.wait_pods(name, len(pods), lambda pod: sizes(pod, "memory")[0] > 300 * MIB)
        assert uids(after) == uids(pods)
        assert await never_scaled(ns, name)
        assert name in ("idle", "full") or {sizes(pod)[0] for pod in after} == {400}
    await counted(everything, "podfit_updater_hpa_resizes_total", 3, reason="HPAAtMaxReplicas")
    await dashboard.assert_on_dashboard(everything, dashboard.HPA_RESIZES)
    await eventually(lambda: ns.events("HPAAtMinReplicas", "idle"))

    commands = Commands(ns, kubeconfig, capsys)
    status = (await commands("status")).out
    assert "HPAAtMinReplicas: HorizontalPodAutoscaler idle scales on cpu utilization" in status
    assert "LeftToHPA: HorizontalPodAutoscaler scaling scales on cpu" in status
    assert "LeftToHPA: HorizontalPodAutoscaler learning scales on cpu" in status
    assert "held above its target at maxReplicas (3)" in (await commands("explain", "full")).out
    checks = [item for item in (await commands.data("doctor"))["items"] if item["check"] == "hpas"]
    assert [item["status"] for item in checks] == ["ok"] * 4
    assert "HorizontalPodAutoscaler full scales on cpu utilization; podfit changes" in checks[0]["message"]


async def test_sidecars_and_several_metrics_and_a_restart(ns, podfit):
    node = await ns.node(cpu="16", memory="32Gi")
    mesh = container("mesh", cpu="100m", memory="1Gi", restartPolicy="Always")
    behaviour = using("40m", "200Mi")
    app = container(cpu="1", memory="2Gi")
    await ns.use(container="mesh", cpu="80m", memory="20Mi")
    await ns.deploy("web", app, initContainers=[mesh], behaviour=behaviour, on=node)
    await ns.create(hpa(metric("cpu", 50), metric("memory", 50, container="app")), objects.vpa("web"))
    everything = await podfit.start("run", FAST, LEARNED)

    (pod, _) = await ns.wait_pods(
        "web", 2, lambda pod: sizes(pod)[0] < 300 and sizes(pod, "memory")[0] < 2**30
    )
    assert 92 <= sizes(pod, container="mesh")[0] <= 100
    assert sizes(pod, "memory", "mesh")[0] == 125 * MIB
    await hpa_sees(ns, range(35, 50), range(35, 50))

    # The peak outlives the recommender, although there is no more of that load.
    await everything.stop()
    await ns.use(container="mesh", cpu="1m", memory="20Mi")
    await rounds(await podfit.start("run", FAST, LEARNED), 4)
    await hpa_sees(ns, range(10, 20), range(35, 50))
    assert await never_scaled(ns)


async def test_a_boost_ends_at_readiness_before_the_hpa_can_count_it(ns, podfit):
    node = await ns.node(cpu="16")
    await ns.create(objects.vpa("web", startupBoost=boost(10, seconds=600)), hpa(fewest=1))
    await start_webhook(podfit, ns)
    behaviour = using("100m") | {"ready_seconds": "never"}
    await ns.create(
        objects.deployment("web", container(cpu="200m"), replicas=3, behaviour=behaviour, on=node)
    )
    pods = await ns.wait_pods("web", 3, lambda pod: runs_with(pod, cpu="2"))
    await podfit.start("updater")
    for pod in pods:
        await ns.behave(pod.metadata.name, ready_seconds=0, window_seconds=3600)
    await ns.wait_pods("web", 3, lambda pod: pod.is_ready and runs_with(pod, cpu="200m"))
    for pod in pods:
        await ns.behave(pod.metadata.name, window_seconds=1)
    await hpa_sees(ns, 50)
    assert await never_scaled(ns)


async def test_growth_that_the_node_has_no_room_for_never_reaches_the_spec(ns, podfit):
    node = await ns.node(cpu="450m")
    await ns.deploy("web", container(cpu="100m"), replicas=3, behaviour=using("200m"), on=node)
    await ns.create(
        hpa(most=3),
        objects.vpa("web", "InPlace", policies=[{"containerName": "*", "controlledResources": ["cpu"]}]),
    )
    await podfit.start("run", FAST)

    await condition(ns, "UpdateHeld", "NoRoomBesideHPA")
    await hpa_sees(ns, range(130, 140))
    assert sum(sizes(pod)[0] for pod in await ns.pods()) == 450
    assert await never_scaled(ns)


async def test_report_follows_the_recommendation_and_yield_does_not(ns, podfit):
    await ns.deploy("web")
    await ns.create(hpa(most=2), objects.vpa("web", annotations={SETTING: "report"}))
    updater = await podfit.start("updater", "--use-admission-controller-status=false")
    await ns.recommend("web", cpu="200m", memory="200Mi")
    await all_at(ns, 2, cpu="200m", memory="200Mi")
    assert "HorizontalPodAutoscaler web" in (await condition(ns, "HPAConflict")).message
    await counted(updater, "podfit_updater_hpa_conflicts")
    await eventually(lambda: ns.events("HPAConflict"))

    await ns.patch(kinds.VPA, "web", {"metadata": {"annotations": {SETTING: "yield"}}})
    await ns.recommend("web", cpu="300m", memory="300Mi")
    await all_at(ns, 2, cpu="200m", memory="300Mi")
    assert await updater.metric("podfit_updater_hpa_conflicts") == 0
