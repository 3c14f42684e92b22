"""The updater's own metrics, `podfit_updater_*`."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import product
from typing import NamedTuple

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from updater.clock import Clock
from updater.controller.result import Result
from updater.controller.webhook_health import WebhookMonitor
from updater.plan.actions import CancelResize, Evict, Plan, Resize, Unboost
from updater.plan.conditions import HPA_CONFLICT
from updater.plan.observed.oom import dying_containers
from updater.plan.reasons import RESCUES, Reason
from updater.status.states import STATES
from vpa_core.api.levels import Reach
from vpa_core.api.meta import Condition, Key
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.policy.pause import Pause
from vpa_core.runtime.metrics import Tally
from vpa_core.sizing.originals import as_submitted
from vpa_core.state.records import last_resize
from vpa_core.state.sizes import Sizes

_VPA = ("vpa_name", "vpa_namespace")
_OVERDUE_SECONDS = 60


class Boost(NamedTuple):
    """When a pod was boosted, and when its boost is due to end."""

    since: float
    due_at: float


class _PlanSummary(NamedTuple):
    states: Sequence[str]
    crash_looping: int
    has_hpa_conflict: bool
    leak_ends_at: float | None
    """When the first leaking container will be killed."""
    pause: Pause | None
    shrink_pause: Pause | None


class Metrics(Collector):
    """The counters follow results. The gauges show the latest plan of each VPA."""

    def __init__(
        self,
        registry: CollectorRegistry,
        boosts: Callable[[], Collection[Boost]],
        webhook: WebhookMonitor | None,
        clock: Clock,
    ) -> None:
        self._boosts = boosts
        self._webhook = webhook
        self._clock = clock
        self._plans: dict[Key, _PlanSummary] = {}

        def counter(name: str, documentation: str, *labels: str) -> Tally:
            return Tally(f"podfit_updater_{name}_total", documentation, labels, registry)

        self._fallbacks = counter(
            "fallback_evictions", "Pods evicted because a resize failed.", "reason", *_VPA
        )
        self._interventions = counter(
            "interventions",
            "Blocked updates, adjusted sizes and undos. One that lasts is counted again every 30 minutes.",
            *("reason", *_VPA),
        )
        self._undone = counter(
            "undone_shrinks", "Pods that were given back what they had, after harm.", *_VPA
        )
        self._rescues = counter(
            "rescues", "Pods whose limits were raised before a kill or against throttling.", "reason", *_VPA
        )
        self._given_back = counter("ended_rescues", "Pods whose raised limits were lowered again.", *_VPA)
        self._earned = counter("earned_shrinks", "Steps down of a Guaranteed pod's CPU.", *_VPA)
        self._reboosts = counter("reboosts", "Startup boosts given again after a restart.", *_VPA)
        self._for_hpas = counter("hpa_resizes", "Pods resized or evicted to suit an HPA.", "reason", *_VPA)
        self._unboosts = counter("unboosts", "Startup boosts ended.", "reason")
        self._by_reason = dict.fromkeys(RESCUES, self._rescues) | {
            Reason.SHRINK_UNDONE: self._undone,
            Reason.RESCUE_OVER: self._given_back,
            Reason.EARNED_SHRINK: self._earned,
            Reason.REBOOST: self._reboosts,
        }
        registry.register(self)

    def count_result(self, result: Result) -> None:
        step, workload = result.step, result.workload
        if result.is_done and isinstance(step, Unboost):
            self._unboosts.inc(reason=step.reason)
        if not (result.is_done and workload):
            return
        if step.hpa_rule:
            self._for_hpas.inc(reason=step.hpa_rule, **_labels(workload.vpa))
        if isinstance(step, CancelResize):
            self.count_intervention(workload.vpa, "ResizeTakenBack")
        if isinstance(step, Evict) and step.is_fallback:
            self._fallbacks.inc(reason=step.reason, **_labels(workload.vpa))
        if isinstance(step, Resize | Evict) and (counter := self._by_reason.get(step.reason)):
            counter.inc(reason=step.reason, **_labels(workload.vpa))

    def count_intervention(self, vpa: Vpa, reason: str) -> None:
        self._interventions.inc(reason=reason, **_labels(vpa))

    def observe_plan(self, vpa: Vpa, plan: Plan, states: Sequence[str], conditions: list[Condition]) -> None:
        now = self._clock()
        dying = sum(bool(dying_containers(step.pod, now)) and _was_sized(step.pod) for step in plan.steps)
        leak_ends_at = min((now + s.pressure.seconds_left for s in plan.shortages if s.is_leak), default=None)
        has_hpa_conflict = any(c.type == HPA_CONFLICT for c in conditions)
        self._plans[vpa.key] = _PlanSummary(
            states, dying, has_hpa_conflict, leak_ends_at, plan.pause, plan.shrink_pause
        )

    def forget(self, vpa: Key) -> None:
        self._plans.pop(vpa, None)
        for counter in (self._fallbacks, self._interventions, self._for_hpas, *self._by_reason.values()):
            counter.forget_vpa(*vpa)

    def collect(self) -> Iterable[Metric]:
        now, boosts = self._clock(), self._boosts()
        states = Counter(state for plan in self._plans.values() for state in plan.states)
        states["boosted"] = len(boosts)
        pods = GaugeMetricFamily("podfit_updater_pods", "Pods under a VPA, by state.", labels=["state"])
        for state in STATES:
            pods.add_metric([state], states[state])
        yield pods
        dying = GaugeMetricFamily(
            "podfit_updater_crash_looping_pods",
            "Pods that keep dying after podfit sized them. A VPA that has none has no series.",
            labels=["vpa_namespace", "vpa_name"],
        )
        leaks = GaugeMetricFamily(
            "podfit_updater_leak_seconds_left",
            "Time until a leak fills a limit that may not rise. A VPA that has no leak has no series.",
            labels=["vpa_namespace", "vpa_name"],
        )
        for key, plan in self._plans.items():
            if plan.crash_looping:
                dying.add_metric(key, plan.crash_looping)
            if plan.leak_ends_at is not None:
                leaks.add_metric(key, max(plan.leak_ends_at - now, 0))
        yield from (dying, leaks)
        yield from self._pauses()
        yield GaugeMetricFamily(
            "podfit_updater_oldest_boost_seconds",
            "Age of the oldest boost.",
            max((now - boost.since for boost in boosts), default=0),
        )
        yield GaugeMetricFamily(
            "podfit_updater_overdue_boosts",
            "Pods whose boost should have ended more than a minute ago.",
            sum(now > boost.due_at + _OVERDUE_SECONDS for boost in boosts),
        )
        yield GaugeMetricFamily(
            "podfit_updater_hpa_conflicts",
            "VPAs that work against an HPA, or whose `retarget` is stopped or refused.",
            sum(plan.has_hpa_conflict for plan in self._plans.values()),
        )
        yield GaugeMetricFamily(
            "podfit_updater_webhook_reachable",
            "1 if the webhook's Lease is fresh and the API server reached it at the last probe.",
            self._webhook is None or self._webhook.is_healthy,
        )

    def _pauses(self) -> Iterable[Metric]:
        plans = self._plans.values()
        counts = Counter((p.pause.level, p.pause.until < math.inf) for p in plans if p.pause)
        paused = GaugeMetricFamily(
            "podfit_updater_paused_vpas",
            "Paused VPAs, by where the pause is set and whether it ends by itself.",
            labels=["level", "timed"],
        )
        for level, is_timed in product(Reach, (False, True)):
            paused.add_metric([level, str(is_timed).lower()], counts[level, is_timed])
        yield paused
        yield GaugeMetricFamily(
            "podfit_updater_shrinks_paused",
            "1 while shrinks are paused across the cluster, as after many were undone.",
            any(plan.shrink_pause and plan.shrink_pause.level is Reach.CLUSTER for plan in plans),
        )


def _labels(vpa: Vpa) -> dict[str, str]:
    return {"vpa_name": vpa.metadata.name, "vpa_namespace": vpa.metadata.namespace}


def _was_sized(pod: Pod) -> bool:
    return last_resize(pod) is not None or Sizes.of(pod) != Sizes.of(as_submitted(pod))
