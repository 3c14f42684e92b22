"""Past container usage from cAdvisor's series in Prometheus, under the label names that the server uses."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from recommender.history.tuning import amount
from vpa_core.prometheus import PrometheusClient, PrometheusError, Series, quote


@dataclass(frozen=True, slots=True)
class SeriesNames:
    """The defaults are upstream's, and date from before Kubernetes 1.16."""

    cpu_metric: str = "container_cpu_usage_seconds_total"
    memory_metric: str = "container_memory_working_set_bytes"
    job: str = "kubernetes-cadvisor"
    namespace_label: str = "namespace"
    pod_label: str = "pod_name"
    container_label: str = "name"

    def selector(self, namespace: str | None = None) -> str:
        terms = [f'{self.pod_label}!=""', f'{self.container_label}!=""', f'{self.container_label}!="POD"']
        if self.job:
            terms.append(f"job={quote(self.job)}")
        if namespace is not None:
            terms.append(f"{self.namespace_label}={quote(namespace)}")
        return "{" + ", ".join(terms) + "}"

    def candidates(self) -> Iterator["SeriesNames"]:
        """A name that was set is used as it is. For one left at its default, today's is tried too."""
        default = SeriesNames()
        jobs = [self.job, ""] if self.job == default.job else [self.job]
        pods = ["pod", self.pod_label] if self.pod_label == default.pod_label else [self.pod_label]
        containers = [self.container_label]
        if self.container_label == default.container_label:
            containers.insert(0, "container")
        for job, pod, container in itertools.product(jobs, pods, containers):
            yield replace(self, job=job, pod_label=pod, container_label=container)


@dataclass(slots=True)
class PastUsage:
    """One container of one pod, as (time, amount) in time order."""

    cpu: list[tuple[float, int]] = field(default_factory=list)
    memory: list[tuple[float, int]] = field(default_factory=list)


async def discover(client: PrometheusClient, names: SeriesNames, start: float, end: float) -> SeriesNames:
    """The first of the candidate names under which Prometheus has series."""
    for candidate in names.candidates():
        selector = candidate.memory_metric + candidate.selector()
        if await client.label_values(candidate.namespace_label, selector, start, end):
            return candidate
    raise PrometheusError(f"Prometheus has no series like {names.memory_metric}{names.selector()}")


async def read_usage(
    client: PrometheusClient, names: SeriesNames, namespace: str, start: float, end: float, step: int
) -> dict[tuple[str, str], PastUsage]:
    """By pod and container: the mean CPU and the peak memory of each `step` seconds."""
    window = f"{names.selector(namespace)}[{step}s]"
    # A restart or a second scrape job gives one container several series.
    merge = f"max by ({names.pod_label}, {names.container_label})"
    cpu_query = f"{merge} (rate({names.cpu_metric}{window}))"
    memory_query = f"{merge} (max_over_time({names.memory_metric}{window}))"

    usage: dict[tuple[str, str], PastUsage] = {}

    def entry(series: Series) -> PastUsage:
        key = series.labels.get(names.pod_label, ""), series.labels.get(names.container_label, "")
        return usage.setdefault(key, PastUsage())

    for series in await client.query_range(cpu_query, start, end, step):
        entry(series).cpu = _amounts(series, 1000)
    for series in await client.query_range(memory_query, start, end, step):
        entry(series).memory = _amounts(series, 1)
    return usage


async def read_requests(
    client: PrometheusClient, namespace: str, start: float, end: float, step: int
) -> dict[tuple[str, str], PastUsage]:
    """From kube-state-metrics, by pod and container. Empty if Prometheus does not have those."""
    requests: dict[tuple[str, str], PastUsage] = {}
    selector = f'kube_pod_container_resource_requests{{namespace={quote(namespace)}, resource=~"cpu|memory"}}'
    query = f"max by (pod, container, resource) (max_over_time({selector}[{step}s]))"
    for series in await client.query_range(query, start, end, step):
        key = series.labels.get("pod", ""), series.labels.get("container", "")
        entry = requests.setdefault(key, PastUsage())
        if series.labels.get("resource") == "cpu":
            entry.cpu = [(time, round(nanocores / 1e6)) for time, nanocores in _amounts(series, 10**9)]
        else:
            entry.memory = _amounts(series, 1)
    return requests


def _amounts(series: Series, unit: int) -> list[tuple[float, int]]:
    values = ((time, float(text)) for time, text in series.points)
    return [(time, amount(value * unit)) for time, value in values if 0 <= value < math.inf]
