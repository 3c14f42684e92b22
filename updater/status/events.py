"""The updater's log lines and Events. Both give the reason in the same word as the metric labels."""

from typing import NamedTuple

from updater.controller.result import Result
from updater.plan.actions import Annotate, CancelResize, Evict, Resize, Step, Unboost, Wait
from vpa_core.api.meta import Condition
from vpa_core.api.vpa import Vpa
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


def log_result(result: Result) -> None:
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


def log_condition(vpa: Vpa, condition: Condition) -> None:
    log.info(condition.type, vpa=vpa.key, reason=condition.reason, why=condition.message)


class Events:
    """The recorder drops repeats, so an Event may be recorded at every reconcile."""

    def __init__(self, recorder: EventRecorder) -> None:
        self._record = recorder.record

    def record_result(self, result: Result) -> None:
        step, pod, workload = result.step, result.step.pod, result.workload
        why = f"{step.reason}: {step.message}"
        if result.is_done:
            reason = _WORDS[type(step)].event or step.reason
            self._record(kinds.POD, pod, reason, why, topic=pod.metadata.resource_version)
        if result.is_done and workload and isinstance(step, Evict):
            message = f"Evicted pod {pod.metadata.name}. {why}"
            self._record(kinds.VPA, workload.vpa, "EvictedPod", message, topic=pod.metadata.uid)
        if result.failure and workload:
            message = f"Pod {pod.metadata.name}: {result.failure.message}"
            self._record(kinds.VPA, workload.vpa, result.failure.reason, message, "Warning")
        if isinstance(step, Unboost):
            if result.is_done:
                for adjustment in step.adjustments:
                    self._record(kinds.POD, pod, adjustment.reason, adjustment.message, "Warning")
            elif (error := result.reportable_error) and not error.is_transient:
                self._record(kinds.POD, pod, "UnboostError", error.message, "Warning")

    def record_condition(self, vpa: Vpa, condition: Condition) -> None:
        self._record(kinds.VPA, vpa, condition.reason, condition.message, "Warning", topic=condition.type)

    def record_infeasible_skip(self, step: Wait) -> None:
        message = f"Not resized until the target falls: {step.message}"
        self._record(kinds.POD, step.pod, "InPlaceResizeSkipped", message)
