"""The updater's counters and timings."""

from prometheus_client import CollectorRegistry, Histogram

from vpa_core.api.meta import Key
from vpa_core.runtime.metrics import EXECUTION_BUCKETS, Tally

_VPA = ("vpa_name", "vpa_namespace")
_SIZE = "vpa_size_log2"


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._tallies: list[Tally] = []

        def tally(name: str, documentation: str, *labels: str) -> Tally:
            self._tallies.append(Tally(name, documentation, labels, registry))
            return self._tallies[-1]

        self.evicted = tally("vpa_updater_evicted_pods_total", "Pods evicted.", _SIZE, "update_mode", *_VPA)
        self.failed_evictions = tally(
            "vpa_updater_failed_eviction_attempts_total",
            "Evictions that the API server did not accept.",
            *(_SIZE, "update_mode", "reason", *_VPA),
        )
        self.resized = tally(
            "vpa_updater_in_place_updated_pods_total",
            "Resizes and unboosts that were accepted.",
            _SIZE,
            *_VPA,
        )
        self.infeasible_skips = tally(
            "vpa_updater_in_place_infeasible_skip_pods_total",
            "Pods left as they are because their resize is known to be infeasible.",
            *(_SIZE, *_VPA),
        )
        self.failed_resizes = tally(
            "vpa_updater_failed_in_place_update_attempts_total",
            "Resizes that could not be done in place, whether or not an eviction followed.",
            *(_SIZE, "reason", *_VPA),
        )
        self.fallbacks = tally(
            "podfit_updater_fallback_evictions_total",
            "Pods evicted because a resize failed.",
            "reason",
            *_VPA,
        )
        self.interventions = tally(
            "podfit_updater_interventions_total",
            "Holds, trims and undos. One that lasts is counted again every 30 minutes.",
            *("reason", *_VPA),
        )
        self.undone_shrinks = tally(
            "podfit_updater_undone_shrinks_total",
            "Pods that were given back what they had, after harm.",
            *_VPA,
        )
        self.unboosts = tally("podfit_updater_unboosts_total", "Startup boosts ended.", "reason")
        self.latency = Histogram(
            "vpa_updater_execution_latency_seconds",
            "Time spent on each step of the work on one VPA.",
            ["step"],
            buckets=EXECUTION_BUCKETS,
            registry=registry,
        )

    def forget(self, vpa: Key) -> None:
        for tally in self._tallies:
            tally.forget_vpa(*vpa)
