"""The recommender's Prometheus series."""

import itertools
from collections import Counter as StateCollector

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from recommender.container_sizes import ContainerSizes
from recommender.upstream_metrics import Quality
from vpa_core.api.vpa import UpdateMode
from vpa_core.runtime.metrics import EXECUTION_BUCKETS, REQUEST_BUCKETS, Tally

_FIRST_RECOMMENDATION_BUCKETS = (
    1,
    2,
    5,
    7.5,
    *range(10, 61, 10),
    90,
    120,
    150,
    180,
    240,
    300,
    600,
    900,
    1800,
)

VpaLabels = tuple[UpdateMode, bool, bool, bool]
"""Mode, and whether it has a recommendation, has pods, and is unsupported."""


class Metrics:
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
            buckets=_FIRST_RECOMMENDATION_BUCKETS,
            registry=registry,
        )
        self.steps = Histogram(
            "vpa_recommender_execution_latency_seconds",
            "Time taken by each step of a round. Writes happen in the background and are not included.",
            ["step"],
            buckets=EXECUTION_BUCKETS,
            registry=registry,
        )
        self.histories = Gauge(
            "vpa_recommender_aggregate_container_states_count",
            "Histories in memory: one for each VPA and container name.",
            registry=registry,
        )
        self.source_responses = Tally(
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
        self.resource_reads = Tally(
            "vpa_resources_get_resources_count",
            "Where a container's size was read from. podfit reads it only for an OOM kill.",
            ["source"],
            registry,
        )
        self._add_own_series(registry)

    def _add_own_series(self, registry: CollectorRegistry) -> None:
        def counter(name: str, documentation: str, label: str, values: tuple[str, ...]) -> Counter:
            series = Counter(f"podfit_recommender_{name}", documentation, [label], registry=registry)
            for value in values:
                series.labels(value)
            return series

        self.writes = counter(
            "writes_total",
            "Objects written, or in a dry run not written.",
            "object",
            ("status", "checkpoint"),
        )
        self.kills = counter(
            "oom_kills_total", "OOM kills and memory evictions counted.", "cause", ("OOMKilled", "Evicted")
        )
        self.growth_capped = counter(
            "oom_growth_capped_total",
            "Times that a cap began to keep a memory target below what an OOM kill called for.",
            "reason",
            ("MaxAllowed", "GlobalMaxAllowed", "DailyGrowth"),
        )
        self.skipped_samples = counter(
            "skipped_samples_total", "Samples left out.", "reason", ("Boosted", "Future", "Malformed")
        )
        self.pending_writes = Gauge(
            "podfit_recommender_pending_writes",
            "Writes waiting for a worker or for the rate limit.",
            ["object"],
            registry=registry,
        )
        self.last_samples = Gauge(
            "podfit_recommender_last_sample_timestamp_seconds",
            "When a round last got usage, or had no running pod to get it for. At first, the time of start.",
            registry=registry,
        )
        self.last_samples.set_to_current_time()
        self.containers = ContainerSizes(registry)
        self.oldest_unsaved = Gauge(
            "podfit_recommender_oldest_unsaved_sample_age_seconds",
            "How much usage a crash would have lost at the last round.",
            registry=registry,
        )

    def set_census(self, census: StateCollector[VpaLabels]) -> None:
        for state in itertools.product(UpdateMode, *[(False, True)] * 3):
            mode, *flags = state
            provided, has_pods, unsupported = (str(flag).lower() for flag in flags)
            for api in ("v1", "v1beta1", "v1beta2"):
                count = census[state] if api == "v1" else 0  # type: ignore[index]
                self._vpas.labels(mode, provided, api, has_pods, unsupported).set(count)

    def record_prometheus_response(self, status: int, seconds: float) -> None:
        self._prometheus_requests.inc(code=str(status), method="get")
        self._prometheus_durations.labels(str(status), "get").observe(seconds)
