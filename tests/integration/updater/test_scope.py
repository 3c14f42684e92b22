"""All three components, with a size for each pod."""

from podfit.sandbox import objects
from recommender.history.stored_groups import GROUPS_ANNOTATION
from tests.support.namespace import sizes
from tests.support.recommender import FAST, condition, rounds
from tests.support.waiting import eventually
from vpa_core.kube import kinds
from vpa_core.state.pod_sizes import POD_SIZES, last_pod_sizes

MIB = 2**20
SETTINGS = {"podfit/scope": "pod", "podfit/learning-period": "0s"}


async def needs(ns, name, where, resource="cpu"):
    """Waits until the published needs, by key, pass `where`."""

    async def as_wanted():
        published = last_pod_sizes(await ns.vpa(name))
        column = published and published.column("app", resource)
        found = dict(zip(published.groups, column.needs, strict=True)) if column else {}
        assert where(found), found
        return found

    return await eventually(as_wanted)


async def test_each_ordinal_keeps_its_size_through_a_replacement_and_a_restart(ns, podfit):
    await ns.deploy("db", objects.container(cpu="500m/4", memory="500Mi/1Gi"), kind="StatefulSet")
    await ns.use("db-0", cpu="100m", memory="400Mi")
    await ns.use("db-1", cpu="1", memory="400Mi")
    await ns.create(objects.vpa("db", "InPlace", kind="StatefulSet", annotations=SETTINGS))
    running = await podfit.start("run", FAST)
    ranges = {"db-0": range(115, 130), "db-1": range(1150, 1250)}

    def is_sized(pod):
        request, limit = sizes(pod)
        return request in ranges[pod.metadata.name] and limit == 8 * 1168

    old = {pod.metadata.uid for pod in await ns.wait_pods("db", 2, is_sized)}
    await running.stop()

    # The new pods report no use, so their sizes can come only from the checkpoint.
    await ns.patch(kinds.VPA, "db", {"status": {"conditions": None}}, "status")
    for name in ranges:
        await ns.behave(name, usage=None)
    await podfit.start("admission")
    recommender = await podfit.start("recommender", FAST)
    await needs(ns, "db", lambda found: len(found) == 2)
    await rounds(recommender)
    for name in ranges:
        await ns.delete(kinds.POD, name)
    for pod in await ns.wait_pods("db", 2, lambda pod: pod.metadata.uid not in old):
        assert is_sized(pod)

    await ns.patch(kinds.VPA, "db", {"metadata": {"annotations": {"podfit/scope": "workload"}}})
    await ns.use(cpu="100m", memory="400Mi")

    async def nothing_is_left():
        annotations = (await ns.get(kinds.CHECKPOINT, "db-app"))["metadata"]["annotations"]
        return GROUPS_ANNOTATION not in annotations and await condition(ns, "db", POD_SIZES) is None

    await eventually(nothing_is_left)


async def test_a_daemon_on_a_new_node_starts_as_its_peers(ns, podfit):
    small, large = await ns.node("4", "8Gi"), await ns.node("32", "64Gi")
    for pod in await ns.deploy("agent", objects.container(cpu="500m"), kind="DaemonSet", on=small):
        await ns.use(
            pod.metadata.name, cpu="1" if pod.spec.node_name == large["metadata"]["name"] else "100m"
        )
    await ns.create(objects.vpa("agent", "Initial", kind="DaemonSet", annotations=SETTINGS))
    await podfit.start("admission")
    await podfit.start("recommender", FAST)
    await needs(ns, "agent", lambda found: len(found) == 4)

    added = (await ns.node("4", "8Gi"))["metadata"]["name"]
    (new,) = (pod for pod in await ns.wait_pods("agent", 3) if pod.spec.node_name == added)
    # The DaemonSet's controller may hear of the node before the webhook does.
    await ns.delete(kinds.POD, new.metadata.name)
    pods = await ns.wait_pods("agent", 3, lambda pod: pod.is_ready and pod.key != new.key)
    assert [sizes(pod)[0] in range(115, 130) for pod in pods if pod.spec.node_name == added] == [True]


async def test_an_oom_kill_raises_the_pods_of_its_label_alone(ns, podfit):
    node = await ns.node()
    await ns.node()
    pods = await ns.deploy("agent", objects.container(memory="300Mi/600Mi"), kind="DaemonSet", on=node)
    await ns.use(cpu="100m", memory="250Mi")
    settings = SETTINGS | {"podfit/scope": "kubernetes.io/hostname"}
    await ns.create(objects.vpa("agent", "InPlace", kind="DaemonSet", annotations=settings))
    await podfit.start("recommender", FAST)
    await needs(ns, "agent", lambda found: len(found) == 3)

    victim, other = (pod.metadata.name for pod in pods)
    await ns.behave(victim, backoff_seconds=3600, usage="cpu=100m,memory=700Mi")
    await needs(ns, "agent", lambda found: max(found.values()) > 800 * MIB, "memory")
    await podfit.start("updater", "--rescue=false")
    raised = await ns.wait_pods(
        "agent", 2, lambda pod: pod.metadata.name == other or sizes(pod, "memory")[1] > 800 * MIB
    )
    (bystander,) = (pod for pod in raised if pod.metadata.name == other)
    assert sizes(bystander, "memory")[0] <= 310 * MIB
    assert sizes(bystander, "memory")[1] == 600 * MIB
    assert (await ns.vpa("agent")).recommendation_for("app").target["memory"] > 800 * MIB
