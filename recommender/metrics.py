"""The recommender's Prometheus series. Those that upstream has too are in `upstream_metrics.py`."""

from prometheus_client import CollectorRegistry, Counter, Gauge

from recommender.container_sizes import ContainerSizes
from recommender.upstream_metrics import UpstreamMetrics


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.upstream = UpstreamMetrics(registry)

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
