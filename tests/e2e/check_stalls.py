"""Memory stalls on a real kubelet. This needs nodes with cgroup v2, so it runs only if it is named."""

import asyncio

import pytest

from podfit.sandbox import objects
from tests.support.busybox import busybox, hold_memory
from tests.support.namespace import sizes
from tests.support.stage import WITH_KUBELETS, Stage

pytestmark = pytest.mark.timeout(900)

MIB = 2**20


async def a_container_that_stalls_at_its_limit_is_raised(stage):
    """Its use is level. The kernel has to reclaim directory entries all the time, to cache new ones."""
    script = f"({hold_memory(28)}) & sleep 20; while true; do find /sys /proc/sys -name x 2>/dev/null; done"
    await stage.ns.create(objects.vpa("stalled"))
    await stage.deploy("stalled", busybox(script, cpu="10m", memory="32Mi/32Mi"))
    await stage.pod(
        "stalled",
        lambda pod: (
            pod.status_of("app")
            and pod.effective_resources(pod.spec.containers[0]).limits["memory"] > 32 * MIB
        ),
    )
    assert await stage.running.metric(
        "podfit_updater_rescues_total", vpa_name="stalled", reason="MemoryStalled"
    )
    stage.assert_unharmed("stalled")


async def a_throttled_container_is_raised(stage):
    """Its mean use is well under its limit, so only the count of throttled periods shows the need."""
    script = "while true; do timeout 2 sh -c 'while true; do :; done'; sleep 3; done"
    await stage.ns.create(objects.vpa("bursty"))
    await stage.deploy("bursty", busybox(script, cpu="10m/100m", memory="32Mi"))
    await stage.pod("bursty", lambda pod: sizes(pod)[1] > 100)
    await asyncio.sleep(2)
    assert any("is throttled" in event["message"] for event in await stage.ns.events("InPlaceResizedByVPA"))


async def test_signals_of_cgroup_v2(ns, podfit, kubeconfig):
    cases = (a_container_that_stalls_at_its_limit_is_raised, a_throttled_container_is_raised)
    assert await Stage(ns, kubeconfig, podfit).run(WITH_KUBELETS, *cases) == []
