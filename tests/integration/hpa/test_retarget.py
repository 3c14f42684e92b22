"""`retarget` beside the real HPA controller, which here has no delay before it scales in."""

import asyncio

import pytest
import yaml

from hack.tools import run_tool
from podfit.sandbox import objects
from podfit.sandbox.objects import container
from tests.support import dashboard, hpas
from tests.support.commands import Commands, reader_kubeconfig
from tests.support.hpas import RETARGET, SETTING, hpa, hpa_sees, metric, never_scaled, target_is
from tests.support.namespace import sizes
from tests.support.recommender import FAST, rounds
from tests.support.updater import WITHOUT_WEBHOOK, all_at, condition, counted_exactly, start_both
from tests.support.waiting import eventually, stays
from vpa_core.api.codec import encode
from vpa_core.kube import kinds
from vpa_core.kube.errors import suppress_status
from vpa_core.state.hints import read_loads
from vpa_core.state.retarget import MARK_ANNOTATION, TARGETS_ANNOTATION, Retarget

BUSY = {"usage": "cpu=400m,memory=50Mi", "window_seconds": 1}
CPU_ONLY = [{"containerName": "*", "controlledResources": ["cpu"]}]
WRITES = "podfit_updater_hpa_writes_total"


async def busy_workload(ns, podfit, *scalers, mode="InPlace", **options):
    """Three pods of 1000m at 40%, once their load is measured."""
    await ns.deploy("web", container(cpu="1"), replicas=3, behaviour=BUSY, on=await ns.node(cpu="16"))
    await ns.create(*scalers, objects.vpa("web", mode, annotations=RETARGET, policies=CPU_ONLY, **options))
    recommender = await podfit.start("recommender", FAST, "--learning-period=0s")

    async def is_measured():
        return read_loads(await ns.vpa("web"))

    await eventually(is_measured)
    return recommender


async def set_setting(ns, value):
    await ns.patch(kinds.VPA, "web", {"metadata": {"annotations": {SETTING: value}}})


async def lacks(ns, kind, annotation):
    async def is_gone():
        return annotation not in (await ns.get(kind, "web"))["metadata"].get("annotations", {})

    await eventually(is_gone)


async def test_request_and_target_move_together_and_back(ns, podfit, kubeconfig, capsys):
    others = metric("memory", "1Gi")
    await busy_workload(ns, podfit, hpa(others, metric(target=40)))
    updater = await podfit.start("updater", WITHOUT_WEBHOOK)
    await target_is(ns, others, metric(target=80))
    await all_at(ns, 3, cpu="500m")
    await hpa_sees(ns, None, 80)
    await counted_exactly(updater, WRITES, 1, reason="HPARetargeted")
    await dashboard.assert_on_dashboard(updater, dashboard.HPA_WRITES)
    await eventually(lambda: ns.events("HPARetargeted", "web"))
    assert "moved its target from 40% to 80%" in (await Commands(ns, kubeconfig, capsys)("status")).out

    await set_setting(ns, None)
    await target_is(ns, others, metric(target=40))
    await all_at(ns, 3, cpu="1")
    await hpa_sees(ns, None, 40)
    await lacks(ns, kinds.HPA, TARGETS_ANNOTATION)
    await lacks(ns, kinds.VPA, MARK_ANNOTATION)
    assert await never_scaled(ns)


async def test_restore_gives_the_target_back_too_and_resume_raises_it_again(ns, podfit, kubeconfig, capsys):
    commands = Commands(ns, kubeconfig, capsys)
    await busy_workload(ns, podfit, hpa(metric(target=40), most=3))
    await podfit.start("updater", WITHOUT_WEBHOOK)
    await target_is(ns, metric(target=80))
    assert "has its cpu target 40% again" in (await commands("restore", "web", "--apply")).err
    await all_at(ns, 3, cpu="1")
    await target_is(ns, metric(target=40))
    await commands("resume", "web")
    await target_is(ns, metric(target=80))


