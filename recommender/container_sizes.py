"""Each container's request, target and usage as gauges (--container-metrics)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from recommender.sources.usage import Usage
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.vpa import Vpa

Row = tuple[str, tuple[str, str, str, str], float]
"""The gauge, its label values, and its value."""

_LABELS = ("vpa_namespace", "vpa_name", "container", "resource")
_GAUGES = {"request": "The mean request", "target": "The published target", "usage": "The mean usage"}
_UNITS = {CPU: 1000, MEMORY: 1}


class ContainerSizes(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self.rows: list[Row] = []
        registry.register(self)

    def collect(self) -> Iterable[GaugeMetricFamily]:
        families = {
            gauge: GaugeMetricFamily(
                f"podfit_recommender_container_{gauge}",
                f"{what} of a VPA's container, in cores or bytes. Needs --container-metrics.",
                labels=_LABELS,
            )
            for gauge, what in _GAUGES.items()
        }
        for gauge, labels, value in self.rows:
            families[gauge].add_metric(labels, value)
        return families.values()


def rows(vpa: Vpa, pods: Iterable[Pod], usage: Usage) -> list[Row]:
    amounts: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
    for gauge, container, resource, amount in _amounts(vpa, pods, usage):
        if amount is not None and resource in _UNITS:
            amounts[gauge, container, resource].append(amount)
    return [
        (gauge, (*vpa.key, container, resource), fmean(values) / _UNITS[resource])
        for (gauge, container, resource), values in amounts.items()
    ]


def _amounts(vpa: Vpa, pods: Iterable[Pod], usage: Usage) -> Iterator[tuple[str, str, str, int | None]]:
    for entry in vpa.status.recommendation.container_recommendations:
        for resource, amount in entry.target.items():
            yield "target", entry.container_name, resource, amount
    for pod in filter(lambda pod: pod.is_live, pods):
        for container in pod.long_running:
            for resource, amount in pod.effective_resources(container).requests.items():
                yield "request", container.name, resource, amount
        for sample in usage.get(pod.key, ()):
            yield "usage", sample.container, CPU, sample.cpu
            yield "usage", sample.container, MEMORY, sample.memory
