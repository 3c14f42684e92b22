"""From usage to a pod's size, with nothing written by hand."""

from podfit.sandbox import objects
from podfit.sandbox.objects import boost, container
from tests.support.namespace import sizes
from tests.support.recommender import FAST, recommended
from tests.support.updater import all_at, backdate, left_alone, manage, start_both, uids
from tests.support.webhook import start_webhook
from vpa_core.kube import kinds

MEBIBYTE = 2**20


def requests_within(cpu, mebibytes):
    def check(pod):
        memory = sizes(pod, "memory")[0] / MEBIBYTE
        return pod.is_ready and cpu[0] <= sizes(pod)[0] <= cpu[1] and mebibytes[0] <= memory <= mebibytes[1]

    return check


async def test_pods_follow_their_usage_unless_another_recommender_is_named(ns, podfit):
    busy, idle = {"usage": "cpu=600m,memory=900Mi"}, {"usage": "cpu=1m,memory=10Mi"}
    node, small = await ns.node(cpu="4"), container(cpu="10m", memory="10Mi")
    workloads = {
        "busy": (busy, "InPlaceOrRecreate", "default"),
        "idle": (idle, "Recreate", "default"),
        "theirs": (busy, "Recreate", "unknown"),
    }
    before = {}
    for name, (usage, mode, recommender) in workloads.items():
        before[name] = await ns.deploy(name, small, behaviour=usage, on=node)
        await ns.create(objects.vpa(name, mode, recommenders=[{"name": recommender}]))
    await podfit.start("run", FAST)

    grown = await ns.wait_pods("busy", 2, requests_within((500, 1300), (900, 4000)))
    assert uids(grown) == uids(before["busy"])
    # Its CPU request covers its use, so only its memory rises to the pod minimum.
    await ns.wait_pods("idle", 2, requests_within((10, 10), (250, 250)))
    await left_alone(ns, before["theirs"], "theirs", seconds=0.5)
    assert "status" not in await ns.get(kinds.VPA, "theirs")


async def test_pods_that_are_oom_killed_at_a_gibibyte_come_to_request_1400_mebibytes(ns, podfit):
    await ns.create(objects.vpa("web", "Recreate"))
    await podfit.start("run", FAST)
    # No pod is evicted that has changed since the plan, and a quick crash loop outruns a slow machine.
    behaviour = {"usage": "cpu=1m,memory=1100Mi", "backoff_seconds": 300}
    app = container(cpu="10m", memory="1Gi/1Gi")
    await ns.create(objects.deployment("web", app, replicas=3, behaviour=behaviour))
    await ns.wait_pods("web", 3, lambda pod: pod.is_ready and sizes(pod, "memory")[0] >= 1400 * MEBIBYTE)


async def test_a_single_idle_replica_is_born_twenty_times_larger_and_later_small(ns, podfit):
    await ns.create(objects.vpa("web", startupBoost=boost(20, seconds=65)))
    await start_webhook(podfit, ns)
    await podfit.start("recommender", FAST)
    behaviour = {"usage": "cpu=1m,memory=10Mi"}
    (born,) = await ns.deploy("web", container(cpu="10m"), replicas=1, behaviour=behaviour)
    assert sizes(born)[0] == 200
    await recommended(ns, "web")

    await backdate(ns, born, "Ready", 63)
    await podfit.start("updater")
    await ns.wait_pods("web", 1, lambda pod: not pod.is_boosted)
    await recommended(ns, "web", lambda entry: "cpu" in entry.target and entry.target["cpu"] <= 120)
    after = await ns.wait_pods("web", 1, lambda pod: pod.status_of("app").resources.requests["cpu"] <= 120)
    assert uids(after) == uids([born])


async def test_a_slow_unboost_of_one_of_two_containers_evicts_nothing(ns, podfit):
    policies = [{"containerName": "app", "startupBoost": boost(3, seconds=1)}]
    await manage(ns, mode="Auto", cpu="100m", memory=None, policies=policies, update={"minReplicas": 1})
    await start_both(podfit)
    behaviour = {"resize_seconds": 3}
    born = await ns.deploy("web", container(), container("side"), replicas=1, behaviour=behaviour)
    assert sizes(born[0], container="side")[0] == 100
    assert "container 0: cpu request" in born[0].metadata.annotations["vpaUpdates"]
    assert uids(await all_at(ns, 1, cpu="100m")) == uids(born)
