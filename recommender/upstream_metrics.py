"""The series that upstream's recommender exports, under its names and labels. Users' dashboards read them."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, Gauge, Histogram
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.runtime.metrics import EXECUTION_BUCKETS, REQUEST_BUCKETS, Tally, size_label

_SMALL = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1.0)
_RELATIVE = (*(-bound for bound in reversed(_SMALL)), 0.0, *_SMALL, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0)
_CORES = tuple(0.01 * 2**power for power in range(17))
_BYTES = tuple(1e6 * 2**power for power in range(17))
_LARGEST_BATCH = 10_000
_WAIT_SECONDS = (1, 2, 5, 7.5, *range(10, 61, 10), *range(90, 181, 30), 240, 300, 600, 900, 1800)
# podfit does this work while it updates the VPAs, so its time is part of UpdateVPAs.
_UNTIMED_STEPS = ("LoadVPAs", "LoadPods", "DeleteRemovedPods", "GarbageCollect")

VpaLabels = tuple[UpdateMode, bool, bool, bool]
"""A VPA's mode, and whether it has a recommendation, has pods, and is unsupported."""
Values = NDArray[np.float64]
_Samples = tuple[list[int], list[int]]
"""Amounts used, and the target that each is compared with."""


class UpstreamMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.quality = Quality(registry)
        self._vpas = Gauge(
            "vpa_recommender_vpa_objects_count",
            "VPAs that this recommender serves.",
            ["update_mode", "has_recommendation", "api", "matches_pods", "unsupported_config"],
            registry=registry,
        )
        self.first_recommendation = Histogram(
            "vpa_recommender_recommendation_latency_seconds",
            "Time from a VPA's creation to its first recommendation.",
            buckets=_WAIT_SECONDS,
            registry=registry,
        )
        self._steps = Histogram(
            "vpa_recommender_execution_latency_seconds",
            "Time taken by each step of a round. Writes happen in the background and are not included.",
            ["step"],
            buckets=EXECUTION_BUCKETS,
            registry=registry,
        )
        self._histories = Gauge(
            "vpa_recommender_aggregate_container_states_count",
            "Histories in memory: one for each VPA and container name.",
            registry=registry,
        )
        self._source_responses = Tally(
            "vpa_recommender_metric_server_responses",
            "Answers of the metrics API or the external metrics API.",
            ["is_error", "client_name"],
            registry,
        )
        self._prometheus_requests = Tally(
            "vpa_recommender_prometheus_client_api_requests_count",
            "Requests for history that Prometheus answered.",
            ["code", "method"],
            registry,
        )
        self._prometheus_durations = Histogram(
            "vpa_recommender_prometheus_client_api_requests_duration_seconds",
            "Time that Prometheus took to answer.",
            ["code", "method"],
            buckets=REQUEST_BUCKETS,
            registry=registry,
        )
        self._resource_reads = Tally(
            "vpa_resources_get_resources_count",
            "Where a container's size was read from. podfit reads it only for an OOM kill.",
            ["source"],
            registry,
        )

    def record_round(self, reading: float, updating: float, saving: float) -> None:
        """Takes the seconds that each part of a round took."""
        timed = {"LoadMetrics": reading, "UpdateVPAs": updating, "MaintainCheckpoints": saving}
        steps = dict.fromkeys(_UNTIMED_STEPS, 0.0) | timed | {"total": reading + updating + saving}
        for step, seconds in steps.items():
            self._steps.labels(step).observe(seconds)

    def record_totals(self, vpas: Counter[VpaLabels], histories: int) -> None:
        self._histories.set(histories)
        self.quality.flush()
        yes_or_no = (False, True)
        for labels in itertools.product(UpdateMode, yes_or_no, yes_or_no, yes_or_no):
            provided, has_pods, unsupported = (str(flag).lower() for flag in labels[1:])
            for api in ("v1", "v1beta1", "v1beta2"):
                count = vpas[labels] if api == "v1" else 0
                self._vpas.labels(labels[0], provided, api, has_pods, unsupported).set(count)

    def record_usage(
        self, vpa: Vpa, container: str, cpu: Sequence[int], memory: Sequence[int], *, is_oom: bool = False
    ) -> None:
        if vpa.policy_for(container).is_off:
            return
        mode, published = vpa.mode, vpa.recommendation_for(container)
        for resource, amounts in ((CPU, cpu), (MEMORY, memory)):
            if amounts:
                target = published.uncapped_target.get(resource, 0) if published else 0
                self.quality.add_samples(mode, resource, amounts, target, is_oom=is_oom)

    def record_source_response(self, *, is_error: bool) -> None:
        self._source_responses.inc(is_error=str(is_error).lower(), client_name="default-metrics-client")

    def record_resource_read(self, pod: Pod, container: str) -> None:
        init = "Init" if any(sidecar.name == container for sidecar in pod.sidecars) else ""
        status = pod.status_of(container)
        has_actual = status is not None and status.resources is not None
        source = f"Pod.Status.{init}ContainerStatuses" if has_actual else f"Pod.Spec.{init}Containers"
        self._resource_reads.inc(source=source)

    def record_prometheus_response(self, status: int, seconds: float) -> None:
        self._prometheus_requests.inc(code=str(status), method="get")
        self._prometheus_durations.labels(str(status), "get").observe(seconds)


