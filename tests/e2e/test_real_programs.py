"""With default settings, a real program comes to no harm that its twin without a VPA is spared."""

import asyncio
import itertools
import time

import pytest

from podfit.sandbox import objects
from tests.support.kubelet_metrics import measured_idle
from tests.support.namespace import sizes
from tests.support.pod_log import PodLog
from tests.support.programs import BURSTY_SERVER, FIXED_HEAP, HEAP_BY_SHARE, REDIS, SLOW_STARTER, Caller
from tests.support.recommender import condition, recommended, rounds, upstream_checkpoint
from tests.support.waiting import eventually
from tests.support.webhook import is_reached
from vpa_core.api.codec import convert
from vpa_core.api.pod import Resources
from vpa_core.api.quantity import RESOURCES, describe_amount, parse_amount
from vpa_core.kube import kinds
from vpa_core.kube.client import STRATEGIC_PATCH
from vpa_core.kube.errors import ApiError

pytestmark = [pytest.mark.usefixtures("metrics_api"), pytest.mark.timeout(900)]

BURSTABLE = (BURSTY_SERVER, REDIS, FIXED_HEAP, HEAP_BY_SHARE)
PROGRAMS = (*BURSTABLE, SLOW_STARTER)
TIMEOUT = 120


def submitted(program):
    return convert(program.container()["resources"], Resources)


def in_force(pod):
    return pod.effective_resources(pod.spec.containers[0])


def describe(resources):
    return " ".join(
        "/".join(
            describe_amount(name, side[name])
            for side in (resources.requests, resources.limits)
            if name in side
        )
        for name in RESOURCES
    )


class Comparison:
    """Runs each program twice, once under a VPA. It goes on after a fault, so that one run shows them all."""

    def __init__(self, ns, kubeconfig, podfit):
        self.ns = ns
        self.log = PodLog(ns)
        self.faults = []
        self._kubeconfig = kubeconfig
        self._podfit = podfit
        self._rollouts = dict.fromkeys(apps_of(PROGRAMS), 0)

    async def start(self):
        """The programs are up and idle before their VPAs are made, as when podfit comes to a cluster."""
        for program in PROGRAMS:
            for app in apps_of([program]):
                options = {"replicas": 1, "terminationGracePeriodSeconds": 1}
                await self.ns.create(objects.deployment(app, program.container(), **options))
        await asyncio.gather(*(measured_idle(self.ns, program.name) for program in PROGRAMS))
        for program in PROGRAMS:
            await self.ns.wait_pods(program.twin, 1, timeout=TIMEOUT)
        await self.ns.create(*(objects.vpa(program.name, **program.vpa_fields) for program in PROGRAMS))
        self.running = await self._podfit.spawn("run", "--recommender-interval=2s")
        await eventually(lambda: is_reached(self.ns))

    async def attempt(self, app, what, step):
        try:
            await step
        except (AssertionError, ApiError, TimeoutError) as error:
            self.faults.append(f"{app}: {what}: {error!r:.300}")

    async def load(self, *programs):
        async def load_one(program, app):
            pod = (await self.ns.pods(app))[-1]
            assert pod.is_ready, "it is not Ready"
            result = await program.load(Caller(self.ns, self._kubeconfig, pod.metadata.name))
            print(f"{app} at {describe(in_force(pod))}: {result}")

        await asyncio.gather(
            *(
                self.attempt(app, f"load after {self._rollouts[app]} rollouts", load_one(program, app))
                for program in programs
                for app in apps_of([program])
            )
        )

    async def roll_out(self, *programs, **size):
        async def roll_out_one(app):
            old = {pod.key for pod in await self.ns.pods(app)}
            self._rollouts[app] += 1
            template = {
                "metadata": {"annotations": {"rollout": str(self._rollouts[app])}},
                "spec": {"containers": [{"name": "app", "resources": objects.resources(**size)}]},
            }
            began = time.monotonic()
            await self.ns.patch(kinds.DEPLOYMENT, app, {"spec": {"template": template}}, "", STRATEGIC_PATCH)
            await self.ns.wait_pods(app, 1, lambda pod: pod.is_ready and pod.key not in old, TIMEOUT)
            print(f"{app} rolled out in {time.monotonic() - began:.0f} s")

        await asyncio.gather(*(self.attempt(app, "rollout", roll_out_one(app)) for app in apps_of(programs)))

    async def load_and_roll_out(self):
        async def load_burstable():
            await self.load(REDIS, FIXED_HEAP, HEAP_BY_SHARE)
            await self.load(BURSTY_SERVER)  # apart, or its latencies would only show the others' work

        # In turns, since the node has no room for a boost beside all the other new pods.
        await asyncio.gather(load_burstable(), self.roll_out(SLOW_STARTER))
        await self.roll_out(*BURSTABLE)
        await asyncio.gather(load_burstable(), self.load(SLOW_STARTER))

    async def raise_the_servers_template(self):
        for app in apps_of(program for program in PROGRAMS if program is not BURSTY_SERVER):
            await self.ns.delete(kinds.DEPLOYMENT, app)  # makes room
        await self.roll_out(BURSTY_SERVER, cpu="500m/500m")
        await self.load(BURSTY_SERVER)
        given = {sizes(pod) for pod in self.log.lives(BURSTY_SERVER.name)[-1]}
        if given != {(500, 500)}:
            self.faults.append(f"{BURSTY_SERVER.name}: a template raised to 500m/500m gave {given}")

    def expect_at_least(self, program, side, resource, least):
        """Of every size that any of its pods has had, whether asked for or in force."""
        pods = itertools.chain.from_iterable(self.log.lives(program.name))
        seen = (size for pod in pods for size in (pod.spec.containers[0].resources, in_force(pod)))
        lowest = min(getattr(size, side).get(resource, least) for size in seen)
        if lowest < least:
            fall = f"{describe_amount(resource, lowest)}, below {describe_amount(resource, least)}"
            self.faults.append(f"{program.name}: {resource} {side} fell to {fall}")

    def expect_safe_sizes(self):
        for program in PROGRAMS:
            self.expect_at_least(
                program, "limits", "memory", parse_amount("memory", program.least_memory_limit)
            )
            if cpu_limit := submitted(program).limits.get("cpu"):
                self.expect_at_least(program, "limits", "cpu", cpu_limit)
            for life in self.log.lives(program.name):
                limits = [sizes(pod, "memory")[1] for pod in life]
                if program.is_jvm and min(limits) < limits[0]:
                    self.faults.append(f"{program.name}: a running JVM's memory limit was lowered")
        self.expect_at_least(SLOW_STARTER, "requests", "cpu", submitted(SLOW_STARTER).requests["cpu"])

    def assert_no_harm(self):
        """The twins are held to the same standard: if one suffers, the comparison proves nothing."""
        self.expect_safe_sizes()
        for app, rollouts in self._rollouts.items():
            lives = self.log.lives(app)
            for life in lives:
                steps = itertools.groupby(describe(pod.spec.containers[0].resources) for pod in life)
                print(f"{life[0].metadata.name}: {' -> '.join(size for size, _ in steps)}")
            if deaths := self.log.deaths(app):
                self.faults.append(f"{app}: died of {deaths}")
            if len(lives) != 1 + rollouts:
                self.faults.append(f"{app}: {len(lives)} pods for {rollouts} rollouts")
        assert not self.faults, "\n".join(sorted(set(self.faults)))


