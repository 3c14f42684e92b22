"""The adaptive algorithm with all three components on a real API server."""

import json
import signal

from podfit.sandbox.objects import container, deployment, manifest, vpa
from tests.support.namespace import sizes
from tests.support.recommender import FAST, recommended, rounds
from tests.support.updater import FAILED, condition, counted, start_both, uids
from tests.support.waiting import eventually
from tests.support.webhook import admitted
from vpa_core.kube import kinds

ADAPTIVE = {"podfit/algorithm": "adaptive"}
NO_LEARNING = "--learning-period=0s"
QUIET = {"usage": "cpu=200m,memory=300Mi"}


def cpu_of(pod):
    return pod.effective_resources(pod.spec.containers[0]).requests["cpu"]


async def saved_state(ns):
    checkpoint = await ns.get(kinds.CHECKPOINT, "web-app")
    return json.loads(checkpoint["metadata"]["annotations"]["podfit/history"])["adaptive"]


async def at_target(ns, least, most):
    """Waits until both pods run with the published CPU target, and that lies in the range."""

    async def settled():
        target = (await recommended(ns, "web")).target["cpu"]
        pods = await ns.pods("web")
        assert least <= target <= most
        assert [cpu_of(pod) for pod in pods] == [target] * 2
        return pods

    return await eventually(settled, 120)


async def test_load_that_steps_up_and_down_is_followed_in_place(ns, podfit):
    await ns.behave(**QUIET)
    template = container(cpu="500m/1", memory="500Mi/1Gi")
    before = await ns.deploy("web", template)
    await start_both(podfit, "--shrink-trial-period=1s")
    await podfit.start("recommender", FAST, NO_LEARNING)
    await ns.create(vpa("web", "InPlaceOrRecreate", annotations=ADAPTIVE))
    await at_target(ns, 200, 260)
    shown = await condition(ns, "Adaptive", "CPUAndMemory")
    assert "of CPU: 200m is expected from recent use and the time of day, plus" in shown.message

    await ns.use(cpu="1500m", memory="300Mi")
    await at_target(ns, 1500, 1700)
    assert "use has risen to 1500m, plus 5% headroom" in (await condition(ns, "Adaptive")).message

    await ns.use(cpu="200m", memory="300Mi")
    after = await at_target(ns, 200, 740)
    assert uids(after) == uids(before)
    assert [pod.status_of("app").restart_count for pod in after] == [0, 0]
    # At the template's ratio the limit would be under 1480m, which the workload is known to exceed.
    assert [sizes(pod)[1] >= 1500 for pod in after] == [True, True]

    (listed,) = await ns.items(kinds.REPLICA_SET)
    replica_set = await ns.get(kinds.REPLICA_SET, listed["metadata"]["name"])

    async def new_pod_matches():
        new, (running, _) = await admitted(ns, replica_set, template), await ns.pods("web")
        assert new.spec.containers[0].resources.requests == running.spec.containers[0].resources.requests
        assert sizes(new)[1] >= 1500
        return True

    await eventually(new_pod_matches)

    await ns.patch(kinds.VPA, "web", {"metadata": {"annotations": {"podfit/algorithm": "classic"}}})
    await recommended(ns, "web", lambda entry: entry.target["cpu"] > 1500)
    assert "Adaptive" not in [shown.type for shown in (await ns.vpa("web")).status.conditions]


async def test_a_rise_that_cannot_be_made_is_taken_back_and_evicts_nothing(ns, podfit):
    await ns.behave(**QUIET)
    before = await ns.deploy("web", container(cpu="500m", memory="500Mi"))
    await podfit.start("admission")
    updater = await podfit.start("updater")
    recommender = await podfit.start("recommender", FAST, NO_LEARNING, "--default-algorithm=adaptive")
    await ns.create(vpa("web", "InPlaceOrRecreate"))
    await at_target(ns, 200, 260)

    await ns.behave(resize="infeasible", usage="cpu=1500m,memory=300Mi")
    await recommended(ns, "web", lambda entry: entry.target["cpu"] > 1500)
    await counted(updater, FAILED, 2, reason="InPlaceUpdateInfeasible")
    await ns.wait_pods("web", 2, lambda pod: sizes(pod)[0] <= 260)
    await rounds(recommender, 4)
    assert uids(await ns.pods("web")) == uids(before)


