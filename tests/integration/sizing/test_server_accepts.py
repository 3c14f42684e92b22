"""The API server judges, by dry run, the sizes given to generated pods under generated namespace limits."""

import asyncio
import copy
import uuid
from contextlib import AsyncExitStack

import pytest
from hypothesis import event, given, note, settings

from podfit.sandbox import objects
from podfit.sandbox.namespace import Namespace
from tests.support.sizing import OPTIONS, shapes, used_by
from tests.support.sizing_strategies import DEPTH, worlds
from tests.support.waiting import eventually
from vpa_core.api.codec import convert
from vpa_core.api.namespace_limits import LimitRange, ResourceQuota
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import RESOURCES
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.capabilities import read_server_version
from vpa_core.kube import kinds
from vpa_core.kube.client import DRY_RUN, JSON_PATCH, KubeClient
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.errors import ApiError
from vpa_core.sizing.create import size_new_pod
from vpa_core.sizing.fit.qos import qos_class
from vpa_core.sizing.fit.quota import applies, usage
from vpa_core.sizing.patch import resource_operations
from vpa_core.sizing.running_pod import size_running_pod, with_requests
from vpa_core.sizing.unboost import boosted_containers, unboost


@pytest.fixture(scope="module")
def judge(kubeconfig):
    """Hypothesis calls plain functions, so this module keeps a loop and a connection of its own."""
    stack = AsyncExitStack()

    async def connect():
        client = await stack.enter_async_context(KubeClient.connect(await load_credentials(str(kubeconfig))))
        return client, await read_server_version(client)

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        client, version = runner.run(connect())
        yield lambda world: runner.run(Trial(client, version, world).run())
        runner.run(stack.aclose())


@settings(max_examples=40 * DEPTH)
@given(worlds())
def test_a_pod_that_would_be_accepted_still_is_and_so_is_every_resize(judge, world):
    judge(world)


