"""Default settings, and containers that need more memory than eight idle days have shown."""

from itertools import dropwhile

import pytest

from podfit.sandbox import objects
from tests.support.busybox import busybox, hold_memory
from tests.support.kubelet_metrics import measured_idle
from tests.support.namespace import sizes
from tests.support.pod_log import PodLog
from tests.support.programs import Caller
from tests.support.recommender import rounds, upstream_checkpoint
from tests.support.waiting import eventually
from tests.support.webhook import is_reached
from vpa_core.kube import kinds

pytestmark = [pytest.mark.usefixtures("metrics_api"), pytest.mark.timeout(600)]

MEBIBYTE = 2**20
TIMEOUT = 120


def touch_memory(mebibytes):
    return f"dd if=/dev/zero of=/dev/null bs={mebibytes}M count=1"


def memory_limit(pod):
    return sizes(pod, "memory")[1] // MEBIBYTE


def has_died(pod):
    return any(status.last_end for status in pod.status.container_statuses)


@pytest.fixture
async def log(ns, background):
    log = PodLog(ns)
    background(log.follow())
    return log


async def start_with_idle_history(ns, podfit, container):
    """Returns podfit and the pod, once its oversized CPU request has fallen."""
    await ns.deploy("web", container, replicas=1, terminationGracePeriodSeconds=1)
    await measured_idle(ns, "web")
    await ns.create(upstream_checkpoint("web", cpu=2, memory=100 * MEBIBYTE), objects.vpa("web"))
    running = await podfit.spawn("run", "--recommender-interval=2s")
    await eventually(lambda: is_reached(ns))
    (pod,) = await ns.wait_pods("web", 1, lambda pod: sizes(pod)[0] < 100, TIMEOUT)
    return running, pod


async def test_a_limit_that_the_process_has_read_is_not_lowered_in_place(ns, podfit, kubeconfig, log):
    limit = {
        "name": "LIMIT",
        "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}},
    }
    container = busybox(cpu="100m", memory="600Mi/600Mi", env=[limit])
    running, pod = await start_with_idle_history(ns, podfit, container)
    await rounds(running)

    await Caller(ns, kubeconfig, pod.metadata.name).run("sh", "-c", touch_memory("$((LIMIT * 60 / 100))"))
    (life,) = log.lives("web")
    assert {memory_limit(state) for state in life} == {600}
    assert not log.deaths("web")


async def test_a_pod_too_small_to_start_gets_its_submitted_size_back_in_one_step(ns, podfit, log):
    script = f"{touch_memory(1200)} || exit; touch /tmp/started; {hold_memory(100)}"
    started = {"exec": {"command": ["test", "-e", "/tmp/started"]}, "periodSeconds": 1}
    container = busybox(script, cpu="100m", memory="1500Mi/1500Mi", readinessProbe=started)
    running, original = await start_with_idle_history(ns, podfit, container)
    await ns.wait_pods("web", 1, lambda pod: memory_limit(pod) < 1200, TIMEOUT)

    await ns.delete(kinds.POD, original.metadata.name)

    def first_size_after_the_kill():
        """On a busy machine it starts so slowly that it may be sampled, and grow a little, before that."""
        states = list(dropwhile(lambda pod: not has_died(pod), log.lives("web")[1]))
        killed, later = states[0], states[1:]
        assert memory_limit(killed) < 1200
        return next((pod for pod in later if memory_limit(pod) != memory_limit(killed)), None)

    restored = await eventually(first_size_after_the_kill, TIMEOUT)
    assert sizes(restored, "memory") == (1500 * MEBIBYTE, 1500 * MEBIBYTE)
    # The kubelet restarts a container at once the first time, and waits only after that.
    assert restored.status_of("app").restart_count <= 1
    assert "OOMKilled (137)" in log.deaths("web")

    (ready,) = await ns.wait_pods("web", 1, timeout=TIMEOUT)
    assert memory_limit(ready) >= 1500
    # A kubelet that leaves the pod's own cgroup at the old limit costs one more pod.
    assert len(log.lives("web")) <= 3
    await eventually(lambda: ns.events("ShrinkUndone"))
    await eventually(lambda: running.metric("podfit_updater_undone_shrinks_total", vpa_name="web"))
