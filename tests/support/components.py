"""Real podfit components, confined to one test's namespace so that tests can share a cluster."""

from podfit.sandbox.component import Component, webhook_flags
from podfit.sandbox.credentials import Credentials
from podfit.sandbox.processes import ProcessGroup
from tests.support.namespace import ignoring_absence
from vpa_core.kube import kinds


class Podfit:
    def __init__(self, ns, kubeconfig, webhook_host="127.0.0.1"):
        self._ns = ns
        self._kubeconfig = kubeconfig
        self._webhook_host = webhook_host
        self._spawned = []

    async def __aenter__(self):
        self._processes = ProcessGroup()
        self.credentials = Credentials(self._processes.directory, [self._webhook_host])
        return self

    async def __aexit__(self, *_):
        for component in self._spawned:
            print(f"--- {component.log_path.name}\n{component.log}")  # pytest shows it if the test failed
        self._processes.close()
        with ignoring_absence():
            await self._ns.delete(kinds.WEBHOOK_CONFIGURATION, self._ns.name)

    def flags(self, command):
        """What confines `command` to the namespace."""
        flags = [f"--vpa-object-namespace={self._ns.name}"]
        if command in ("admission", "run"):
            flags.append(f"--webhook-config-name={self._ns.name}")
            flags += webhook_flags(self.credentials, self._webhook_host)
        return flags

    async def spawn(self, command, *flags, kubeconfig=None, wait=True):
        """Runs `podfit COMMAND FLAGS` as a process, and returns its Component once it is ready."""
        flags = [*self.flags(command), *flags]
        component = Component(self._processes, command, flags, kubeconfig or self._kubeconfig, self._ns.name)
        self._spawned.append(component)
        if wait:
            await component.ready()
        return component