class Trial:
    def __init__(self, client, version, world):
        self.client, self.version, self.world = client, version, world
        self.ns = Namespace(client, f"test-{uuid.uuid4().hex[:8]}")
        self.vpa = convert(world["vpa"], Vpa)
        self.later_vpa = convert(world["vpa"] | {"status": {"recommendation": world["later"]}}, Vpa)
        self.limit_ranges = []

    async def run(self):
        await self.ns.create(objects.manifest("v1", "Namespace", self.ns.name))
        if not self.world["restricted later"]:
            await self.restrict()
        if stored := await self.create_sized():
            try:
                pod = await self.start(stored)
                if self.world["restricted later"]:
                    await self.restrict(pod)
                await self.resize(pod)
            finally:
                await self.ns.delete(kinds.POD, stored["metadata"]["name"])

    async def restrict(self, pod=None):
        if self.world["limits"]:
            manifest = objects.manifest("v1", "LimitRange", "limits", spec={"limits": self.world["limits"]})
            self.limit_ranges = [convert(await self.ns.create(manifest), LimitRange)]
        for index, spec in enumerate(self.world["quotas"]):
            quota = convert(await self.ns.create(objects.quota(name=f"quota-{index}", **spec)), ResourceQuota)
            counted = [pod] if pod and applies(quota, pod) else []
            status = {"hard": spec["hard"], "used": used_by(counted, spec["hard"])}
            await self.ns.patch(kinds.RESOURCE_QUOTA, f"quota-{index}", {"status": status}, "status")

    async def context(self, *pods):
        listed = await self.ns.items(kinds.RESOURCE_QUOTA) if self.world["quotas"] else []
        return SizingContext(
            limit_ranges=self.limit_ranges,
            quotas=[convert(item, ResourceQuota) for item in listed],
            replicas=self.world["replicas"],
            pods=pods,
            server_version=self.version,
        )

    async def submit(self, manifest, params=DRY_RUN):
        try:
            return await self.client.create(kinds.POD.path(self.ns.name), manifest, dict, params)
        except ApiError as error:
            if error.status not in (403, 422):
                raise
            note(str(error))
            return None

    async def create_sized(self):
        manifest = copy.deepcopy(self.world["pod"])
        manifest["spec"]["schedulerName"] = "nobody"
        defaulted = await self.submit(manifest)
        if defaulted is None:
            event("refused as submitted")
            return None
        # Kubernetes 1.33 drops pod-level resources, but only after the webhooks have seen them.
        arriving = {**manifest, "spec": manifest["spec"] | defaulted["spec"]}
        pod = convert(arriving, Pod)
        sizing = size_new_pod(pod, self.vpa, await self.context(), OPTIONS)
        note(f"{shapes(pod)} -> {shapes(sizing.pod)} {sizing.adjustments}")
        operations = resource_operations(pod, sizing.pod)
        sized = patched(arriving, operations)
        sized["metadata"]["annotations"].update(sizing.annotations)

        stored = await self.submit(sized, params=None)
        if stored is None:
            # The server's own cache of quotas can lag, and have let the first attempt through.
            assert await self.submit(manifest) is None
            return None
        report("created", operations, sizing)
        assert shapes(convert(stored, Pod)) == shapes(sizing.pod)
        assert stored["status"]["qosClass"] == qos_class(convert(stored, Pod))
        return stored

    async def start(self, stored):
        """Writes the status that a kubelet would."""

        def statuses(field):
            state = {"ready": True, "restartCount": 0, "imageID": "", "state": {"running": {}}}
            running = (c for c in stored["spec"].get(field, []) if c["name"] != "setup")
            return [{key: c[key] for key in ("name", "image", "resources")} | state for c in running]

        status = {
            "containerStatuses": statuses("containers"),
            "initContainerStatuses": statuses("initContainers"),
        }
        name = stored["metadata"]["name"]
        return convert(await self.ns.patch(kinds.POD, name, {"status": status}, "status"), Pod)

    async def resize(self, pod):
        async def counted_as_we_count_it():
            context = await self.context(pod)
            for quota in context.quotas:
                for name in quota.spec.hard:
                    assert quota.status.used.exact(name) == (usage(pod, name) if applies(quota, pod) else 0)
            return context

        around = await eventually(counted_as_we_count_it)
        boosted = boosted_containers(pod)
        used = {"app": 120 * 2**20, "worker": 2**20}
        for what, sizing in {
            "resized": size_running_pod(pod, self.later_vpa, around, OPTIONS),
            "guarded": size_running_pod(pod, self.later_vpa, around, OPTIONS, working_set=used),
            "rescued": size_running_pod(pod, self.later_vpa, around, OPTIONS, oom_killed=["app"]),
            "unboosted": unboost(pod, boosted, self.later_vpa, around, OPTIONS),
            "half unboosted": unboost(pod, sorted(boosted)[:1], self.vpa, around, OPTIONS),
            "unboosted with no VPA": unboost(pod, boosted, None, around, OPTIONS),
        }.items():
            note(f"{what}: {shapes(sizing.pod)} {sizing.adjustments}")
            report(what, await self.try_resize(pod, sizing.pod), sizing)
            assert sizing.obstacle is None or "unboosted" not in what or self.world["restricted later"]
        entries = self.later_vpa.status.recommendation.container_recommendations
        requests = {entry.container_name: {r: entry.target[r] for r in RESOURCES} for entry in entries}
        await self.try_resize(pod, with_requests(pod, requests, around))

    async def try_resize(self, pod, sized):
        if operations := resource_operations(pod, sized):
            path = kinds.POD.path(self.ns.name, pod.metadata.name, "resize")
            answer = await self.client.patch(path, operations, Pod, JSON_PATCH, DRY_RUN)
            assert shapes(answer) == shapes(sized)
        return operations


def patched(manifest, operations):
    manifest = copy.deepcopy(manifest)
    for operation in operations:
        *path, last = operation["path"].split("/")[1:]
        parent = manifest
        for step in path:
            parent = parent[int(step) if step.isdigit() else step]
        assert operation["op"] == "add"
        parent[last] = operation["value"]
    return manifest


def report(what, operations, sizing):
    """For --hypothesis-show-statistics, which tells whether the examples reach the rules."""
    if operations:
        event(what)
    for entry in sizing.adjustments if what in ("created", "resized") else ():
        event(f"{what}, with a note of {entry.reason}")
