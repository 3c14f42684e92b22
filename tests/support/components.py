"""Real podfit components, confined to one test's namespace so that tests can share a cluster."""

import asyncio
import contextlib
import logging
import os
from unittest import mock

from podfit.components import settings_class_of, specs_of
from podfit.sandbox.component import Component, Endpoint, webhook_flags
from podfit.sandbox.credentials import Credentials
from podfit.sandbox.processes import ProcessGroup
from tests.support.namespace import ignoring_absence
from tests.support.waiting import eventually
from vpa_core.kube import kinds
from vpa_core.log import LineFormatter
from vpa_core.runtime.flags import read_flags
from vpa_core.runtime.process import Process


class InProcess(Endpoint):
    """A command running in the test's own event loop, which spares the second it takes to start Python."""

    def __init__(self, command, flags):
        super().__init__()
        settings = read_flags(settings_class_of(command), [f"--address={self.address}", *flags])
        self.process = Process(settings, specs_of(command))
        self.task = asyncio.create_task(self.process.run())

    async def ready(self):
        await eventually(lambda: self.task.done() or self.process.unready_reason() is None)
        if self.task.done():
            self.task.result()

    async def stop(self):
        """As SIGTERM does."""
        self.process.stop()
        await self.task

    async def kill(self):
        """Stops it without draining. Raises whatever it died of, if it has died already."""
        self.task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self.task


class Podfit:
    def __init__(self, ns, kubeconfig, caplog, webhook_host="127.0.0.1"):
        self._caplog = caplog
        self.ns = ns
        self._kubeconfig = kubeconfig
        self._webhook_host = webhook_host
        self._spawned = []
        self._exits = contextlib.AsyncExitStack()

    async def __aenter__(self):
        self._exits.enter_context(mock.patch.dict(os.environ, NAMESPACE=self.ns.name))
        self._exits.push_async_callback(self._unregister_webhook)
        self._processes = self._exits.enter_context(ProcessGroup())
        self._caplog.set_level(logging.INFO)
        self.credentials = Credentials(self._processes.directory, [self._webhook_host])
        return self

    async def __aexit__(self, *_):
        print(f"--- in process\n{self._log_of(self._caplog.get_records('call'))}")
        for component in self._spawned:
            print(f"--- {component.log_path.name}\n{component.log}")  # pytest shows it if the test failed
        await self._exits.aclose()

    @property
    def log(self):
        """What the in-process components have logged."""
        return self._log_of(self._caplog.records)

    @staticmethod
    def _log_of(records):
        return "\n".join(map(LineFormatter(as_json=False).format, records))

    async def _unregister_webhook(self):
        with ignoring_absence():
            await self.ns.delete(kinds.WEBHOOK_CONFIGURATION, self.ns.name)

    def flags(self, command):
        """What confines `command` to the namespace."""
        flags = [f"--vpa-object-namespace={self.ns.name}"]
        if command in ("admission", "run"):
            flags.append(f"--webhook-config-name={self.ns.name}")
            flags += webhook_flags(self.credentials, self._webhook_host)
            flags.append("--shutdown-delay=0s")
            # On a busy machine the default can pass, and the API server then admits the pod unsized.
            flags.append("--webhook-timeout-seconds=30")
        if command != "admission":
            flags.append(f"--leader-elect-resource-namespace={self.ns.name}")
        return flags

    async def start(self, command, *flags, kubeconfig=None, wait=True):
        """As `spawn`, but in this process."""
        flags = [f"--kubeconfig={kubeconfig or self._kubeconfig}", *self.flags(command), *flags]
        component = InProcess(command, flags)
        self._exits.push_async_callback(component.kill)
        if wait:
            await component.ready()
        return component

    async def spawn(self, command, *flags, kubeconfig=None, wait=True):
        """Runs `podfit COMMAND FLAGS` as a process, and returns its Component once it is ready."""
        flags = [*self.flags(command), *flags]
        component = Component(self._processes, command, flags, kubeconfig or self._kubeconfig, self.ns.name)
        self._spawned.append(component)
        if wait:
            await component.ready()
        return component
