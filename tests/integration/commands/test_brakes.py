"""`podfit pause`, `resume`, `restore` and `pre-uninstall`."""

import json

import pytest

from podfit.sandbox import objects
from podfit.sandbox.objects import container
from tests.support.commands import reader_kubeconfig
from tests.support.levels import annotate, set_for_cluster
from tests.support.namespace import sizes
from tests.support.updater import all_at, condition, counted, left_alone, manage, start_both, uids
from tests.support.waiting import eventually
from tests.support.webhook import admitted, start_webhook
from vpa_core.api.meta import api_time
from vpa_core.kube import kinds
from vpa_core.runtime.names import CLUSTER_SETTINGS


def results(data):
    return {item["name"].partition("-")[0]: (item["result"], item["message"]) for item in data["items"]}


async def sized_at_creation(ns, name, *containers, target, **options):
    """Needs the webhook."""
    await manage(ns, name, "Initial", **target)
    deployment = await ns.create(objects.deployment(name, *containers, replicas=0, **options))

    async def is_sized():
        return "vpaUpdates" in (await admitted(ns, deployment, *containers)).metadata.annotations

    await eventually(is_sized)
    await ns.patch(kinds.DEPLOYMENT, name, {"spec": {"replicas": 2}})


async def test_a_pause_holds_running_and_new_pods_until_every_level_is_resumed(ns, podfit, commands):
    before = await ns.deploy("web")
    updater = await start_both(podfit)
    await manage(ns, cpu="100m", memory=None)
    await eventually(lambda: ns.find(kinds.CONFIG_MAP, "podfit-updater-settings"))
    assert (await commands("pause", "--reason=incident 7")).out.split()[:2] == ["paused", "namespace"]
    assert (await condition(ns, "Paused")).message == "The namespace is paused: incident 7"
    assert "already paused: incident 7" in (await commands("pause", "--for=1s")).out
    await commands("pause", "deploy/web", "--for=1h")
    await ns.recommend("web", cpu="300m")
    await counted(updater, "podfit_updater_paused_vpas", level="namespace", timed="false")
    await left_alone(ns, before, seconds=1)
    await ns.patch(kinds.DEPLOYMENT, "web", {"spec": {"replicas": 3}})
    await all_at(ns, 3, cpu="100m")
    assert "web: the namespace is paused: incident 7" in (await commands("status")).out

    resumed = await commands("resume")
    assert f"Still paused: {ns.name}/web, because the VPA is paused until" in resumed.err
    await counted(updater, "podfit_updater_paused_vpas", level="vpa", timed="true")
    assert (await commands("resume", "--all")).err == ""
    assert uids(before) < uids(await all_at(ns, 3, cpu="300m"))


async def test_a_pause_of_the_cluster_ends_by_itself(ns, podfit, commands):
    await ns.deploy("web")
    await set_for_cluster(ns)
    paused = await commands.data("pause", "-A", f"--podfit-namespace={ns.name}", "--for=3s")
    assert [(item["level"], item["name"]) for item in paused["items"]] == [("cluster", CLUSTER_SETTINGS)]
    ends = (await ns.get(kinds.CONFIG_MAP, CLUSTER_SETTINGS))["metadata"]["annotations"]["podfit/paused"]
    await manage(ns, cpu="300m")
    await start_both(podfit)
    for pod in await all_at(ns, 2, cpu="300m"):
        resized_at = json.loads(pod.metadata.annotations["podfit/last-resize"])["at"]
        assert f"{api_time(resized_at):%Y-%m-%dT%H:%M:%SZ}" >= ends


async def test_restore_needs_no_podfit_and_evicts_only_when_asked(ns, podfit, commands):
    webhook = await start_webhook(podfit, ns)
    small = {"cpu": "50m", "memory": "60Mi"}
    await sized_at_creation(ns, "web", container(cpu="1/2", memory="1Gi"), target=small)
    await sized_at_creation(ns, "bare", container(cpu=None, memory="1Gi"), target=small)
    web, bare = await all_at(ns, 2, **small), await all_at(ns, 2, "bare", **small)
    await webhook.kill()
    await ns.delete(kinds.VPA, "bare")

    preview = results(await commands.data("restore"))
    assert preview["web"] == ("planned", "app cpu request 50m -> 1, app memory request 60Mi -> 1Gi")
    assert preview["bare"][0] == "blocked"
    assert "podfit/paused" not in (await ns.vpa("web")).metadata.annotations
    await left_alone(ns, web, seconds=0)

    answer = await commands("restore", "--apply")
    assert (answer.status, answer.out.count("a resize cannot remove one")) == (1, 2)
    assert (await ns.vpa("web")).metadata.annotations["podfit/paused"] == "true"
    assert uids(await all_at(ns, 2, cpu="1", memory="1Gi")) == uids(web)
    assert uids(await all_at(ns, 2, "bare", cpu="50m", memory="1Gi")) == uids(bare)

    budget = await ns.create(objects.pdb("bare", maxUnavailable=0))
    assert (
        "not evicted: Cannot evict"
        in results(await commands.data("restore", "--apply", "--evict"))["bare"][1]
    )
    await ns.delete(kinds.PDB, budget["metadata"]["name"])
    assert (await commands("restore", "--apply", "--evict")).status == 0
    await ns.wait_pods("bare", 2, lambda pod: sizes(pod) == (None, None))
    assert uids(await ns.pods("web")) == uids(web)
    assert "No pod to restore" in (await commands("restore")).err
    assert (await commands("restore", "-l", "team=typo", "--apply")).status == 1


