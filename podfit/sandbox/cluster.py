"""Puts the sandbox together: control plane, CRDs, simulated nodes and metrics."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from podfit.sandbox import DEFAULT_VERSION, SandboxError, metrics_api
from podfit.sandbox.binaries import find_binaries
from podfit.sandbox.control_plane import ControlPlane
from podfit.sandbox.namespace import Namespace
from podfit.sandbox.objects import Json
from podfit.sandbox.processes import ProcessGroup
from podfit.sandbox.simulator import Simulator
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.errors import ApiError

SERVED_WITHIN_SECONDS = 60


@dataclass(frozen=True)
class Sandbox:
    control_plane: ControlPlane
    processes: ProcessGroup
    client: KubeClient

    @property
    def kubeconfig(self) -> Path:
        return self.control_plane.kubeconfig

    async def restart_api_server(self, down_seconds: float = 0) -> None:
        self.control_plane.stop_api_server()
        await asyncio.sleep(down_seconds)
        await self.control_plane.start_api_server()


@contextlib.asynccontextmanager
async def open_sandbox(
    nodes: Sequence[Json] = (),
    *,
    version: str = DEFAULT_VERSION,
    controllers: bool = True,
    simulator: bool = True,
    audit_log: Path | None = None,
) -> AsyncIterator[Sandbox]:
    """`controllers` are the controller manager and scheduler; `simulator` is the kubelets and metrics."""
    binaries = await find_binaries(version)
    async with contextlib.AsyncExitStack() as stack:
        processes = stack.enter_context(ProcessGroup())
        control_plane = ControlPlane(processes, binaries, audit_log)
        await control_plane.start_api_server()
        credentials = await load_credentials(str(control_plane.kubeconfig))
        client = await stack.enter_async_context(KubeClient.connect(credentials))
        await Namespace(client, "default").create(*crds(), *nodes)
        await wait_until_served(client, kinds.VPA.path(), kinds.CHECKPOINT.path())
        if simulator:
            await stack.enter_async_context(_simulating(client, control_plane))
        # Last, because the garbage collector and quota look for new APIs only twice a minute.
        if controllers:
            control_plane.start_controllers()
        yield Sandbox(control_plane, processes, client)


def crds() -> list[Json]:
    """From the wheel, which carries a copy, or else from the checkout."""
    packaged = Path(__file__).parent / "crds"
    directory = packaged if packaged.is_dir() else Path(__file__).parents[2] / "deploy" / "crds"
    return [yaml.safe_load(path.read_bytes()) for path in sorted(directory.glob("vertical*.yaml"))]


async def wait_until_served(client: KubeClient, *paths: str) -> None:
    deadline = asyncio.get_running_loop().time() + SERVED_WITHIN_SECONDS
    for path in paths:
        while True:
            try:
                await client.request("GET", path)
                break
            except ApiError as error:
                if asyncio.get_running_loop().time() > deadline:
                    raise SandboxError(f"The API server does not serve {path}: {error}") from error
            await asyncio.sleep(0.1)


@contextlib.asynccontextmanager
async def _simulating(client: KubeClient, control_plane: ControlPlane) -> AsyncIterator[None]:
    simulator = Simulator(client, control_plane.credentials)
    tls = control_plane.credentials.server_context()
    async with metrics_api.serve_metrics(simulator.usage, tls, "127.0.0.1") as port:
        apis = (metrics_api.RESOURCE_API, metrics_api.EXTERNAL_API)
        await Namespace(client, "default").create(*metrics_api.registration("127.0.0.1", port, apis))
        await wait_until_served(client, *map(kinds.discovery_path, apis))
        # Not a TaskGroup, which would wrap whatever the caller's block raises in an ExceptionGroup.
        running = asyncio.create_task(simulator.run())
        try:
            yield
        finally:
            running.cancel()
            await asyncio.wait([running])
            if not running.cancelled():
                running.result()