def apps_of(programs):
    return [app for program in programs for app in (program.name, program.twin)]


@pytest.fixture
async def comparison(ns, kubeconfig, podfit, background):
    comparison = Comparison(ns, kubeconfig, podfit)
    background(comparison.log.follow())
    return comparison


async def test_with_no_history_nothing_is_lowered(ns, comparison):
    async def is_tempted_but_learning(program):
        request = submitted(program).requests["cpu"]
        await recommended(ns, program.name, lambda entry: 0 < entry.target.get("cpu", 0) < request)
        learning = await condition(ns, program.name, "LowConfidence")
        assert learning, "no LowConfidence"
        assert learning.is_true

    await comparison.start()
    await asyncio.gather(
        *(comparison.attempt(program.name, "idle", is_tempted_but_learning(program)) for program in PROGRAMS)
    )
    await rounds(comparison.running)
    await comparison.load_and_roll_out()
    await comparison.raise_the_servers_template()

    for program in PROGRAMS:
        for resource, request in submitted(program).requests.items():
            comparison.expect_at_least(program, "requests", resource, request)
        comparison.expect_at_least(program, "limits", "memory", submitted(program).limits["memory"])
    comparison.assert_no_harm()


async def test_with_idle_history_requests_fall_and_nothing_breaks(ns, comparison):
    def cpu_request_falls(program):
        request = submitted(program).requests["cpu"]
        return ns.wait_pods(program.name, 1, lambda pod: in_force(pod).requests["cpu"] < request, TIMEOUT)

    await ns.create(*(upstream_checkpoint(program.name, cpu=2, memory=60 * 2**20) for program in PROGRAMS))
    await comparison.start()
    await asyncio.gather(
        *(comparison.attempt(program.name, "idle", cpu_request_falls(program)) for program in BURSTABLE)
    )
    await rounds(comparison.running)
    await comparison.load_and_roll_out()
    await comparison.raise_the_servers_template()
    comparison.assert_no_harm()
