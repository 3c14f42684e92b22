"""Workloads that a custom kind owns."""

from podfit.sandbox.objects import deployment, vpa, workload
from tests.support.recommender import FAST, condition, recommended, rounds
from tests.support.webhook import owned
from vpa_core.kube import kinds


async def test_preview_pods_count_and_history_survives_promotion(ns, podfit, rollouts):
    rollout = await ns.create(rollouts("web", replicas=1, active="app=blue"))
    target = {"apiVersion": rollout["apiVersion"], "kind": "Rollout", "name": "web"}

    def replica_set(name, usage):
        return owned(workload("ReplicaSet", name, replicas=1, behaviour={"usage": usage}), rollout)

    await ns.create(vpa("web", targetRef=target), replica_set("blue", "cpu=100m,memory=512Mi"))
    recommender = await podfit.start("recommender", FAST)
    await recommended(ns, "web")
    await ns.create(replica_set("green", "cpu=500m,memory=10Mi"))
    await recommended(ns, "web", lambda entry: entry.target["cpu"] == 587)

    await ns.delete(kinds.REPLICA_SET, "blue")
    await ns.wait_pods("blue", 0)
    await rounds(recommender)
    assert (await recommended(ns, "web")).target["memory"] == 628694953


async def test_a_deployment_under_an_operator_is_served_though_the_scale_is_broken(
    ns, podfit, proxy, rollouts
):
    operator = await ns.create(rollouts("operator", replicas=1))
    await ns.create(vpa("web"), owned(deployment("web", behaviour={"usage": "cpu=500m"}), operator))
    proxy.inject("500", path="/rollouts/", times=10**6)
    await podfit.start("recommender", FAST, kubeconfig=proxy.kubeconfig)
    assert (await recommended(ns, "web")).target["cpu"] == 587
    assert await condition(ns, "web", "ConfigUnsupported") is None
