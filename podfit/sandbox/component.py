"""A `podfit ...` command as a child process, with its log and its metrics at hand."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from podfit.sandbox import SandboxError
from podfit.sandbox.credentials import Credentials, listen_address
from podfit.sandbox.processes import ProcessGroup, free_port

START_TIMEOUT_SECONDS = 120


def webhook_flags(credentials: Credentials, host: str = "127.0.0.1") -> list[str]:
    """Flags that make the webhook serve on a free port, and register itself by URL."""
    port = free_port()
    return [
        f"--bind-address={listen_address(host)}",
        f"--port={port}",
        "--register-by-url",
        f"--webhook-address=https://{host}",
        f"--webhook-port={port}",
        f"--client-ca-file={credentials.ca_file}",
        f"--tls-cert-file={credentials.cert_file}",
        f"--tls-private-key={credentials.key_file}",
    ]


class Endpoint:
    """A free loopback address for a component's probes and metrics, and a way to read them."""

    def __init__(self) -> None:
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"

    async def fetch(self, path: str) -> str:
        timeout = aiohttp.ClientTimeout(total=30)
        async with aiohttp.request("GET", self.url + path, timeout=timeout, raise_for_status=True) as answer:
            return await answer.text()

    async def samples(self, prefix: str = "") -> list[Sample]:
        lines = (await self.fetch("/metrics")).splitlines(keepends=True)
        families = text_string_to_metric_families("".join(line for line in lines if line.startswith(prefix)))
        return [sample for family in families for sample in family.samples]

    async def metric(self, name: str, /, **labels: str) -> float:
        """The sum of the series of this name that have these labels; 0 if there are none."""
        samples = await self.samples(name)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class Component(Endpoint):
    """`namespace` is the one it believes it is installed in, where its Leases go."""

    def __init__(
        self, processes: ProcessGroup, command: str, flags: Sequence[str], kubeconfig: Path, namespace: str
    ) -> None:
        super().__init__()
        self._processes = processes
        self._name = f"{command}-{self.port}"
        address = [f"--kubeconfig={kubeconfig}", f"--address={self.address}"]
        self._command = [sys.executable, "-m", "podfit", command, *address, *flags]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PODFIT_")}
        self._environment = inherited | {"NAMESPACE": namespace}
        self.start()

    def start(self) -> None:
        """Starts it again after `stop`, with the same flags and ports. The log continues."""
        self.process = self._processes.start(self._name, self._command, self._environment)

    async def stop(self, signal_number: int = signal.SIGTERM) -> int:
        """Returns the exit status."""
        self.process.send_signal(signal_number)
        return await self.exited()

    async def exited(self) -> int:
        return await asyncio.to_thread(self.process.wait, START_TIMEOUT_SECONDS)

    async def ready(self) -> None:
        deadline = asyncio.get_running_loop().time() + START_TIMEOUT_SECONDS
        while self.process.poll() is None and asyncio.get_running_loop().time() < deadline:
            try:
                await self.fetch("/ready")
                return
            except (aiohttp.ClientError, TimeoutError):
                await asyncio.sleep(0.1)
        raise SandboxError(f"podfit did not turn ready:\n{self._processes.log_tail(self._name, 30)}")

    @property
    def log_path(self) -> Path:
        return self._processes.log_path(self._name)

    @property
    def log(self) -> str:
        return self.log_path.read_text()
