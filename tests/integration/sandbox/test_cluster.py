import pytest

from podfit.sandbox import objects
from podfit.sandbox.objects import Json, container
from tests.support.namespace import runs_with
from tests.support.waiting import eventually
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError


async def test_every_kind_of_workload_runs_and_a_job_completes(ns):
    node = await ns.node()
    for kind in ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "DaemonSet"):
        await ns.deploy(kind.lower(), kind=kind, replicas=1, on=node)
    await ns.create(objects.workload("Job", "job", behaviour={"run_seconds": 0}))

    async def job_complete():
        return (await ns.get(kinds.JOB, "job"))["status"]["completionTime"]

    await eventually(job_complete)
    await ns.delete(kinds.DEPLOYMENT, "deployment")
    await ns.wait_pods("deployment", 0)


async def test_deferred_resize_goes_through_when_a_neighbour_leaves(ns):
    node = await ns.node(cpu="1")
    await ns.create(objects.pod("web", on=node), objects.pod("other", container(cpu="800m"), on=node))
    await ns.wait_pods(None, 2)
    await ns.resize("web", cpu="500m")
    await ns.wait_pods("web", 1, lambda pod: pod.resize_condition("PodResizePending"))
    await ns.delete(kinds.POD, "other")
    (pod,) = await ns.wait_pods("web", 1, lambda pod: runs_with(pod, cpu="500m"))
    assert pod.condition("PodResizePending") is None


async def test_usage_is_served_through_the_aggregator(ns):
    await ns.use(cpu="250m", memory="64Mi")
    await ns.create(objects.pod("web"), objects.pod("db"))
    await ns.wait_pods(None, 2)
    (metrics,) = await eventually(lambda: ns.items(kinds.POD_METRICS, "app=web"))
    assert metrics["containers"] == [{"name": "app", "usage": {"cpu": "250000000n", "memory": str(64 << 20)}}]
    assert (await ns.get(kinds.POD_METRICS, "db"))["metadata"]["name"] == "db"
    assert await ns.find(kinds.POD_METRICS, "absent") is None

    path = f"/apis/external.metrics.k8s.io/v1beta1/namespaces/{ns.name}/container_memory"
    (value,) = (await ns.client.get(path, Json, {"labelSelector": "pod=db"}))["items"]
    assert (value["metricLabels"]["container"], value["value"]) == ("app", str(64 << 20))


async def test_quota_and_disruption_budget_are_enforced(ns):
    await ns.quota({"requests.cpu": "250m"})
    await ns.create(objects.pdb("web", minAvailable=1))
    pods = await ns.deploy("web")
    with pytest.raises(ApiError, match="exceeded quota"):
        await ns.resize(pods[0].metadata.name, cpu="200m")

    async def one_disruption_allowed():
        return (await ns.get(kinds.PDB, "web"))["status"]["disruptionsAllowed"] == 1

    await eventually(one_disruption_allowed)


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"startupBoost": {"cpu": {"type": "Factor", "quantity": "1"}}}, "set factor when type is Factor"),
        ({"startupBoost": {"cpu": {"type": "Quantity"}}}, "set quantity when type is Quantity"),
        ({"mode": "Sometimes"}, "spec.updatePolicy.updateMode"),
        ({"policies": [{"minAllowed": {"cpu": "lots"}}]}, "minAllowed.cpu"),
        ({"update": {"evictAfterOOMSeconds": 0}}, "evictAfterOOMSeconds"),
    ],
)
async def test_crd_refuses(ns, spec, complaint):
    with pytest.raises(ApiError, match=complaint):
        await ns.create(objects.vpa("web", **spec))


async def test_crd_keeps_every_field_of_a_full_vpa(ns):
    policy = {
        "containerName": "*",
        "mode": "Auto",
        "minAllowed": {"cpu": 1},
        "maxAllowed": {"memory": "1Gi"},
        "controlledResources": ["cpu"],
        "controlledValues": "RequestsOnly",
        "oomBumpUpRatio": "1.5",
        "oomMinBumpUp": 1000,
        "memoryAggregationIntervalSeconds": 60,
        "memoryAggregationIntervalCount": 2,
        "startupBoost": objects.boost("1", 5),
    }
    requirement = {"resources": ["cpu"], "changeRequirement": "TargetHigherThanRequests"}
    update = {"minReplicas": 1, "evictAfterOOMSeconds": 5, "evictionRequirements": [requirement]}
    vpa = objects.vpa(
        "web", policies=[policy], update=update, recommenders=[{"name": "x"}], startupBoost=objects.boost(2)
    )
    assert (await ns.create(vpa))["spec"] == vpa["spec"]
    status = (await ns.recommend("web", cpu="1"))["status"]
    assert status["recommendation"]["containerRecommendations"] == [objects.recommendation(cpu="1")]
