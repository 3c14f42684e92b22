"""With default settings, programs that outgrow their limits live on. Their twins without a VPA do not.

Each case waits for minutes on the kubelet's samples, so all of them run side by side in one test.
"""

import asyncio
import time

import pytest

from podfit.sandbox import objects
from tests.support import programs
from tests.support.busybox import REPORT_QUOTA, busybox, cgroup_millicores
from tests.support.namespace import sizes
from tests.support.recommender import upstream_checkpoint
from tests.support.stage import DONE, METRICS_API_ONLY, WITH_KUBELETS, Stage, second_stage
from tests.support.waiting import eventually
from vpa_core.kube import kinds

pytestmark = [pytest.mark.usefixtures("metrics_api"), pytest.mark.timeout(900)]

MIB = 2**20
# dd touches its buffer as the pipe fills it.
GROW = (
    "{ head -c 200000000 /dev/zero; for i in $(seq 300); do sleep 1; head -c 1000000 /dev/zero; done; }"
    " | dd of=/dev/null bs=500000000 count=1 iflag=fullblock && touch /tmp/done && exec sleep 86400"
)
COPY = "for i in 1 2 3 4; do sleep 15; dd if=/dev/zero of=/tmp/$i bs=1M count=60; cp /tmp/$i /tmp/to$i; done"
SLOW_START = (
    "until read -r stat </proc/self/stat; set -- $stat; [ $((${14} + ${15})) -ge 200 ]; do :; done;"
    " touch /tmp/done; until [ -e /tmp/exit ]; do sleep 1; done; exit 1"
)


async def a_growing_process_finishes(stage):
    container = busybox(GROW, cpu="25m", memory="260Mi/260Mi", readinessProbe=DONE)
    await stage.ns.create(upstream_checkpoint("grow", cpu=10, memory=200_000_000), objects.vpa("grow"))
    await stage.deploy("grow", container)
    await stage.deploy("grow-twin", container)
    await stage.pod("grow-twin", lambda _: stage.log.deaths("grow-twin"))
    await stage.ns.delete(kinds.DEPLOYMENT, "grow-twin")
    await stage.pod("grow", lambda pod: pod.is_ready or stage.log.deaths("grow"))
    stage.assert_unharmed("grow")
    assert await stage.running.metric("podfit_updater_rescues_total", vpa_name="grow", reason="MemoryGrowing")


async def a_pinned_container_reaches_max_allowed(stage):
    policy = {"containerName": "*", "maxAllowed": {"cpu": "200m"}}
    await stage.ns.create(
        upstream_checkpoint("busy", cpu=25, memory=MIB), objects.vpa("busy", policies=[policy])
    )
    script = f"while true; do :; done & {REPORT_QUOTA}"
    await stage.deploy("busy", busybox(script, cpu="35m/35m", memory="32Mi/32Mi"))
    await stage.pod("busy", lambda pod: pod.is_ready)
    began = time.monotonic()
    pod = await stage.pod("busy", lambda pod: sizes(pod)[1] == 200)
    print(f"{stage.ns.name}: 200m after {time.monotonic() - began:.0f} s")

    async def is_in_force():
        return await cgroup_millicores(stage.ns, pod) == 200

    await eventually(is_in_force)
    stage.assert_unharmed("busy")
    await stage.ns.delete(kinds.DEPLOYMENT, "busy")


async def redis_is_filled_past_a_lowered_limit(stage):
    command = ("redis-server", "--maxmemory", "50mb", "--save", "")
    redis = programs.Program("redis", command, "25m", "600Mi/600Mi", "", None, programs.REDIS_PORT)
    await stage.ns.create(upstream_checkpoint("redis", cpu=5, memory=30 * MIB), objects.vpa("redis"))
    await stage.deploy("redis", redis.container())
    pod = await stage.pod("redis", lambda pod: pod.is_ready and sizes(pod, "memory")[1] < 300 * MIB)
    await stage.exec(pod, "redis-cli", "config", "set", "maxmemory", "500mb")
    for batch in range(4):
        fill = f"for key in $(seq 45); do redis-cli setrange {batch}-$key 1999999 x >/dev/null; sleep 1; done"
        await stage.exec(pod, "sh", "-c", fill)
    assert await stage.exec(pod, "redis-cli", "dbsize") == "180"
    stage.assert_unharmed("redis")


async def a_file_copy_causes_no_resize(stage):
    script = f"{COPY}; sleep 40; touch /tmp/done; exec sleep 86400"
    await stage.ns.create(
        objects.vpa("copy", policies=[{"containerName": "*", "controlledResources": ["memory"]}])
    )
    await stage.deploy("copy", busybox(script, cpu="25m", memory="260Mi/260Mi", readinessProbe=DONE))
    await stage.pod("copy", lambda pod: pod.is_ready)
    assert {sizes(pod, "memory") for pod in stage.log.lives("copy")[0]} == {(260 * MIB, 260 * MIB)}


async def a_container_that_exits_is_boosted_again(stage):
    """It needs 2 CPU-seconds to start, and its probe allows 1.2 of them without the boost."""
    probe = DONE | {"periodSeconds": 4, "failureThreshold": 6}
    await stage.ns.create(objects.vpa("slow", "Off", startupBoost=objects.boost(8)))
    await asyncio.sleep(2)  # for the webhook's cache
    await stage.deploy("slow", busybox(SLOW_START, cpu="25m/50m", memory="32Mi", startupProbe=probe))

    def is_unboosted(pod):
        return pod.is_ready and not pod.is_boosted and sizes(pod) == (25, 50)

    await stage.exec(await stage.pod("slow", is_unboosted), "touch", "/tmp/exit")
    pod = await stage.pod("slow", lambda pod: pod.status_of("app").restart_count and is_unboosted(pod))
    assert pod.status_of("app").restart_count == 1


async def test_programs_that_outgrow_their_limits(ns, podfit, kubeconfig, caplog, host):
    both = (a_growing_process_finishes, a_pinned_container_reaches_max_allowed)
    others = (
        redis_is_filled_past_a_lowered_limit,
        a_file_copy_causes_no_resize,
        a_container_that_exits_is_boosted_again,
    )
    async with second_stage(ns, kubeconfig, caplog, host) as second:
        faults = await asyncio.gather(
            Stage(ns, kubeconfig, podfit).run(WITH_KUBELETS, *both, *others),
            second.run(METRICS_API_ONLY, *both),
        )
    assert faults == [[], []]
