"""The webhook's metrics: upstream's three, and our own."""

from enum import StrEnum
from functools import cache

from prometheus_client import CollectorRegistry, Gauge, Histogram

from vpa_core.runtime.metrics import EXECUTION_BUCKETS, REQUEST_BUCKETS, Tally

_STEPS = ("read_request", "admit", "build_response", "write_response")


class Failure(StrEnum):
    CONTENT_TYPE = "ContentType"
    TOO_LARGE = "TooLarge"
    TOO_SLOW = "TooSlow"
    OVERLOADED = "Overloaded"
    MALFORMED = "Malformed"
    OWNER_TIMEOUT = "OwnerTimeout"
    INTERNAL = "Internal"


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.pods = Tally(
            "vpa_admission_controller_admission_pods_total",
            "Pods reviewed, by whether they were patched.",
            ["applied"],
            registry,
        )
        latency = Histogram(
            "vpa_admission_controller_admission_latency_seconds",
            "Time to answer a review, by outcome and resource.",
            ["status", "resource"],
            buckets=REQUEST_BUCKETS,
            registry=registry,
        )
        # Looking a series up costs as much as an observation, so each is looked up once.
        self.latency = cache(latency.labels)
        steps = Histogram(
            "vpa_admission_controller_execution_latency_seconds",
            "Time spent in each step of a review.",
            ["step"],
            buckets=EXECUTION_BUCKETS,
            registry=registry,
        )
        self._steps = [steps.labels(step) for step in _STEPS]
        self._total = steps.labels("total")
        self.boosted_pods = Tally(
            "podfit_admission_boosted_pods_total", "New pods that were given a CPU boost.", [], registry
        )
        self.adjustments = Tally(
            "podfit_admission_trims_total",
            "New pods whose recommendation or boost was trimmed or skipped, by reason.",
            ["reason"],
            registry,
        )
        self.vpa_reviews = Tally(
            "podfit_admission_vpa_reviews_total",
            "VPAs reviewed, by outcome: allowed, warned or denied.",
            ["outcome"],
            registry,
        )
        self.errors = Tally(
            "podfit_admission_errors_total",
            f"Requests that could not be reviewed, by reason: {', '.join(Failure)}.",
            ["reason"],
            registry,
        )
        self.certificate_expiry = Gauge(
            "podfit_admission_certificate_expiry_timestamp_seconds",
            "When the certificate that this replica serves expires.",
            registry=registry,
        )
        self.registered = Gauge(
            "podfit_admission_registered",
            "1 if the webhook configuration exists and points at this webhook. Absent if it cannot be read.",
            ["configuration"],
            registry=registry,
        )
        self.rival_webhooks = Gauge(
            "podfit_admission_rival_webhooks",
            "Webhook configurations of other vertical pod autoscalers that cover our namespaces.",
            registry=registry,
        )
        for applied in ("true", "false"):
            self.pods.inc(0, applied=applied)
        for failure in Failure:
            self.errors.inc(0, reason=failure)
        self.boosted_pods.inc(0)

    def time_steps(self, *moments: float) -> None:
        """Takes the start of a review and the end of each step."""
        for index, step in enumerate(self._steps):
            step.observe(moments[index + 1] - moments[index])
        self._total.observe(moments[-1] - moments[0])
