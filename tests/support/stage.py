"""A podfit with default settings on a real kubelet, and cases that run under it side by side."""

import asyncio
import contextlib

from podfit.sandbox import objects
from tests.e2e.conftest import SERVICE_ACCOUNT, empty
from tests.support import programs
from tests.support.components import Podfit
from tests.support.namespace import Scratch
from tests.support.pod_log import PodLog
from tests.support.waiting import eventually
from tests.support.webhook import is_reached

TIMEOUT = 700
# A test cluster's kubelets sign their own certificates.
WITH_KUBELETS, METRICS_API_ONLY = "--kubelet-insecure-tls", "--read-kubelets=false"
DONE = {"exec": {"command": ["test", "-e", "/tmp/done"]}, "periodSeconds": 10, "timeoutSeconds": 20}


class Stage:
    def __init__(self, ns, kubeconfig, podfit):
        self.ns, self.kubeconfig, self.podfit, self.log = ns, kubeconfig, podfit, PodLog(ns)

    async def run(self, flag, *cases):
        following = asyncio.create_task(self.log.follow())
        try:
            self.running = await self.podfit.spawn("run", flag)
            await eventually(lambda: is_reached(self.ns))
            results = await asyncio.gather(*(case(self) for case in cases), return_exceptions=True)
        finally:
            following.cancel()
        return [
            f"{flag}, {case.__name__}: {error!r}" for case, error in zip(cases, results, strict=True) if error
        ]

    async def deploy(self, app, container):
        await self.ns.create(objects.deployment(app, container, replicas=1, terminationGracePeriodSeconds=1))

    async def pod(self, app, where):
        async def found():
            await asyncio.sleep(1)
            return next((life[-1] for life in self.log.lives(app) if where(life[-1])), None)

        return await eventually(found, timeout=TIMEOUT)

    async def exec(self, pod, *command):
        return await programs.Caller(self.ns, self.kubeconfig, pod.metadata.name).run(*command)

    def assert_unharmed(self, app):
        assert (len(self.log.lives(app)), self.log.deaths(app)) == (1, set())


@contextlib.asynccontextmanager
async def second_stage(ns, kubeconfig, caplog, host):
    async with Scratch(ns.client) as second, Podfit(second, kubeconfig, caplog, host) as podfit:
        await eventually(lambda: second.find(SERVICE_ACCOUNT, "default"))
        yield Stage(second, kubeconfig, podfit)
        await empty(second)
