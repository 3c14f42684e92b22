"""`podfit export`, with its output built by kustomize and accepted by the API server."""

import yaml

from hack.tools import run_tool
from podfit.sandbox import objects
from tests.support.hints import ADAPTIVE, hinted
from tests.support.updater import manage
from tests.support.webhook import dry_run
from vpa_core.kube import kinds


async def built(commands, directory, manifests):
    answer = await commands("export")
    assert answer.status == 0, answer
    (directory / "sizes").mkdir()
    (directory / "sizes/kustomization.yaml").write_text(answer.out)
    (directory / "apps.yaml").write_text(yaml.safe_dump_all(manifests))
    (directory / "kustomization.yaml").write_text("resources: [apps.yaml]\ncomponents: [sizes]\n")
    output = await run_tool("kubectl", "kustomize", directory)
    return {manifest["metadata"]["name"]: manifest for manifest in yaml.safe_load_all(output)}, answer.err


async def test_kustomize_applies_the_targets(ns, commands, tmp_path):
    sidecar = objects.container("mesh", restartPolicy="Always")
    containers = objects.container(cpu="100m/200m", memory="/64Mi"), objects.container("fixed")
    manifests = [
        objects.deployment("web", *containers, initContainers=[sidecar], replicas=0),
        objects.workload("CronJob", "a.b", objects.container(cpu="100m/300m"), replicas=0),
        objects.workload("CronJob", "a-b", replicas=0),
    ]
    await ns.create(
        *manifests, objects.vpa("web", "Off", policies=[{"containerName": "fixed", "mode": "Off"}])
    )
    await ns.recommend(
        "web",
        objects.recommendation(cpu="500m", memory="200000000"),
        *(objects.recommendation(name, cpu="20m") for name in ("mesh", "fixed", "injected")),
    )
    only_requests = {"containerName": "*", "controlledValues": "RequestsOnly"}
    await manage(ns, "a.b", "Off", cpu="1", kind="CronJob", policies=[only_requests])
    await manage(ns, "ghost", "Off")

    result, remarks = await built(commands, tmp_path, manifests)
    web = result["web"]["spec"]["template"]["spec"]
    assert {c["name"]: c["resources"] for c in web["containers"] + web["initContainers"]} == {
        "app": objects.resources("500m/1", "191Mi/191Mi"),
        "fixed": objects.resources("100m", "100Mi"),
        "mesh": objects.resources("20m", "100Mi"),
    }
    job = result["a.b"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    assert job["containers"][0]["resources"] == objects.resources("300m/300m", "200Mi")
    assert result["a-b"] == manifests[2]
    assert "Deployment/ghost does not exist" in remarks


async def test_the_patched_pod_passes_a_limit_range(ns, commands, tmp_path):
    manifest = objects.deployment("web", objects.container(cpu="100m", memory=None), replicas=0)
    await ns.create(objects.limit_range(default={"cpu": "200m"}, max={"cpu": "1"}), manifest)
    await manage(ns, mode="Off", cpu="800m", memory=None)
    result, _ = await built(commands, tmp_path, [manifest])
    (container,) = result["web"]["spec"]["template"]["spec"]["containers"]
    assert container["resources"] == objects.resources("500m/1")
    await dry_run(ns, objects.pod("new", container))


async def test_an_adaptive_target_is_exported_at_its_upper_bound(ns, commands, tmp_path):
    manifest = objects.deployment("web", replicas=0)
    await ns.create(manifest, objects.vpa("web"))
    entry = objects.recommendation(cpu="50m", memory="200Mi") | {
        "upperBound": {"cpu": "900m", "memory": "1Gi"}
    }
    await ns.recommend("web", entry)
    conditions = hinted(await ns.vpa("web"), ADAPTIVE, ["cpu"]).status.conditions
    await ns.patch(kinds.VPA, "web", {"status": {"conditions": conditions}}, "status")
    result, _ = await built(commands, tmp_path, [manifest])
    (container,) = result["web"]["spec"]["template"]["spec"]["containers"]
    assert container["resources"] == objects.resources("900m", "200Mi")


async def test_of_two_advisory_vpas_the_one_with_targets_is_exported(ns, commands):
    await ns.create(objects.deployment("web", replicas=0), objects.vpa("new", "Off", target="web"))
    await manage(ns, mode="Off", cpu="700m")
    assert "cpu: 700m" in (await commands("export")).out


async def test_nothing_to_export_is_an_error(commands):
    answer = await commands("export")
    assert (answer.status, answer.out) == (1, "")
