"""A size for each pod, on a real kubelet."""

import pytest

from podfit.sandbox import objects
from tests.support.busybox import BUSY, IDLE, busybox
from tests.support.namespace import runs_with, sizes
from vpa_core.kube import kinds

# The limit holds the busy replica to a fifth of a core, and so keeps its size still.
POLICY = {"containerName": "*", "controlledResources": ["cpu"], "controlledValues": "RequestsOnly"}
SETTINGS = {"podfit/scope": "pod", "podfit/learning-period": "5s"}
WANTED = {"db-0": "25m", "db-1": "150m", "db-2": "25m"}


@pytest.mark.usefixtures("metrics_api")
async def test_a_busy_replica_is_large_and_the_rest_small_through_a_rolling_restart(ns, podfit):
    shard = busybox(f'if [ "$(hostname)" = db-1 ]; then {BUSY}; else {IDLE}; fi', cpu="80m/200m")
    await ns.create(objects.workload("StatefulSet", "db", shard, replicas=3, terminationGracePeriodSeconds=1))
    policy = POLICY | {"maxAllowed": {"cpu": "150m"}}
    await ns.create(objects.vpa("db", "InPlace", kind="StatefulSet", policies=[policy], annotations=SETTINGS))
    first = {pod.metadata.uid for pod in await ns.wait_pods("db", 3)}
    running = await podfit.spawn("run", "--recommender-interval=2s", "--confidence-interval-cpu=10s")

    def is_sized(pod):
        return pod.is_ready and runs_with(pod, cpu=WANTED[pod.metadata.name]) and sizes(pod)[1] == 200

    resized = await ns.wait_pods("db", 3, is_sized, timeout=180)
    assert {pod.metadata.uid for pod in resized} == first

    # With the updater gone, only the webhook can size the new pods.
    await running.stop()
    await podfit.start("admission")
    await podfit.start("recommender", "--recommender-interval=2s")
    restart = {"spec": {"template": {"metadata": {"annotations": {"restartedAt": "now"}}}}}
    await ns.patch(kinds.STATEFUL_SET, "db", restart)
    await ns.wait_pods("db", 3, lambda pod: pod.metadata.uid not in first and is_sized(pod), timeout=120)