async def test_restore_beside_a_running_updater_names_what_quota_and_node_refuse(ns, podfit, commands):
    await ns.deploy("web", container(cpu="1"))
    await ns.deploy("other", container(cpu="1"), replicas=1)
    await start_both(podfit)
    await manage(ns, cpu="100m", memory=None)
    await manage(ns, "other", cpu="100m", memory=None)
    await all_at(ns, 2, cpu="100m")
    other = await all_at(ns, 1, "other", cpu="100m")
    await ns.quota({"requests.cpu": "500m"})
    result, message = results(await commands.data("restore", "web"))["web"]
    assert (result, "exceeded quota" in message) == ("blocked", True)
    await ns.delete(kinds.RESOURCE_QUOTA, "quota")

    await ns.behave(resize="deferred")
    assert results(await commands.data("restore", "web", "--apply", "--timeout=1s"))["web"][0] == "pending"
    await ns.behave(resize="real")
    assert (await commands("restore", "web", "--apply")).status == 0
    await all_at(ns, 2, cpu="1")
    await left_alone(ns, other, "other", seconds=0)
    # The updater does not take the restored size for a person's, which would be a floor.
    await commands("resume", "web")
    await all_at(ns, 2, cpu="100m")


async def test_a_user_who_may_not_pause_is_told_and_nothing_is_restored(ns, commands, kubeconfig, tmp_path):
    await manage(ns)
    commands.kubeconfig = await reader_kubeconfig(ns, kubeconfig, tmp_path / "reader", ["*"])
    answer = await commands("pause")
    assert (answer.status, "--all acts on each VPA" in answer.out) == (1, True)
    answer = await commands("restore", "--apply")
    assert (answer.status, "so no pod was restored" in answer.err) == (1, True)


@pytest.mark.parametrize("flag", ["--for=2", "--for=-1h", "--for=9y", "--reason=a\nb"])
async def test_bad_flags_pause_nothing(ns, commands, flag):
    assert (await commands("pause", flag)).status == 2
    assert "annotations" not in (await ns.get(kinds.NAMESPACE, ns.name))["metadata"]


@pytest.mark.parametrize(
    ("for_cluster", "for_namespace", "lasting"),
    [({}, {}, "200m"), ({"paused": "true"}, {}, "100m"), ({}, {"max_cpu": "150m"}, "150m")],
)
async def test_pre_uninstall_stops_podfit_and_leaves_no_pod_boosted_or_stranded(
    ns, podfit, commands, for_cluster, for_namespace, lasting
):
    assert "no Deployment in" in (await commands("pre-uninstall")).err
    labels = {"app.kubernetes.io/name": "podfit", "app": "podfit"}
    flags = ["run", f"--vpa-object-namespace={ns.name}", f"--webhook-config-name={ns.name}"]
    own = objects.deployment("podfit", container(args=flags), metadata={"labels": labels})
    await ns.create(own | {"metadata": {"name": "podfit", "labels": labels}})
    await start_webhook(podfit, ns)
    await sized_at_creation(ns, "giant", target={"cpu": "9000", "memory": None})
    await manage(ns, cpu="200m", memory=None, startupBoost=objects.boost(3, seconds=3600))
    deployment = await ns.create(objects.deployment("web", replicas=0))

    async def is_boosted():
        return sizes(await admitted(ns, deployment))[0] == 600

    await eventually(is_boosted)
    await ns.patch(kinds.DEPLOYMENT, "web", {"spec": {"replicas": 2}})
    boosted = await all_at(ns, 2, cpu="600m")
    await ns.wait_pods("giant", 2, lambda pod: pod.condition("PodScheduled"))
    await set_for_cluster(ns, **for_cluster)
    await annotate(ns, kinds.NAMESPACE, ns.name, **for_namespace)

    assert (await commands("pre-uninstall")).status == 0
    assert not await ns.items(kinds.POD, "app=podfit")
    assert not await ns.find(kinds.WEBHOOK_CONFIGURATION, ns.name)
    after = await all_at(ns, 2, cpu=lasting)
    assert (uids(after), any(pod.is_boosted for pod in after)) == (uids(boosted), False)
    await all_at(ns, 2, "giant", cpu="100m")
