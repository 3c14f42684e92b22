"""Tells of each plan and each result in the conditions, the log, Events and metrics. It decides nothing."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from updater.controller.result import Result, Workload
from updater.plan.actions import Annotate, CancelResize, Evict, Plan, Resize, Step, Unboost, Wait
from updater.plan.conditions import PAUSED
from updater.plan.reasons import Reason
from updater.status.conditions import ConditionWriter
from updater.status.metrics import Metrics
from updater.status.repeats import Repeats
from updater.status.savings import Savings
from updater.status.states import state_of
from updater.status.upstream_metrics import UpstreamMetrics
from vpa_core.api.meta import Condition, Key
from vpa_core.kube import kinds
from vpa_core.kube.events import EventRecorder
from vpa_core.log import get_logger

log = get_logger(__name__)


class _Words(NamedTuple):
    verb: str
    done: str
    event: str | None
    """None to use the step's own reason."""


_WORDS: dict[type[Step], _Words] = {
    Resize: _Words("resize", "Resized pod", "InPlaceResizedByVPA"),
    Unboost: _Words("unboost", "Unboosted pod", "InPlaceResizedByVPA"),
    CancelResize: _Words("resize", "Took back a resize", "InPlaceResizeTakenBack"),
    Evict: _Words("evict", "Evicted pod", "EvictedByVPA"),
    Annotate: _Words("annotate", "Noted on a pod", None),
}


@dataclass(frozen=True)
class Reporter:
    """Conditions, log lines, Events and metric labels all give a reason in the same word."""

    conditions: ConditionWriter | None
    """None if no status is to be written."""
    events: EventRecorder
    """It drops repeats, so an Event may be recorded at every reconcile."""
    metrics: Metrics
    upstream_metrics: UpstreamMetrics
    savings: Savings
    repeats: Repeats

    def report_result(self, result: Result) -> None:
        _log(result)
        self._record_events(result)
        self.metrics.count_result(result)
        self.upstream_metrics.count_result(result)
        self.savings.count_result(result)

    def report_plan(self, workload: Workload, plan: Plan, conditions: list[Condition]) -> None:
        vpa, states = workload.vpa, tuple(map(state_of, plan.steps))
        self.metrics.observe_plan(vpa, plan, states, conditions)
        self.upstream_metrics.observe_plan(workload, plan, states)
        if self.conditions:
            self.conditions.show(vpa, conditions)
        for condition in conditions:
            reason, message = condition.reason, condition.message
            is_routine = condition.type == PAUSED
            kind: Any = "Normal" if is_routine else "Warning"
            self.events.record(kinds.VPA, vpa, reason, message, kind, topic=condition.type)
            if self.repeats.is_due(vpa.metadata.uid, condition.type, reason):
                log.info(condition.type, vpa=vpa.key, reason=reason, why=message)
                if not is_routine:
                    self.metrics.count_intervention(vpa, reason)
        for step in plan.steps:
            if step.reason is Reason.INFEASIBLE and isinstance(step, Wait):
                message = f"Not resized until the target falls: {step.message}"
                self.events.record(kinds.POD, step.pod, "InPlaceResizeSkipped", message)
                if self.repeats.is_due(step.pod.metadata.uid, step.message):
                    self.upstream_metrics.count_infeasible_skip(workload)

    def forget(self, vpa: Key) -> None:
        self.metrics.forget(vpa)
        self.upstream_metrics.forget(vpa)

    def _record_events(self, result: Result) -> None:
        step, pod, workload = result.step, result.step.pod, result.workload
        why = f"{step.reason}: {step.message}"
        if result.is_done:
            reason = _WORDS[type(step)].event or step.reason
            self.events.record(kinds.POD, pod, reason, why, topic=pod.metadata.resource_version)
        if result.is_done and workload and isinstance(step, Evict):
            message = f"Evicted pod {pod.metadata.name}. {why}"
            self.events.record(kinds.VPA, workload.vpa, "EvictedPod", message, topic=pod.metadata.uid)
        if result.is_done and workload and step.hpa_rule:
            self.events.record(kinds.VPA, workload.vpa, step.hpa_rule, step.message)
        if result.failure and workload:
            message = f"Pod {pod.metadata.name}: {result.failure.message}"
            self.events.record(kinds.VPA, workload.vpa, result.failure.reason, message, "Warning")
        if isinstance(step, Unboost):
            if result.is_done:
                for adjustment in step.adjustments:
                    self.events.record(kinds.POD, pod, adjustment.reason, adjustment.message, "Warning")
            elif (error := result.reportable_error) and not error.is_transient:
                self.events.record(kinds.POD, pod, "UnboostError", error.message, "Warning")


def _log(result: Result) -> None:
    step, words = result.step, _WORDS[type(result.step)]
    where = {"pod": step.pod.key, "vpa": result.workload.vpa.metadata.name if result.workload else ""}
    if failure := result.failure:
        log.warning("Cannot resize in place", **where, reason=failure.reason, why=failure.message)
    if result.is_done:
        what = f"{words.done} (dry run)" if result.is_dry_run else words.done
        log.info(what, **where, reason=step.reason, why=step.message)
    # The work queue logs an unboost that failed, when it retries it.
    if (error := result.reportable_error) and not isinstance(step, Unboost):
        advice = " Grant the updater this permission." if error.is_unauthorized else ""
        log.warning(f"Cannot {words.verb} the pod; will retry.{advice}", pod=step.pod.key, error=error)
