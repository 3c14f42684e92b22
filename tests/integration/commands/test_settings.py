"""The components and the commands resolve the same settings."""

from podfit.sandbox import objects
from tests.integration.commands.test_reasons import exported_resources
from tests.support.levels import annotate, set_for_cluster
from tests.support.namespace import sizes
from tests.support.recommender import FAST, upstream_checkpoint
from tests.support.updater import all_at, start_both
from tests.support.waiting import eventually
from tests.support.webhook import admitted
from vpa_core.kube import kinds


async def test_every_level_reaches_every_component_and_none_is_written_back(ns, podfit, commands):
    await set_for_cluster(ns, min_cpu="2", max_cpu="2", min_memory="3Gi", max_memory="3Gi")
    await annotate(ns, kinds.NAMESPACE, ns.name, max_cpu="300m", max_memory="plenty")
    await ns.deploy("web")
    written = await ns.create(upstream_checkpoint("web"), objects.vpa("web", "InPlace"))
    await start_both(podfit)
    await podfit.start("recommender", FAST)
    await all_at(ns, 2, cpu="300m", memory="3Gi")

    await annotate(ns, kinds.DEPLOYMENT, "web", min_cpu="400m", startup_boost="2x")
    await all_at(ns, 2, cpu="400m")
    (owner,) = await ns.items(kinds.REPLICA_SET)
    owner |= {"apiVersion": "apps/v1", "kind": "ReplicaSet"}

    async def everyone_agrees():
        assert (await ns.vpa("web")).recommendation_for("app").target["cpu"] == 400
        return sizes(await admitted(ns, owner))[0] == 800

    await eventually(everyone_agrees)
    stored = await ns.get(kinds.VPA, "web")
    assert stored["spec"] == written["spec"]
    assert "podfit/max-cpu" not in stored["metadata"].get("annotations", {})

    explanation = await commands.data("explain", "web")
    assert {one["key"].removeprefix("podfit/"): one["source"] for one in explanation["settings"]} == {
        "max-cpu": f"Namespace {ns.name}",
        "max-memory": f"ConfigMap {ns.name}/podfit-cluster-settings",
        "min-cpu": f"Deployment {ns.name}/web",
        "min-memory": f"ConfigMap {ns.name}/podfit-cluster-settings",
        "startup-boost": f"Deployment {ns.name}/web",
    }
    (event,) = await ns.events("InvalidSetting")
    assert event["message"].startswith(f"Ignoring podfit/max-memory on Namespace {ns.name}: 'plenty'")
    assert event["message"] in explanation["notes"]
    assert event["message"] in (await commands("doctor")).out

    await annotate(ns, kinds.NAMESPACE, ns.name, controlled_resources="cpu")
    assert exported_resources(await commands("export")) == {"requests": {"cpu": "400m"}}
