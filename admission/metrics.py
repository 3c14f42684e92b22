"""The webhook's metrics: upstream's three, and our own."""

from enum import StrEnum

from prometheus_client import CollectorRegistry, Gauge

from vpa_core.runtime.metrics import EXECUTION_BUCKETS, REQUEST_BUCKETS, Tally, Timings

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
        self.latency = Timings(
            "vpa_admission_controller_admission_latency_seconds",
            "Time to answer a review, by outcome and resource.",
            ["status", "resource"],
            REQUEST_BUCKETS,
            registry,
        )
        self._steps = Timings(
            "vpa_admission_controller_execution_latency_seconds",
            "Time spent in each step of a review.",
            ["step"],
            EXECUTION_BUCKETS,
            registry,
        )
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
        for step in (*_STEPS, "total"):
            self._steps.start(step)
        for applied in ("true", "false"):
            self.pods.inc(0, applied=applied)
        for failure in Failure:
            self.errors.inc(0, reason=failure)
        self.boosted_pods.inc(0)

    def time_steps(self, *moments: float) -> None:
        """Takes the start of a review and the end of each step."""
        for index, step in enumerate(_STEPS):
            self._steps.observe(moments[index + 1] - moments[index], step)
        self._steps.observe(moments[-1] - moments[0], "total")
