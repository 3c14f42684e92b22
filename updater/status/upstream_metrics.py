"""The metrics of upstream's updater, `vpa_updater_*`, with its names and labels, for existing dashboards."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from updater.clock import Clock
from updater.controller.result import Result, Workload
from updater.plan.actions import Annotate, Evict, Plan, Resize, Unboost
from updater.plan.reasons import Reason
from vpa_core.api.meta import Key
from vpa_core.api.vpa import UpdateMode
from vpa_core.runtime.metrics import EXECUTION_BUCKETS, Tally, size_label

Phase = Literal["reconcile", "reread", "snapshot", "plan", "probe", "execute"]
Timer = Callable[[Phase], AbstractContextManager[object]]

# Upstream names the steps of its own loop. Each stands for the nearest phase of a reconcile.
_STEP_LABELS: dict[Phase, str] = {
    "reconcile": "total",
    "reread": "ListVPAs",
    "snapshot": "ListPods",
    "plan": "FilterPods",
    "probe": "AdmissionInit",
    "execute": "EvictPods",
}
_BY_SIZE = ("vpa_size_log2",)
_BY_SIZE_AND_MODE = ("vpa_size_log2", "update_mode")
_GAUGES = {
    "controlled_pods_total": ("Pods under a VPA that updates them.", _BY_SIZE_AND_MODE),
    "evictable_pods_total": ("Pods that need another size, in a mode that may evict.", _BY_SIZE_AND_MODE),
    "vpas_with_evictable_pods_total": ("VPAs with such pods.", _BY_SIZE_AND_MODE),
    "vpas_with_evicted_pods_total": ("VPAs that had a pod evicted in the last interval.", _BY_SIZE_AND_MODE),
    "in_place_updatable_pods_total": ("Pods that need another size, in an in-place mode.", _BY_SIZE),
    "vpas_with_in_place_updatable_pods_total": ("VPAs with such pods.", _BY_SIZE),
    "vpas_with_in_place_updated_pods_total": ("VPAs that had a pod resized in the last interval.", _BY_SIZE),
}


@dataclass(slots=True)
class _VpaSummary:
    mode: UpdateMode = UpdateMode.OFF
    pods: int = 0
    outdated: int = 0
    evicted_at: float = 0.0
    resized_at: float = 0.0


class UpstreamMetrics(Collector):
    def __init__(self, registry: CollectorRegistry, interval: float, clock: Clock) -> None:
        self._interval = interval
        self._clock = clock
        self._vpas: dict[Key, _VpaSummary] = {}
        self._counters: list[Tally] = []

        def counter(name: str, documentation: str, *own_labels: str) -> Tally:
            labels = (*_BY_SIZE, *own_labels, "vpa_name", "vpa_namespace")
            self._counters.append(Tally(f"vpa_updater_{name}_total", documentation, labels, registry))
            return self._counters[-1]

        self._evicted = counter("evicted_pods", "Pods evicted.", "update_mode")
        self._failed_evictions = counter(
            "failed_eviction_attempts",
            "Evictions that the API server did not accept.",
            "update_mode",
            "reason",
        )
        self._resized = counter("in_place_updated_pods", "Resizes and unboosts that were accepted.")
        self._infeasible_skips = counter(
            "in_place_infeasible_skip_pods",
            "Pods left as they are because their resize is known to be infeasible.",
        )
        self._failed_resizes = counter(
            "failed_in_place_update_attempts",
            "Resizes that could not be done in place, whether or not an eviction followed.",
            "reason",
        )
        self._latency = Histogram(
            "vpa_updater_execution_latency_seconds",
            "Time spent on each step of the work on one VPA.",
            ["step"],
            buckets=EXECUTION_BUCKETS,
            registry=registry,
        )
        registry.register(self)

    def timed(self, phase: Phase) -> AbstractContextManager[object]:
        return self._latency.labels(_STEP_LABELS[phase]).time()

    def count_result(self, result: Result) -> None:
        if result.workload is None:
            return
        step, labels = result.step, _labels(result.workload)
        summary = self._vpas.get(result.workload.vpa.key) or _VpaSummary()
        if result.is_done and isinstance(step, Evict):
            self._evicted.inc(**labels)
            summary.evicted_at = self._clock()
        if result.is_done and isinstance(step, Resize | Unboost):
            self._resized.inc(**labels)
        if result.is_done and isinstance(step, Resize):
            summary.resized_at = self._clock()
        if result.failure:
            self._failed_resizes.inc(reason=result.failure.reason, **labels)
        error = result.reportable_error
        if error and isinstance(step, Evict):
            self._failed_evictions.inc(reason="EvictionError", **labels)
        elif error and not (error.is_transient or result.is_done or isinstance(step, Annotate)):
            reason = "UnboostError" if isinstance(step, Unboost) else Reason.ERROR
            self._failed_resizes.inc(reason=reason, **labels)

    def count_infeasible_skip(self, workload: Workload) -> None:
        self._infeasible_skips.inc(**_labels(workload))

    def observe_plan(self, workload: Workload, plan: Plan, states: Sequence[str]) -> None:
        summary = self._vpas.setdefault(workload.vpa.key, _VpaSummary())
        summary.mode, summary.pods = workload.vpa.mode, workload.pods
        summary.outdated = sum(
            state not in ("settled", "boosted", "failing") and step.reason is not Reason.STARTING
            for step, state in zip(plan.steps, states, strict=True)
        )
        if _is_shown(summary):
            # As upstream, these two start at 0 for each VPA with pods.
            labels = _labels(workload)
            self._evicted.inc(0, **labels)
            self._resized.inc(0, **labels)

    def forget(self, vpa: Key) -> None:
        self._vpas.pop(vpa, None)
        for counter in self._counters:
            counter.forget_vpa(*vpa)

    def collect(self) -> Iterable[Metric]:
        since = self._clock() - self._interval
        alike = Counter(
            (vpa.mode, vpa.pods, vpa.outdated, vpa.evicted_at > since, vpa.resized_at > since)
            for vpa in filter(_is_shown, self._vpas.values())
        )
        totals: dict[str, Counter[tuple[str, ...]]] = {name: Counter() for name in _GAUGES}
        for (mode, pods, outdated, has_evicted, has_resized), vpas in alike.items():
            evictable, resizable = outdated * mode.evicts, outdated * mode.resizes
            values = (pods, evictable, evictable > 0, has_evicted, resizable, resizable > 0, has_resized)
            for (name, (_, labels)), value in zip(_GAUGES.items(), values, strict=True):
                totals[name][(size_label(pods), mode.value)[: len(labels)]] += value * vpas
        for name, (documentation, labels) in _GAUGES.items():
            family = GaugeMetricFamily(f"vpa_updater_{name}", documentation, labels=labels)
            for label_values, total in totals[name].items():
                family.add_metric(label_values, total)
            yield family


def _is_shown(vpa: _VpaSummary) -> bool:
    return vpa.pods > 0 and (vpa.mode.evicts or vpa.mode.resizes)


def _labels(workload: Workload) -> dict[str, str]:
    """Each counter takes those that it has."""
    return {
        "vpa_name": workload.vpa.metadata.name,
        "vpa_namespace": workload.vpa.metadata.namespace,
        "vpa_size_log2": size_label(workload.pods),
        "update_mode": workload.vpa.mode.value,
    }
