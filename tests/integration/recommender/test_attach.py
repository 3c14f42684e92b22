"""Attach by label."""

from urllib.parse import unquote

from podfit.sandbox import objects
from tests.support.waiting import eventually, stays
from tests.support.webhook import owned, start_webhook
from vpa_core.kube import kinds

ATTACH = "--attach-by-label"


def idle(name, kind="Deployment", mode=None):
    workload = objects.workload(kind, name, replicas=0)
    workload["metadata"]["labels"] = {"podfit/mode": mode} if mode else {}
    return workload


async def label(ns, kind, name, mode):
    await ns.patch(kind, name, {"metadata": {"labels": {"podfit/mode": mode}}})


async def modes(ns):
    return {
        vpa["metadata"]["name"]: vpa["spec"]["updatePolicy"]["updateMode"]
        for vpa in await ns.items(kinds.VPA)
    }


async def become(ns, wanted):
    async def as_wanted():
        assert await modes(ns) == wanted
        return True

    await eventually(as_wanted)
    return as_wanted


async def test_vpas_follow_labels_and_workloads(ns, podfit):
    await ns.create(
        idle("web"), idle("db", "StatefulSet", "off"), idle("not-me", mode="none"), idle("once", "Job")
    )
    await start_webhook(podfit, ns, "--migrate-to-in-place")
    await podfit.start("recommender", ATTACH)
    await become(ns, {"podfit-statefulset-db": "Off"})

    await label(ns, kinds.NAMESPACE, ns.name, "Recreate")
    await ns.create(idle("nightly", "CronJob"))
    inherited = dict.fromkeys(["podfit-deployment-web", "podfit-cronjob-nightly"], "Recreate")
    await become(ns, {"podfit-statefulset-db": "Off", **inherited})

    uid = (await ns.vpa("podfit-deployment-web")).metadata.uid
    await ns.patch(kinds.VPA, "podfit-deployment-web", {"spec": {"updatePolicy": {"minReplicas": 5}}})
    await label(ns, kinds.DEPLOYMENT, "web", "InPlace")
    await label(ns, kinds.NAMESPACE, ns.name, None)
    await ns.delete(kinds.STATEFUL_SET, "db")
    await become(ns, {"podfit-deployment-web": "InPlace"})
    kept = await ns.vpa("podfit-deployment-web")
    assert (kept.metadata.uid, kept.spec.update_policy.min_replicas) == (uid, 5)


async def test_a_rollouts_template_gets_no_vpa_until_it_has_pods_of_its_own(ns, podfit, rollouts):
    rollout = await ns.create(rollouts("web", replicas=1))
    replica_set = objects.workload("ReplicaSet", "web", replicas=1)
    replica_set["metadata"]["labels"] = {"app": "web"}
    await ns.create(owned(replica_set, rollout), idle("web", mode="Off"), idle("witness", mode="Off"))
    await podfit.start("recommender", ATTACH)
    await stays(await become(ns, {"podfit-deployment-witness": "Off"}), 0.5)

    await ns.patch(kinds.DEPLOYMENT, "web", {"spec": {"replicas": 1}})
    await become(ns, dict.fromkeys(["podfit-deployment-witness", "podfit-deployment-web"], "Off"))


async def test_a_users_vpa_is_never_touched_or_doubled(ns, podfit):
    await label(ns, kinds.NAMESPACE, ns.name, "Initial")
    await ns.create(objects.vpa("early", "Off"), idle("early"), idle("late"), idle("adopted"))
    await podfit.start("recommender", ATTACH)
    adopted = "podfit-deployment-adopted"
    await become(ns, {"early": "Off", "podfit-deployment-late": "Initial", adopted: "Initial"})

    copy = objects.vpa("late", "Off")
    copy["metadata"]["labels"] = dict((await ns.vpa("podfit-deployment-late")).metadata.labels)
    await ns.create(copy)
    await ns.patch(kinds.VPA, adopted, {"metadata": {"labels": {"podfit/attached": None}}})
    await become(ns, {"early": "Off", "late": "Off", adopted: "Initial"})

    await label(ns, kinds.NAMESPACE, ns.name, "InPlace")
    await ns.delete(kinds.VPA, "early")
    await become(ns, {"podfit-deployment-early": "InPlace", "late": "Off", adopted: "Initial"})
    assert (await ns.vpa("late")).metadata.generation == 1


async def test_an_unreadable_vpa_of_a_users_counts_too(ns, podfit):
    huge = {"containerName": "app", "maxAllowed": {"cpu": "1" * 80}}
    await ns.create(objects.vpa("mine", "Off", target="web", policies=[huge]), idle("web", mode="Recreate"))
    await podfit.start("recommender", ATTACH)
    (event,) = await eventually(lambda: ns.events("VPANotAttached"))
    assert "VPA mine" in event["message"]
    assert await modes(ns) == {"mine": "Off"}


async def test_a_typo_loses_nothing_and_a_restart_catches_up(ns, podfit):
    await ns.create(idle("typo", mode="Off"), idle("unlabelled", mode="Off"))
    recommender = await podfit.start("recommender", ATTACH)
    await become(ns, {"podfit-deployment-typo": "Off", "podfit-deployment-unlabelled": "Off"})
    await recommender.stop()

    await label(ns, kinds.DEPLOYMENT, "typo", "InPlaec")
    await label(ns, kinds.DEPLOYMENT, "unlabelled", None)
    await podfit.start("recommender", ATTACH)
    (event,) = await eventually(lambda: ns.events("InvalidModeLabel"))
    assert "InPlaec" in event["message"]
    await become(ns, {"podfit-deployment-typo": "Off"})


async def test_nothing_happens_when_off_or_in_a_dry_run(ns, proxy, podfit):
    await ns.create(idle("web", mode="Off"))
    await podfit.start("recommender", kubeconfig=proxy.kubeconfig)
    await podfit.start("recommender", ATTACH, "--dry-run")
    await eventually(lambda: "Would follow a mode label" in podfit.log)
    await stays(await become(ns, {}), 1)
    assert not [path for _, path in proxy.requests if "podfit/mode" in unquote(path)]


async def test_a_vpa_carries_its_workloads_labels_beside_its_own(ns, podfit):
    async def relabel(kind, name, **labels):
        await ns.patch(kind, name, {"metadata": {"labels": labels}})

    async def carries(**wanted):
        vpa = await ns.find(kinds.VPA, "podfit-deployment-web")
        labels = vpa["metadata"]["labels"] if vpa else {}
        return {key: value for key, value in labels.items() if "/" not in key} == wanted

    await ns.create(idle("web"))
    await relabel(kinds.DEPLOYMENT, "web", team="red", tier="front")
    await label(ns, kinds.NAMESPACE, ns.name, "Off")
    await podfit.start("recommender", ATTACH)
    await eventually(lambda: carries(team="red", tier="front"))
    await relabel(kinds.VPA, "podfit-deployment-web", mine="kept")
    await relabel(kinds.DEPLOYMENT, "web", team="blue", tier=None)
    await eventually(lambda: carries(team="blue", mine="kept"))
