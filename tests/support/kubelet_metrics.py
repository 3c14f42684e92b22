"""A stand-in for metrics-server, which serves what the real kubelets measure."""

import asyncio
import contextlib
from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families

from podfit.sandbox import metrics_api
from podfit.sandbox.cluster import wait_until_served
from podfit.sandbox.credentials import Credentials, listen_address
from podfit.sandbox.namespace import Namespace, kind_of
from podfit.sandbox.objects import Json
from tests.support.waiting import eventually
from vpa_core.kube import kinds
from vpa_core.usage.metrics_api import read_pod_usage

CPU_SERIES = "container_cpu_usage_seconds_total"
MEMORY_SERIES = "container_memory_working_set_bytes"
WINDOW_SECONDS = 15  # about how often a kubelet takes a reading
IDLE_MILLICORES = 20


@contextlib.asynccontextmanager
async def metrics_from_kubelets(client, host, directory):
    tls = Credentials(directory, [host]).server_context()
    async with metrics_api.serve_metrics(KubeletUsage(client).read, tls, listen_address(host)) as port:
        manifests = metrics_api.registration(host, port, [metrics_api.RESOURCE_API])
        system = Namespace(client, metrics_api.SERVICE["namespace"])
        await system.create(*manifests)
        try:
            await wait_until_served(client, kinds.POD_METRICS.path())
            yield
        finally:
            for manifest in reversed(manifests):
                await system.delete(kind_of(manifest), manifest["metadata"]["name"])


async def measured_idle(ns, app):
    """Waits until the app's one pod is Ready, and its start-up has left the metrics."""
    (pod,) = await ns.wait_pods(app, 1, timeout=120)

    async def is_idle():
        await asyncio.sleep(1)  # each look scrapes the kubelets
        usage = await read_pod_usage(ns.client, pod.key)
        return usage and all(used["cpu"] < IDLE_MILLICORES for used in usage.values())

    await eventually(is_idle, timeout=120)


class KubeletUsage:
    """CPU is the rate between the last two readings, so a container appears on its second."""

    def __init__(self, client):
        self._client = client
        self._counters = {}
        self._millicores = {}

    async def read(self):
        containers, taken = defaultdict(dict), {}
        for (series, key), sample in (await self._scrape()).items():
            if series == CPU_SERIES:
                self._note_cpu(key, sample)
            elif key in self._millicores:
                containers[key[:2]][key[2]] = {"cpu": self._millicores[key], "memory": int(sample.value)}
                taken[key[:2]] = float(sample.timestamp)
        pods = (await self._client.get(kinds.POD.path(), Json))["items"]
        return [
            metrics_api.PodUsage(
                *key, pod["metadata"].get("labels", {}), taken[key], containers[key], WINDOW_SECONDS
            )
            for pod in pods
            if (key := (pod["metadata"]["namespace"], pod["metadata"]["name"])) in containers
        ]

    def _note_cpu(self, key, sample):
        last = self._counters.get(key, sample)
        seconds = float(sample.timestamp) - float(last.timestamp)
        if seconds > 0 and sample.value >= last.value:
            self._millicores[key] = round(1000 * (sample.value - last.value) / seconds)
        self._counters[key] = sample

    async def _scrape(self):
        samples = {}
        for node in (await self._client.get(kinds.NODE.path(), Json))["items"]:
            path = kinds.NODE.path(name=node["metadata"]["name"], subresource="proxy") + "/metrics/resource"
            for family in text_string_to_metric_families((await self._client.request("GET", path)).decode()):
                for sample in family.samples:
                    if sample.name in (CPU_SERIES, MEMORY_SERIES):
                        key = tuple(sample.labels[label] for label in ("namespace", "pod", "container"))
                        samples[sample.name, key] = sample
        return samples
