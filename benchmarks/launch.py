"""Starts components as the chart does: separate processes, with default flags."""

from pathlib import Path
from typing import TypeVar

from podfit.sandbox.component import Component, webhook_flags
from podfit.sandbox.credentials import Credentials
from podfit.sandbox.processes import ProcessGroup

C = TypeVar("C", bound=Component)


class Launcher:
    def __init__(self, processes: ProcessGroup, credentials: Credentials, kubeconfig: Path) -> None:
        self.processes = processes
        self.credentials = credentials
        self.kubeconfig = kubeconfig
        self.webhook_port = 0
        self._started: list[Component] = []

    async def start(self, command: str, *flags: str) -> Component:
        """Returns once it is ready."""
        return await self.start_as(Component, command, *flags)

    async def start_as(self, runner: type[C], command: str, *flags: str) -> C:
        if command in ("admission", "run"):
            serving = webhook_flags(self.credentials)
            self.webhook_port = int(dict(flag.partition("=")[::2] for flag in serving)["--port"])
            flags = (*serving, "--shutdown-delay=0s", *flags)
        component = runner(self.processes, command, flags, self.kubeconfig, "kube-system")
        self._started.append(component)
        await component.ready()
        return component

    def log_tails(self) -> str:
        return "\n".join(self.processes.log_tail(component.log_path.stem) for component in self._started)