class BatchHistogram(Collector):
    """A histogram that takes its values in arrays, which is far cheaper than one call for each sample."""

    def __init__(self, name: str, documentation: str, labels: Sequence[str], bounds: Sequence[float]) -> None:
        self._name = name
        self._documentation = documentation
        self._labels = labels
        self._bounds = bounds
        self._series: dict[tuple[str, ...], tuple[NDArray[np.int64], float]] = {}

    def observe(self, values: Values, *labels: str) -> None:
        if not len(values):
            return
        counts = np.bincount(np.searchsorted(self._bounds, values), minlength=len(self._bounds) + 1)
        earlier_counts, earlier_sum = self._series.get(labels, (0, 0.0))
        self._series[labels] = (counts + earlier_counts, earlier_sum + float(values.sum()))

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._documentation, labels=self._labels)
        bounds = [*map(floatToGoString, self._bounds), "+Inf"]
        for labels, (counts, total) in list(self._series.items()):
            family.add_metric(labels, list(zip(bounds, counts.cumsum().tolist(), strict=True)), None)
            # The library would leave these two out of a histogram that has negative buckets.
            named = dict(zip(self._labels, labels, strict=True))
            family.add_sample(f"{self._name}_count", named, int(counts.sum()))
            family.add_sample(f"{self._name}_sum", named, total)
        yield family


class Quality:
    """The vpa_quality_* series, which compare each sample with the published recommendation."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def histogram(name: str, text: str, labels: Sequence[str], bounds: Sequence[float]) -> BatchHistogram:
            collector = BatchHistogram(f"vpa_quality_{name}", text, ("update_mode", *labels), bounds)
            registry.register(collector)
            return collector

        self._relative = histogram(
            "usage_recommendation_relative_diffs",
            "Usage less the uncapped target, as a share of that target.",
            ("resource", "is_oom"),
            _RELATIVE,
        )
        self._missing = Tally(
            "vpa_quality_usage_sample_missing_recommendation_count",
            "Samples of containers that had no recommendation yet.",
            ("update_mode", "resource", "is_oom"),
            registry,
        )
        over = "By how much the uncapped target exceeded"
        under = "By how much the uncapped target fell short of"
        missing = "recommendation_missing"
        self._cpu = (
            histogram("cpu_recommendations_cores", "The uncapped CPU target at each sample.", (), _CORES),
            histogram("cpu_recommendation_over_usage_diffs_cores", f"{over} CPU use.", (missing,), _CORES),
            histogram(
                "cpu_recommendation_lower_equal_usage_diffs_cores", f"{under} CPU use.", (missing,), _CORES
            ),
        )
        labels = (missing, "is_oom")
        self._memory = (
            histogram(
                "mem_recommendations_bytes", "The uncapped memory target at each sample.", ("is_oom",), _BYTES
            ),
            histogram("mem_recommendation_over_usage_diffs_bytes", f"{over} memory use.", labels, _BYTES),
            histogram(
                "mem_recommendation_lower_equal_usage_diffs_bytes", f"{under} memory use.", labels, _BYTES
            ),
        )
        self._changes = histogram(
            "relative_recommendation_changes",
            "The relative change of each uncapped target in a round.",
            ("resource", "vpa_size_log2"),
            _RELATIVE,
        )
        self._samples: defaultdict[tuple[str, str, bool], _Samples] = defaultdict(lambda: ([], []))
        self._new_changes: defaultdict[tuple[str, str, int], list[float]] = defaultdict(list)

    def add_samples(
        self, mode: str, resource: str, used: Sequence[int], target: int, *, is_oom: bool = False
    ) -> None:
        """`target` is 0 when there is none."""
        amounts, targets = self._samples[mode, resource, is_oom]
        amounts += used
        targets += [target] * len(used)
        if len(amounts) >= _LARGEST_BATCH:
            self.flush()

    def add_change(self, mode: str, resource: str, pods: int, old: int, new: int) -> None:
        self._new_changes[mode, resource, pods].append(new / old - 1)

    def flush(self) -> None:
        for (mode, resource, is_oom), samples in self._samples.items():
            used, target = np.array(samples, dtype=np.float64)
            self._observe(mode, resource, str(is_oom).lower(), used, target)
        for (mode, resource, pods), changes in self._new_changes.items():
            self._changes.observe(np.array(changes), mode, resource, size_label(pods))
        self._samples.clear()
        self._new_changes.clear()

    def _observe(self, mode: str, resource: str, is_oom: str, used: Values, target: Values) -> None:
        (targets, over, under), unit = (self._cpu, 1000) if resource == CPU else (self._memory, 1)
        more_labels = () if resource == CPU else (is_oom,)
        known = target > 0
        if without := int((~known).sum()):
            self._missing.inc(without, update_mode=mode, resource=resource, is_oom=is_oom)
        under.observe(used[~known] / unit, mode, "true", *more_labels)

        used, target = used[known], target[known]
        self._relative.observe((used - target) / target, mode, resource, is_oom)
        targets.observe(target / unit, mode, *more_labels)
        slack = (target - used) / unit
        over.observe(slack[slack > 0], mode, "false", *more_labels)
        under.observe(-slack[slack <= 0], mode, "false", *more_labels)
