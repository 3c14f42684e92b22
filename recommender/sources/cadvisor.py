"""Past container usage from cAdvisor's series in Prometheus, under the label names that the server uses."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from recommender.history.tuning import amount
from vpa_core.pacing import paced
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
    matchers: str = ""

    def selector(self, namespace: str | None = None) -> str:
        terms = [f'{self.pod_label}!=""', f'{self.container_label}!=""', f'{self.container_label}!="POD"']
        if self.job:
            terms.append(f"job={quote(self.job)}")
        if namespace is not None:
            terms.append(f"{self.namespace_label}={quote(namespace)}")
        return self.within_cluster(*terms)

    def within_cluster(self, *terms: str) -> str:
        return "{" + ", ".join(filter(None, (*terms, self.matchers))) + "}"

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
    shares: dict[float, float] = field(default_factory=dict)
    """By time, the share of a step in which it ran, where that is not all of it."""


async def discover(client: PrometheusClient, names: SeriesNames, start: float, end: float) -> SeriesNames:
    """The first of the candidate names under which Prometheus has series."""
    for candidate in names.candidates():
        selector = candidate.memory_metric + candidate.selector()
        if await client.label_values(candidate.namespace_label, selector, start, end):
            is_chosen = re.search(r"(^|,)\s*cluster\s*[=!]", names.matchers)
            clusters = [] if is_chosen else await client.label_values("cluster", selector, start, end)
            if len(clusters) > 1:
                raise PrometheusError(
                    f"Prometheus holds the clusters {', '.join(clusters[:5])}; "
                    f"choose one, as with --prometheus-matchers='cluster={quote(clusters[0])}'"
                )
            return candidate
    raise PrometheusError(f"Prometheus has no series like {names.memory_metric}{names.selector()}")


async def read_usage(
    client: PrometheusClient, names: SeriesNames, namespace: str, start: float, end: float, step: int
) -> dict[tuple[str, str], PastUsage]:
    """By pod and container: for each `step` seconds, the mean CPU while it ran, and the peak memory."""
    window = f"{names.selector(namespace)}[{step}s]"
    # A second scrape job gives one container several series. So does a restart, which has a new `id`.
    by = f"{names.pod_label}, {names.container_label}"
    usage: dict[tuple[str, str], PastUsage] = {}

    def key_of(series: Series) -> tuple[str, str]:
        return series.labels.get(names.pod_label, ""), series.labels.get(names.container_label, "")

    async def runs(function: str) -> dict[tuple[tuple[str, str], str], list[tuple[float, int]]]:
        query = f"max by ({by}, id) ({function}({names.cpu_metric}{window}))"
        found = await client.query_range(query, start, end, step)
        return {
            (key_of(series), series.labels.get("id", "")): _amounts(series, 1000)
            async for series in paced(found)
        }

    rates, slopes = await runs("rate"), await runs("deriv")
    async for (key, run), points in paced(rates.items()):
        _add_run(usage.setdefault(key, PastUsage()), points, dict(slopes.get((key, run), ())), step)
    memory_query = f"max by ({by}) (max_over_time({names.memory_metric}{window}))"
    async for series in paced(await client.query_range(memory_query, start, end, step)):
        usage.setdefault(key_of(series), PastUsage()).memory = _amounts(series, 1)
    return usage


def _add_run(past: PastUsage, rates: list[tuple[float, int]], slopes: dict[float, int], step: int) -> None:
    """A rate is spread over the whole step. Where a run starts or ends, its slope is the true use."""
    cpu, times = dict(past.cpu), [-math.inf, *(time for time, _ in rates), math.inf]
    for before, (time, rate), after in zip(times, rates, times[2:], strict=False):
        used = max(rate, slopes.get(time, 0)) if after - before > 2.5 * step else rate
        share = max(rate, 1) / max(used, 1) + (past.shares.pop(time, 1) if time in cpu else 0)
        if share < 1:
            past.shares[time] = share
        cpu[time] = max(used, cpu.get(time, 0))
    past.cpu = sorted(cpu.items())


async def read_requests(
    client: PrometheusClient, names: SeriesNames, namespace: str, start: float, end: float, step: int
) -> dict[tuple[str, str], PastUsage]:
    """From kube-state-metrics, by pod and container. Empty if Prometheus does not have those."""
    requests: dict[tuple[str, str], PastUsage] = {}
    terms = names.within_cluster(f"namespace={quote(namespace)}", 'resource=~"cpu|memory"')
    selector = f"kube_pod_container_resource_requests{terms}"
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
    try:
        values = [(time, float(text)) for time, text in series.points]
    except ValueError as error:
        raise PrometheusError(f"Prometheus gave a sample that is not a number: {error}", 200) from None
    return [(time, amount(value * unit)) for time, value in values if 0 <= value < math.inf]