async def test_the_classic_numbers_stand_where_a_resize_is_not_free(ns, podfit):
    await ns.behave(usage="cpu=500m,memory=512Mi")
    for name, mode, template in [
        ("recreated", "Recreate", container(cpu="100m", memory="1Gi")),
        ("guaranteed", "InPlace", container(cpu="1/1", memory="1Gi/1Gi")),
        ("jvm", "InPlace", container(cpu="100m", memory="1Gi", restart_for=["memory"])),
    ]:
        await ns.create(vpa(name, mode, annotations=ADAPTIVE), deployment(name, template, replicas=1))
    await podfit.start("recommender", FAST)
    for name, reason in [("recreated", "NotInPlace"), ("guaranteed", "NotBurstable")]:
        assert dict((await recommended(ns, name)).target) == {"cpu": 587, "memory": 628694953}
        assert (await condition(ns, "Adaptive", reason, name)).status == "False"
    shown = await condition(ns, "Adaptive", "CPU", "jvm")
    assert shown.message.endswith("the classic numbers stand: a resize would restart container app.")
    target = (await recommended(ns, "jvm")).target
    assert (500 < target["cpu"] < 587, target["memory"]) == (True, 628694953)


async def test_an_hpa_on_utilization_is_noticed_without_the_updater(ns, podfit):
    await ns.behave(**QUIET)
    await ns.deploy("web", container(cpu="500m", memory="500Mi"), replicas=1)
    cpu = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 60}}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 1,
        "metrics": [{"type": "Resource", "resource": cpu}],
    }
    await ns.create(manifest("autoscaling/v2", "HorizontalPodAutoscaler", "scaler", spec=spec))
    await ns.create(vpa("web", "InPlace", annotations=ADAPTIVE))
    await podfit.start("recommender", FAST)
    await recommended(ns, "web")
    shown = await condition(ns, "Adaptive", "Memory")
    assert "For CPU the classic numbers stand: HorizontalPodAutoscaler scaler" in shown.message

    await ns.delete(kinds.HPA, "scaler")
    await condition(ns, "Adaptive", "CPUAndMemory")


async def test_a_killed_recommender_keeps_its_target_and_its_spent_budget(ns, podfit):
    await ns.behave(**QUIET)
    await ns.deploy("web", container(cpu="500m", memory="500Mi"), replicas=1)
    await ns.create(vpa("web", "InPlace", annotations=ADAPTIVE))
    flags = (FAST, "--adaptive-resize-budget=1")
    recommender = await podfit.spawn("recommender", *flags)
    await condition(ns, "Adaptive", "CPUAndMemory")
    target = (await recommended(ns, "web")).target
    await eventually(lambda: ns.find(kinds.CHECKPOINT, "web-app"))
    await recommender.stop(signal.SIGKILL)
    saved = await saved_state(ns)

    await ns.use(cpu="1500m", memory="900Mi")
    await podfit.start("recommender", *flags)

    async def has_seen_a_burst():
        assert (await saved_state(ns))["cpu"]["age"] > saved["cpu"]["age"] + 6 * 60
        return True

    await eventually(has_seen_a_burst)
    assert (await recommended(ns, "web")).target == target
    assert (await saved_state(ns))["resizes"] == saved["resizes"] != []


async def test_on_a_node_that_filled_up_meanwhile_a_rise_takes_what_is_free(ns, podfit):
    await ns.behave(**QUIET)
    node = await ns.node(cpu="1")
    (before,) = await ns.deploy("web", container(cpu="500m", memory="500Mi"), replicas=1, on=node)
    await start_both(podfit, "--in-place-deferred-resize-timeout=1s")
    await podfit.start("recommender", FAST, NO_LEARNING)
    await ns.create(vpa("web", "InPlaceOrRecreate", annotations=ADAPTIVE))
    await ns.wait_pods("web", 1, lambda pod: cpu_of(pod) < 260)
    await ns.deploy("neighbour", container(cpu="400m"), replicas=1, on=node)

    await ns.use(before.metadata.name, cpu="850m", memory="300Mi")
    after = await ns.wait_pods("web", 1, lambda pod: cpu_of(pod) == sizes(pod)[0] == 600, timeout=120)
    assert uids(after) == uids([before])
