"""Live usage from external.metrics.k8s.io (--use-external-metrics)."""

import asyncio
from collections.abc import Iterator
from datetime import datetime

from recommender.controller.context import Context
from recommender.sources.outage import Outage
from recommender.sources.selectors import read_selector, selector_text
from recommender.sources.usage import Sample, Usage, read_amount
from vpa_core.api.meta import NO_LABELS, Labels, View
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY, Quantity
from vpa_core.api.vpa import Vpa
from vpa_core.kube.errors import ApiError
from vpa_core.kube.kinds import Kind

_GROUP = "external.metrics.k8s.io"


class _Value(View, frozen=True):
    timestamp: datetime
    value: Quantity
    metric_labels: Labels = NO_LABELS
    window: int | None = None


class _Values(View, frozen=True):
    items: tuple[_Value, ...] | None = None


class ExternalMetrics:
    """Asks for each pod by its workload's selector plus `pod=<name>`, which adapters are set up for."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._outage = Outage(_GROUP, "Check the adapter and the names of the metrics.", context.metrics)
        label = context.settings.container_name_label
        self._container_labels = ("container", label) if label == "name" else (label,)

    async def read(self) -> Usage:
        usage: Usage = {}
        errors: list[ApiError] = []
        vpas = (vpa for vpa, _ in self._context.registry)
        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._context.settings.update_worker_count):
                tasks.create_task(self._read_each(vpas, usage, errors))
        if errors:
            self._outage.failed(errors[0])
        else:
            self._outage.succeeded()
        return usage

    async def _read_each(self, vpas: Iterator[Vpa], usage: Usage, errors: list[ApiError]) -> None:
        """A failed query loses only the rest of its own workload's samples."""
        context = self._context
        for vpa in vpas:
            # A round may take long at the rate limit, and is not stuck while it moves.
            context.heartbeat.beat(context.settings.recommender_interval)
            pods = [pod for pod in context.cluster.pods.pods_of(vpa) if pod.status.phase == "Running"]
            if not pods:
                continue
            try:
                selector = await read_selector(context.client, context.cluster, vpa)
                for pod in pods:
                    usage[pod.key] = await self._read_pod(pod, selector_text(selector))
            except ApiError as error:
                errors.append(error)

    async def _read_pod(self, pod: Pod, selector: str) -> list[Sample]:
        query = {"labelSelector": ",".join(filter(None, (selector, f"pod={pod.metadata.name}")))}
        found: dict[str, dict[str, _Value]] = {}
        for resource, metric in self._context.settings.external_metrics().items():
            path = Kind(f"{_GROUP}/v1beta1", "ExternalMetricValueList", metric).path(pod.metadata.namespace)
            for item in (await self._context.client.get(path, _Values, query)).items or ():
                if container := next(filter(None, map(item.metric_labels.get, self._container_labels)), None):
                    found.setdefault(container, {})[resource] = item
        return [_sample(container, values) for container, values in found.items()]


def _sample(container: str, values: dict[str, _Value]) -> Sample:
    first = next(iter(values.values()))
    used = {resource: read_amount(resource, item.value.text) for resource, item in values.items()}
    return Sample(container, first.timestamp.timestamp(), first.window or 0, used.get(CPU), used.get(MEMORY))
