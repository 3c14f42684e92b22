"""A usage monitor on its own, and a pace that suits tests."""

import asyncio
import contextlib
import os
import time
from unittest import mock

import yaml
from prometheus_client import CollectorRegistry

from podfit.sandbox import objects
from podfit.sandbox.credentials import kubeconfig as write_kubeconfig
from vpa_core.api.scope import Scope
from vpa_core.cluster.caches import Cluster, Extras
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials
from vpa_core.runtime.flags import read_flags
from vpa_core.runtime.kubelet_settings import KubeletSettings
from vpa_core.usage import pace
from vpa_core.usage.monitor import UsageMonitor

RBAC = "rbac.authorization.k8s.io/v1"
KUBELET_RIGHTS = [{"apiGroups": [""], "resources": ["nodes/stats", "nodes/metrics"], "verbs": ["get"]}]
QUICK = {
    "SAMPLE": 1.0,
    "SUMMARY": 1.0,
    "URGENT": 0.3,
    "SOON": 0.3,
    "CREEPING": 0.3,
    "PAGE": 1.0,
    "RARE_PAGE": 2.0,
    "RETRY": 0.5,
    "LONGEST_RETRY": 1.0,
    "PUBLISH": 0.5,
    "API_QUIET": 0.5,
    "API_PROBE": 0.3,
    "API_LIST": 2.0,
}


def quicken(monkeypatch, **changes):
    """Has monitors in this process read about once a second, which is how often the sandbox samples."""
    for name, seconds in (QUICK | changes).items():
        monkeypatch.setattr(pace, name, seconds)


async def token_kubeconfig(ns, kubeconfig, directory, rules):
    """Of a new service account with these rights in the whole cluster."""
    subjects = [{"kind": "ServiceAccount", "name": "reader", "namespace": ns.name}]
    reference = {"kind": "ClusterRole", "name": ns.name}
    await ns.create(
        objects.manifest(RBAC, "ClusterRole", ns.name, rules=rules),
        objects.manifest(RBAC, "ClusterRoleBinding", ns.name, roleRef=reference, subjects=subjects),
        objects.manifest("v1", "ServiceAccount", "reader"),
    )
    path = f"/api/v1/namespaces/{ns.name}/serviceaccounts/reader/token"
    token = (await ns.client.create(path, {"spec": {}}, dict))["status"]["token"]
    cluster = yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]
    (directory / "reader").write_bytes(write_kubeconfig(cluster, {"token": token}))
    return directory / "reader"


class Monitored:
    """Follows the pods of a namespace whose VPA is not Off. The caches are the administrator's."""

    def __init__(self, ns, client, flags):
        self.cluster = Cluster(ns.client, Scope(ns.name), Extras.SIZING_CONTEXT)
        self.registry = CollectorRegistry()
        self.told = []
        self.monitor = UsageMonitor(
            client=client,
            cluster=self.cluster,
            settings=read_flags(KubeletSettings, flags),
            registry=self.registry,
            is_wanted=self._is_wanted,
            on_signal=lambda pod, signals: self.told.append((pod.metadata.labels["app"], signals["app"])),
            clock=time.time,
        )

    def _is_wanted(self, pod):
        return any(vpa.spec.update_policy.update_mode != "Off" for vpa in self.cluster.pods.vpas_of(pod))

    def signals(self, pod):
        """Raises LookupError while there are none."""
        return self.monitor.signals(pod)["app"]

    def last(self, pod):
        return self.signals(pod).samples[-1]

    def coverage(self):
        """By node: the source, whether it gives throttling and stalls, and the problem."""
        return {node: group.coverage for group in self.monitor.coverage() for node in group.examples}


@contextlib.asynccontextmanager
async def monitoring(ns, kubeconfig, *flags):
    async with (
        KubeClient.connect(await load_credentials(str(kubeconfig))) as client,
        asyncio.TaskGroup() as tasks,
    ):
        monitored = Monitored(ns, client, flags)
        caches = tasks.create_task(monitored.cluster.run())
        await monitored.cluster.synced.wait()
        monitor = tasks.create_task(monitored.monitor.run())
        with mock.patch.dict(os.environ, NAMESPACE=ns.name):
            yield monitored
        monitor.cancel()
        caches.cancel()
