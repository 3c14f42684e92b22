"""The sandbox's API server, without controllers: the benchmarks create every object themselves."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

from benchmarks.launch import Launcher
from benchmarks.workload import App, nodes
from podfit.sandbox import objects
from podfit.sandbox.cluster import open_sandbox
from podfit.sandbox.namespace import kind_of
from podfit.sandbox.objects import Json
from vpa_core.kube.client import MERGE_PATCH, KubeClient

T = TypeVar("T")

_WRITERS = 16


@asynccontextmanager
async def real_cluster(pods: int, *, kubelets: bool) -> AsyncIterator[tuple[KubeClient, Launcher]]:
    """With nodes for this many pods."""
    async with open_sandbox(nodes(pods), controllers=False, simulator=kubelets) as sandbox:
        launcher = Launcher(sandbox.processes, sandbox.control_plane.credentials, sandbox.kubeconfig)
        try:
            yield sandbox.client.within(120), launcher
        except Exception as error:
            error.add_note(launcher.log_tails())
            raise


async def concurrently(work: Callable[[T], Awaitable[object]], items: Iterable[T]) -> None:
    remaining = iter(items)

    async def worker() -> None:
        for item in remaining:
            await work(item)

    async with asyncio.TaskGroup() as tasks:
        for _ in range(_WRITERS):
            tasks.create_task(worker())


async def create(client: KubeClient, *manifests: Json) -> None:
    """A pod's or a VPA's status takes a second request."""
    for manifest in manifests:
        kind, metadata = kind_of(manifest), manifest["metadata"]
        await client.request("POST", kind.path(metadata.get("namespace", "")), manifest)
        if kind.name in ("Pod", "VerticalPodAutoscaler") and "status" in manifest:
            path = kind.path(metadata["namespace"], metadata["name"], "status")
            await client.request("PATCH", path, {"status": manifest["status"]}, MERGE_PATCH)


async def create_namespaces(client: KubeClient, apps: Sequence[App]) -> None:
    names = {app.namespace for app in apps}
    await create(client, *(objects.manifest("v1", "Namespace", name) for name in names))
