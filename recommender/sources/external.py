"""Live usage from external.metrics.k8s.io (--use-external-metrics)."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from recommender.controller.registry import VpaRegistry
from recommender.settings import Settings
from recommender.sources.outage import Outage
from recommender.sources.selectors import read_selector, selector_text
from recommender.sources.usage import Sample, Usage
from recommender.upstream_metrics import UpstreamMetrics
from vpa_core.api.meta import NO_LABELS, Labels, View
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY, Quantity
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.kinds import Kind
from vpa_core.runtime.component import Heartbeat
from vpa_core.usage.metrics_api import read_amount

_GROUP = "external.metrics.k8s.io"


class _Value(View, frozen=True):
    timestamp: datetime
    value: Quantity
    metric_labels: Labels = NO_LABELS
    window: int | None = None


class _Values(View, frozen=True):
    items: tuple[_Value, ...] | None = None


@dataclass(kw_only=True)
class ExternalMetrics:
    """Asks for each pod by its workload's selector plus `pod=<name>`, which adapters are set up for."""

    settings: Settings
    client: KubeClient
    cluster: Cluster
    registry: VpaRegistry
    heartbeat: Heartbeat
    metrics: UpstreamMetrics

    def __post_init__(self) -> None:
        self._outage = Outage(_GROUP, "Check the adapter and the names of the metrics.", self.metrics)
        label = self.settings.container_name_label
        self._container_labels = ("container", label) if label == "name" else (label,)

    async def read(self) -> Usage:
        usage: Usage = {}
        errors: list[ApiError] = []
        vpas = (vpa for vpa, _ in self.registry)
        async with asyncio.TaskGroup() as tasks:
            for _ in range(self.settings.update_worker_count):
                tasks.create_task(self._read_each(vpas, usage, errors))
        if errors:
            self._outage.failed(errors[0])
        else:
            self._outage.succeeded()
        return usage

    async def _read_each(self, vpas: Iterator[Vpa], usage: Usage, errors: list[ApiError]) -> None:
        """A failed query loses only the rest of its own workload's samples."""
        for vpa in vpas:
            # At the rate limit a round can take long. Progress keeps the health check passing.
            self.heartbeat.beat(self.settings.recommender_interval)
            pods = [pod for pod in self.cluster.pods.pods_of(vpa) if pod.status.phase == "Running"]
            if not pods:
                continue
            try:
                selector = await read_selector(self.client, self.cluster, vpa)
                for pod in pods:
                    usage[pod.key] = await self._read_pod(pod, selector_text(selector))
            except ApiError as error:
                errors.append(error)

    async def _read_pod(self, pod: Pod, selector: str) -> list[Sample]:
        query = {"labelSelector": ",".join(filter(None, (selector, f"pod={pod.metadata.name}")))}
        found: dict[str, dict[str, _Value]] = {}
        for resource, metric in self.settings.external_metrics().items():
            path = Kind(f"{_GROUP}/v1beta1", "ExternalMetricValueList", metric).path(pod.metadata.namespace)
            for item in (await self.client.get(path, _Values, query)).items or ():
                if container := next(filter(None, map(item.metric_labels.get, self._container_labels)), None):
                    found.setdefault(container, {})[resource] = item
        return [_sample(container, values) for container, values in found.items()]


def _sample(container: str, values: dict[str, _Value]) -> Sample:
    first = next(iter(values.values()))
    used = {resource: read_amount(resource, item.value.text) for resource, item in values.items()}
    return Sample(container, first.timestamp.timestamp(), first.window or 0, used.get(CPU), used.get(MEMORY))