async def test_restore_keeps_the_sign_that_an_owner_put_the_target_back(ns, kubeconfig, capsys):
    """Without it, the updater would raise the target a second time."""
    scaler, record = hpa(metric(target=40)), encode([Retarget("web", "cpu", 40, 80, 1000)]).decode()
    scaler["metadata"]["annotations"] = {TARGETS_ANNOTATION: record}
    await ns.create(scaler, objects.vpa("web", annotations={"podfit/paused": "true"}))
    assert (await Commands(ns, kubeconfig, capsys)("restore", "web", "--apply")).status == 0
    assert (await ns.get(kinds.HPA, "web"))["metadata"]["annotations"][TARGETS_ANNOTATION] == record


async def test_mixed_sizes_and_a_restart_between_the_writes_scale_nothing(ns, podfit):
    await busy_workload(ns, podfit, hpa(metric(target=40)), mode="Recreate")
    pods, protection = await ns.pods(), "karpenter.sh/do-not-disrupt"
    await ns.patch(kinds.POD, pods[0].metadata.name, {"metadata": {"annotations": {protection: "true"}}})
    updater = await start_both(podfit)

    async def are_mixed():
        return sorted(sizes(pod)[0] for pod in await ns.pods() if pod.is_ready) == [500, 500, 1000]

    await eventually(are_mixed)
    await updater.kill()
    await target_is(ns, metric(target="400m"))
    await stays(lambda: never_scaled(ns), 2.5)

    await ns.patch(kinds.POD, pods[0].metadata.name, {"metadata": {"annotations": {protection: None}}})
    await podfit.start("updater")
    await target_is(ns, metric(target=80))
    await all_at(ns, 3, cpu="500m")
    await hpa_sees(ns, 80)
    assert await never_scaled(ns)


@pytest.mark.parametrize("is_replaced", [False, True], ids=["edited", "replaced"])
async def test_a_target_that_is_put_back_ends_it(ns, podfit, is_replaced):
    # It may not scale out, so the test does not race it for the pods.
    original = hpa(metric(target=40), most=4, up={"selectPolicy": "Disabled"})
    await busy_workload(ns, podfit, original)
    updater = await podfit.start("updater", WITHOUT_WEBHOOK)
    await target_is(ns, metric(target=80))

    async def has_started():
        return MARK_ANNOTATION in (await ns.vpa("web")).metadata.annotations

    await eventually(has_started)
    if is_replaced:
        await ns.delete(kinds.HPA, "web")
        await ns.create(original)
    else:
        await ns.patch(kinds.HPA, "web", {"spec": original["spec"]})
    await all_at(ns, 3, cpu="1")
    assert "HorizontalPodAutoscaler web" in (await condition(ns, "HPAConflict", "RetargetStopped")).message
    await lacks(ns, kinds.HPA, TARGETS_ANNOTATION)
    await target_is(ns, metric(target=40))
    await counted_exactly(updater, WRITES, 1, reason="HPATargetBridged")


async def test_the_target_is_restored_for_a_vpa_that_went_while_podfit_was_down(ns, podfit):
    await busy_workload(ns, podfit, hpa(metric(target=40)))
    updater = await podfit.start("updater", WITHOUT_WEBHOOK)
    await target_is(ns, metric(target=80))
    await updater.stop()
    await ns.delete(kinds.VPA, "web")
    await podfit.start("updater", WITHOUT_WEBHOOK)
    await target_is(ns, metric(target=40))
    await lacks(ns, kinds.HPA, TARGETS_ANNOTATION)


async def test_without_the_right_nothing_changes_and_the_vpa_says_why(ns, podfit, kubeconfig, tmp_path):
    await busy_workload(ns, podfit, hpa(metric(target=40)))
    limited = await reader_kubeconfig(ns, kubeconfig, tmp_path / "limited", ["*"])
    writable = ["pods", "pods/resize", "configmaps", "events", kinds.VPA.plural, f"{kinds.VPA.plural}/status"]
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["*"], "resources": writable, "verbs": ["create", "patch", "update"]},
    ]
    await ns.patch(kinds.Kind("rbac.authorization.k8s.io/v1", "Role", "roles"), "reader", {"rules": rules})
    await podfit.start("updater", WITHOUT_WEBHOOK, kubeconfig=limited)
    assert "retargetHpas=true" in (await condition(ns, "HPAConflict", "RetargetRefused")).message
    await target_is(ns, metric(target=40))
    await all_at(ns, 3, cpu="1")


