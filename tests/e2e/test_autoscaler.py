"""The three components against a real kubelet."""

import pytest

from podfit.sandbox import objects
from tests.support.busybox import BUSY, REPORT_QUOTA, busybox, cgroup_millicores, hold_memory, pod_on
from tests.support.namespace import runs_with, sizes
from tests.support.updater import counted_exactly
from tests.support.waiting import eventually, stays
from updater.plan.observed.progress import outstanding_changes
from vpa_core.api.quantity import parse_amount
from vpa_core.state.records import failed_resize

ALONE = {"minReplicas": 1}
BY_HAND = [{"name": "none"}]
CPU_ONLY = {"containerName": "*", "controlledResources": ["cpu"]}
FAILURES = "vpa_updater_failed_in_place_update_attempts_total"
EVICTIONS = "vpa_updater_evicted_pods_total"


@pytest.fixture
def deploy(ns, node):
    """Creates Deployment "web" with one replica, on the node."""

    async def create(container, **options):
        on_node = {"kubernetes.io/hostname": node["metadata"]["labels"]["kubernetes.io/hostname"]}
        options |= {"replicas": 1, "nodeSelector": on_node, "terminationGracePeriodSeconds": 1}
        await ns.create(objects.deployment("web", container, **options))

    return create


async def the_pod(ns, where=lambda pod: True, timeout=120):
    (pod,) = await ns.wait_pods("web", 1, lambda pod: pod.is_ready and where(pod), timeout)
    return pod


async def cgroup_shows(ns, pod, millicores):
    async def quota_as_wanted():
        assert await cgroup_millicores(ns, pod) == millicores
        return True

    await eventually(quota_as_wanted)


def assert_untouched(pod, original):
    assert pod.metadata.uid == original.metadata.uid
    assert pod.status_of("app").restart_count == 0


@pytest.mark.usefixtures("metrics_api")
async def test_a_busy_container_is_measured_and_resized_without_a_restart(ns, podfit, deploy):
    # The cap keeps the target still: a container that uses all it is given would be raised for ever.
    await deploy(busybox(BUSY, cpu="50m/200m"))
    original = await the_pod(ns)
    await cgroup_shows(ns, original, 200)
    await ns.create(objects.vpa("web", policies=[CPU_ONLY | {"maxAllowed": {"cpu": "100m"}}], update=ALONE))
    running = await podfit.spawn("run", "--recommender-interval=2s", "--confidence-interval-cpu=10s")

    resized = await the_pod(ns, lambda pod: runs_with(pod, cpu="100m"), timeout=180)
    assert_untouched(resized, original)
    assert (await ns.vpa("web")).recommendation_for("app").uncapped_target["cpu"] > 100
    await cgroup_shows(ns, resized, 400)
    await counted_exactly(running, "vpa_updater_in_place_updated_pods_total", 1)
    assert await running.metric(EVICTIONS) == 0


async def test_a_boost_reaches_the_cgroup_and_ends_without_a_restart(ns, podfit, deploy):
    await ns.create(objects.vpa("web", "Off", startupBoost=objects.boost(3), recommenders=BY_HAND))
    await podfit.start("admission")
    await deploy(busybox(REPORT_QUOTA, cpu="100m/200m"))
    boosted = await the_pod(ns)
    assert sizes(boosted) == (300, 600)
    await cgroup_shows(ns, boosted, 600)

    await podfit.start("updater")
    unboosted = await the_pod(ns, lambda pod: runs_with(pod, cpu="100m") and not pod.is_boosted)
    assert_untouched(unboosted, boosted)
    await cgroup_shows(ns, unboosted, 200)


async def test_a_change_of_qos_class_falls_back_to_an_eviction(ns, podfit, deploy):
    await deploy(busybox(cpu=None, memory=None))
    original = await the_pod(ns)
    await ns.create(objects.vpa("web", policies=[CPU_ONLY], update=ALONE, recommenders=BY_HAND))
    running = await podfit.start("run")
    await ns.recommend("web", cpu="150m")

    replacement = await the_pod(ns, lambda pod: runs_with(pod, cpu="150m"))
    assert replacement.key != original.key
    await counted_exactly(running, FAILURES, 1, reason="InPlaceUpdateQoSChange")
    await counted_exactly(running, EVICTIONS, 1)


async def test_a_deferred_resize_falls_back_to_an_eviction(ns, podfit, deploy, node):
    await deploy(busybox(cpu="100m"))
    original = await the_pod(ns)
    await ns.create(pod_on(node, "neighbour", busybox(cpu="10m")))
    await ns.wait_pods("neighbour", 1, timeout=120)
    await ns.create(objects.vpa("web", policies=[CPU_ONLY], update=ALONE, recommenders=BY_HAND))
    await podfit.start("admission")
    updater = await podfit.spawn("updater", "--in-place-deferred-resize-timeout=3s")

    whole_node = node["status"]["allocatable"]["cpu"]
    await ns.recommend("web", cpu=whole_node)
    await eventually(lambda: updater.metric(FAILURES, reason="InPlaceUpdateDeferredTimeout"))
    # The replacement is tied to the same node, so it gets no more than fits there.
    # It asks for the rest in its turn, and that resize is taken back: another eviction would gain nothing.
    replacement = await the_pod(
        ns, lambda pod: pod.key != original.key and failed_resize(pod) and not outstanding_changes(pod)
    )
    assert 100 < sizes(replacement)[0] < parse_amount("cpu", whole_node)

    async def evicted_once():
        return await updater.metric(EVICTIONS) == 1

    await stays(evicted_once, seconds=3)
    assert_untouched(await the_pod(ns), replacement)


@pytest.mark.usefixtures("metrics_api")
async def test_an_oom_crash_loop_ends_with_the_pod_ready(ns, podfit, deploy):
    memory_only = {"containerName": "*", "controlledResources": ["memory"]}
    # Ready only once the memory is really held, which the first limit does not allow.
    holds_it = "test $(awk '/VmRSS/ {print $2}' /proc/1/status) -gt 100000"
    probe = {"exec": {"command": ["sh", "-c", holds_it]}, "periodSeconds": 1}
    await podfit.spawn("run")
    await deploy(busybox(hold_memory(100), memory="64Mi/64Mi", readinessProbe=probe))
    await ns.wait_pods("web", 1, lambda pod: (app := pod.status_of("app")) and app.oom_kill, timeout=120)

    await ns.create(objects.vpa("web", policies=[memory_only]))
    recovered = await the_pod(ns, timeout=200)
    assert 100 * 2**20 < sizes(recovered, "memory")[1] <= 512 * 2**20

    async def still_running():
        return (await ns.pod(recovered.metadata.name)).status_of("app") == recovered.status_of("app")

    await stays(still_running, seconds=3)
