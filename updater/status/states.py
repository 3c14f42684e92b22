"""The updater's gauges: what the latest plan of each VPA found."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from updater.plan.actions import Evict, Plan, Resize, Step, Wait
from updater.plan.observed.oom import dying_containers
from updater.plan.reasons import Reason
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.runtime.metrics import size_label
from vpa_core.sizing.originals import as_submitted
from vpa_core.state.records import failed_resize, last_resize
from vpa_core.state.sizes import Sizes

_STATE_OF_WAIT = {
    Reason.SETTLED: "settled",
    Reason.LEARNING: "settled",
    Reason.CRASH_LOOPING: "failing",
    Reason.NO_RECOMMENDATION: "settled",
    Reason.NOT_UPDATED_IN_MODE: "settled",
    Reason.TRIMMED: "settled",
    Reason.BOOSTED: "boosted",
    Reason.RESIZING: "resizing",
    Reason.DEFERRED: "deferred",
    Reason.PREEMPTING: "deferred",
    Reason.INFEASIBLE: "infeasible",
}
STATES = ("settled", "boosted", "resizing", "deferred", "infeasible", "held", "waiting", "failing")
_OVERDUE_SECONDS = 60

_BY_SIZE = ("vpa_size_log2",)
_BY_SIZE_AND_MODE = ("vpa_size_log2", "update_mode")
_UPSTREAM_GAUGES = {
    "controlled_pods_total": ("Pods under a VPA that updates them.", _BY_SIZE_AND_MODE),
    "evictable_pods_total": ("Pods that need another size, in a mode that may evict.", _BY_SIZE_AND_MODE),
    "vpas_with_evictable_pods_total": ("VPAs with such pods.", _BY_SIZE_AND_MODE),
    "vpas_with_evicted_pods_total": ("VPAs that had a pod evicted in the last interval.", _BY_SIZE_AND_MODE),
    "in_place_updatable_pods_total": ("Pods that need another size, in an in-place mode.", _BY_SIZE),
    "vpas_with_in_place_updatable_pods_total": ("VPAs with such pods.", _BY_SIZE),
    "vpas_with_in_place_updated_pods_total": ("VPAs that had a pod resized in the last interval.", _BY_SIZE),
}


def state_of(step: Step) -> str:
    if not isinstance(step, Wait):
        return "resizing" if isinstance(step, Resize) else "waiting"
    state = _STATE_OF_WAIT.get(step.reason, "held" if step.is_blocked else "waiting")
    failure = failed_resize(step.pod) if state == "held" else None
    return "infeasible" if failure and failure.reason == Reason.INFEASIBLE else state


def _was_sized(pod: Pod) -> bool:
    return last_resize(pod) is not None or Sizes.of(pod) != Sizes.of(as_submitted(pod))


@dataclass(slots=True)
class _Entry:
    mode: UpdateMode = UpdateMode.OFF
    states: tuple[str, ...] = ()
    outdated: int = 0
    dying: int = 0
    has_hpa_conflict: bool = False
    evicted_at: float = 0.0
    resized_at: float = 0.0


class StateCollector(Collector):
    def __init__(self, interval: float, webhook_is_healthy: Callable[[], bool]) -> None:
        self._interval = interval
        self._webhook_is_healthy = webhook_is_healthy
        self._entries: dict[Key, _Entry] = {}
        self.boosts: dict[Key, tuple[float, float]] = {}
        """When each boosted pod was created, and when its boost is due to end."""

    def note_plan(self, vpa: Vpa, plan: Plan, *, has_hpa_conflict: bool) -> None:
        entry = self._entries.setdefault(vpa.key, _Entry())
        entry.mode, entry.has_hpa_conflict = vpa.mode, has_hpa_conflict
        now = time.time()
        entry.dying = sum(
            bool(dying_containers(step.pod, now)) and _was_sized(step.pod) for step in plan.steps
        )
        entry.states = tuple(map(state_of, plan.steps))
        entry.outdated = sum(
            state not in ("settled", "boosted", "failing") and step.reason is not Reason.STARTING
            for step, state in zip(plan.steps, entry.states, strict=True)
        )

    def note_action(self, vpa: Key, step: Step) -> None:
        if entry := self._entries.get(vpa):
            if isinstance(step, Evict):
                entry.evicted_at = time.time()
            else:
                entry.resized_at = time.time()

    def forget(self, vpa: Key) -> None:
        self._entries.pop(vpa, None)

    def collect(self) -> Iterable[Metric]:
        now = time.time()
        yield from self._upstream_gauges(now - self._interval)
        states = Counter(state for entry in self._entries.values() for state in entry.states)
        states["boosted"] = len(self.boosts)
        pods = GaugeMetricFamily("podfit_updater_pods", "Pods under a VPA, by state.", labels=["state"])
        for state in STATES:
            pods.add_metric([state], states[state])
        yield pods
        dying = GaugeMetricFamily(
            "podfit_updater_crash_looping_pods",
            "Pods that keep dying after podfit sized them. A VPA that has none has no series.",
            labels=["vpa_namespace", "vpa_name"],
        )
        for key, entry in self._entries.items():
            if entry.dying:
                dying.add_metric(key, entry.dying)
        yield dying
        yield GaugeMetricFamily(
            "podfit_updater_oldest_boost_seconds",
            "Age of the oldest pod that is still boosted.",
            max((now - created for created, _ in self.boosts.values()), default=0),
        )
        yield GaugeMetricFamily(
            "podfit_updater_overdue_boosts",
            "Pods whose boost should have ended more than a minute ago.",
            sum(now > due + _OVERDUE_SECONDS for _, due in self.boosts.values()),
        )
        yield GaugeMetricFamily(
            "podfit_updater_hpa_conflicts",
            "VPAs that control a resource on whose utilization an HPA scales the same workload.",
            sum(entry.has_hpa_conflict for entry in self._entries.values()),
        )
        yield GaugeMetricFamily(
            "podfit_updater_webhook_reachable",
            "1 if the webhook's Lease is fresh and the API server reached it at the last probe.",
            self._webhook_is_healthy(),
        )

    def _upstream_gauges(self, since: float) -> Iterable[Metric]:
        alike = Counter(
            (e.mode, len(e.states), e.outdated, e.evicted_at > since, e.resized_at > since)
            for e in self._entries.values()
            if e.states and (e.mode.evicts or e.mode.resizes)
        )
        totals: dict[str, Counter[tuple[str, ...]]] = {name: Counter() for name in _UPSTREAM_GAUGES}
        for (mode, pods, outdated, has_evicted, has_resized), vpas in alike.items():
            evictable, resizable = outdated * mode.evicts, outdated * mode.resizes
            values = (pods, evictable, evictable > 0, has_evicted, resizable, resizable > 0, has_resized)
            for (name, (_, labels)), value in zip(_UPSTREAM_GAUGES.items(), values, strict=True):
                totals[name][(size_label(pods), mode.value)[: len(labels)]] += value * vpas
        for name, (documentation, labels) in _UPSTREAM_GAUGES.items():
            family = GaugeMetricFamily(f"vpa_updater_{name}", documentation, labels=labels)
            for label_values, total in totals[name].items():
                family.add_metric(label_values, total)
            yield family