async def play_keda(ns):
    """Keeps the HPA as KEDA would, a little late."""
    while True:
        scaled = await ns.get(kinds.SCALED_OBJECT, "web")
        await asyncio.sleep(0.3)
        cpu = scaled["spec"]["triggers"][1]
        value = cpu["metadata"]["value"]
        made = hpa(
            metric(target=int(value) if cpu["metricType"] == "Utilization" else value, container="app")
        )
        owner = {key: scaled[key] for key in ("apiVersion", "kind")} | {"name": "web", "controller": True}
        made["metadata"]["ownerReferences"] = [owner | {"uid": scaled["metadata"]["uid"]}]
        with suppress_status(404):
            if "autoscaling.keda.sh/paused" in scaled["metadata"].get("annotations", {}):
                await ns.delete(kinds.HPA, "web")
            elif await ns.find(kinds.HPA, "web"):
                await ns.patch(kinds.HPA, "web", {"spec": {"metrics": made["spec"]["metrics"]}})
            else:
                await ns.create(made)


async def test_keda_is_changed_through_its_scaled_object_and_a_pause_changes_nothing(ns, podfit, background):
    await hpas.install_keda_crd(ns)
    queue = {"type": "rabbitmq", "metadata": {"queueName": "jobs", "value": "20"}}
    await ns.create(hpas.scaled_object(queue, hpas.trigger(value="40", containerName="app")))
    background(play_keda(ns))
    recommender = await busy_workload(ns, podfit)
    await podfit.start("updater", WITHOUT_WEBHOOK)
    await target_is(ns, metric(target=80, container="app"))
    await all_at(ns, 3, cpu="500m")
    triggers = (await ns.get(kinds.SCALED_OBJECT, "web"))["spec"]["triggers"]
    assert triggers == [queue, hpas.trigger(value="80", containerName="app")]

    await ns.patch(
        kinds.SCALED_OBJECT, "web", {"metadata": {"annotations": {"autoscaling.keda.sh/paused": "true"}}}
    )

    async def is_paused():
        return not await ns.find(kinds.HPA, "web")

    await eventually(is_paused)
    await rounds(recommender, 3)
    assert not read_loads(await ns.vpa("web"))["app", "cpu"].gone_at
    await all_at(ns, 3, cpu="500m")
    await ns.patch(
        kinds.SCALED_OBJECT, "web", {"metadata": {"annotations": {"autoscaling.keda.sh/paused": None}}}
    )
    await hpa_sees(ns, 80)
    assert await never_scaled(ns)


async def test_export_gives_the_same_pair_for_git(ns, podfit, kubeconfig, capsys, tmp_path):
    manifests = [objects.deployment("web", container(cpu="1")), hpa(metric(target=40))]
    await busy_workload(ns, podfit, manifests[1], mode="Off")
    answer = await Commands(ns, kubeconfig, capsys)("export")
    (tmp_path / "sizes").mkdir()
    (tmp_path / "sizes/kustomization.yaml").write_text(answer.out)
    (tmp_path / "apps.yaml").write_text(yaml.safe_dump_all(manifests))
    (tmp_path / "kustomization.yaml").write_text("resources: [apps.yaml]\ncomponents: [sizes]\n")
    deployment, scaler = yaml.safe_load_all(await run_tool("kubectl", "kustomize", tmp_path))
    assert deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "500m"
    assert scaler["spec"]["metrics"] == [metric(target=80)]

    await ns.patch(kinds.HPA, "web", {"spec": scaler["spec"]})
    await ns.patch(
        kinds.DEPLOYMENT, "web", {"spec": {"paused": True, "template": deployment["spec"]["template"]}}
    )
    assert (await Commands(ns, kubeconfig, capsys)("export")).out == answer.out
