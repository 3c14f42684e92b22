"""What `status`, `explain` and `export` say about learning, crash loops, resizes and an absent updater."""

import yaml

from podfit.sandbox import objects
from tests.integration.commands.test_status import row_in_state
from tests.support.commands import reader_kubeconfig
from tests.support.recommender import recommended
from tests.support.updater import WITHOUT_WEBHOOK, all_at, manage
from tests.support.waiting import eventually
from vpa_core.kube import kinds

MIB = 2**20
YIELDS = {"podfit/hpa-conflict": "yield"}


def exported_resources(answer):
    (entry,) = yaml.safe_load(answer.out)["patches"]
    return yaml.safe_load(entry["patch"])["spec"]["template"]["spec"]["containers"][0]["resources"]


async def test_a_new_workload_is_learning_and_nothing_of_it_is_lowered(ns, podfit, commands):
    await ns.use(cpu="50m", memory="64Mi")
    await ns.deploy("web", objects.container(cpu="1/2", memory="1Gi/1Gi"))
    await ns.create(objects.vpa("web"))
    await podfit.start("recommender", "--recommender-interval=200ms")
    await recommended(ns, "web")

    row = await row_in_state(commands, "learning")
    assert (row["memory"]["target"], row["memory"]["recommended"]) == (1024 * MIB, 250 * MIB)
    assert (row["cpu"]["freed"], row["memory"]["freed"]) == (0, 0)
    assert row["cpu"]["historySince"] < row["cpu"]["learningUntil"]
    for command in (["status"], ["explain", "web"]):
        printed = (await commands(*command)).out
        assert " left" in printed
        assert "nothing is lowered during the learning period" in printed
        assert "{" not in printed

    answer = await commands("export")
    assert exported_resources(answer) == objects.resources("1/2", "1Gi/1Gi")
    assert "app keeps a memory request of 1Gi: nothing is lowered during the learning period" in answer.err


async def test_a_pod_that_keeps_being_killed_is_failing(ns, commands):
    await ns.deploy("web", objects.container(memory="100Mi/100Mi"), replicas=1)
    await manage(ns, cpu="100m", memory="100Mi")
    await row_in_state(commands, "settled")
    await ns.use(cpu="10m", memory="200Mi")

    async def restarted():
        restarts = (await row_in_state(commands, "failing"))["restarts"]
        return restarts["count"] and restarts

    assert (await eventually(restarted))["oomKilled"] == 1
    assert "(OOMKilled)" in (await commands("explain", "web")).out


async def test_an_updater_is_missed_before_it_starts_and_after_it_stops(ns, podfit, commands):
    await ns.deploy("web")
    await manage(ns)
    assert (await row_in_state(commands, "held"))["reason"] == "NoUpdater"

    updater = await podfit.start("updater", WITHOUT_WEBHOOK, "--leader-elect")
    await all_at(ns, 2, cpu="200m")
    row = await row_in_state(commands, "settled")
    assert (row["updater"], row["cpu"]["submittedRequest"]) == ("running", 100)
    assert "app cpu request 100m -> 200m" in row["lastResize"]["message"]
    assert "updater" not in (await commands("status")).err

    await updater.stop()
    await ns.recommend("web", cpu="400m", memory="200Mi")
    answer = await commands("explain", "web")
    assert "held (NoUpdater)" in answer.out
    assert f"No updater is running: nobody has held Lease {ns.name}/vpa-updater" in answer.err


async def test_an_updater_with_no_lease_is_judged_by_its_deployment(ns, podfit, commands):
    await ns.deploy("web")
    await manage(ns)
    await podfit.start("updater", WITHOUT_WEBHOOK)

    async def is_in_doubt():
        return "Cannot tell whether an updater is running" in (await commands("status")).err

    await eventually(is_in_doubt)
    container = objects.container(args=["updater", f"--vpa-object-namespace={ns.name}"])
    manifest = objects.deployment("updater", container, replicas=0)
    manifest["metadata"]["labels"] = {"app.kubernetes.io/name": "podfit"}
    await ns.create(manifest)
    assert f"Deployment {ns.name}/updater is scaled to zero" in (await commands("status")).err
    await ns.delete(kinds.DEPLOYMENT, "updater")


async def test_a_resource_left_to_an_hpa_is_not_exported(ns, commands, kubeconfig, tmp_path):
    metric = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 2,
        "metrics": [{"type": "Resource", "resource": metric}],
    }
    hpa = objects.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "scaler", spec=spec)
    await ns.create(objects.deployment("web", replicas=0), hpa)
    await manage(ns, mode="Off", annotations=YIELDS)
    answer = await commands("export")
    assert exported_resources(answer) == objects.resources(memory="200Mi")
    assert "app does not follow the cpu recommendation: HorizontalPodAutoscaler scaler" in answer.err

    resources = ["limitranges", "deployments", kinds.VPA.plural]
    commands.kubeconfig = await reader_kubeconfig(ns, kubeconfig, tmp_path / "reader", resources)

    async def is_skipped():
        answer = await commands("export")
        return "it depends on HPAs, which you may not list" in answer.err and not answer.out

    await eventually(is_skipped)
