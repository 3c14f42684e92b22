"""Says what happened and why, in the same words in the log, in Events and in counter labels."""

from dataclasses import dataclass

from updater.plan.actions import Action, Annotate, CancelResize, Evict, Resize, Step, Unboost
from updater.plan.reasons import Reason
from updater.status.metrics import Metrics
from updater.status.states import StateCollector
from vpa_core.api.meta import Condition, Key
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError
from vpa_core.kube.events import EventRecorder
from vpa_core.log import get_logger
from vpa_core.runtime.metrics import size_label

log = get_logger(__name__)


@dataclass(frozen=True, slots=True)
class Subject:
    vpa: Vpa
    pods: int

    @property
    def labels(self) -> dict[str, str]:
        """Each counter takes those that it has."""
        return {
            "vpa_name": self.vpa.metadata.name,
            "vpa_namespace": self.vpa.metadata.namespace,
            "vpa_size_log2": size_label(self.pods),
            "update_mode": self.vpa.mode.value,
        }


class Reporter:
    def __init__(
        self, events: EventRecorder, metrics: Metrics, census: StateCollector, *, dry_run: bool
    ) -> None:
        self._events = events
        self._metrics = metrics
        self._census = census
        self._dry_run = dry_run

    def seen(self, subject: Subject) -> None:
        """As upstream, these two start at 0 for each VPA with pods."""
        self._metrics.evicted.inc(0, **subject.labels)
        self._metrics.resized.inc(0, **subject.labels)

    def forget(self, vpa: Key) -> None:
        self._metrics.forget(vpa)
        self._census.forget(vpa)

    def resized(self, subject: Subject, step: Resize) -> None:
        if self._announce("Resized pod", "InPlaceResizedByVPA", subject.vpa, step):
            self._metrics.resized.inc(**subject.labels)
            self._count_undo(subject, step)
            self._census.note_action(subject.vpa.key, step)

    def annotated(self, subject: Subject, step: Annotate) -> None:
        self._announce("Noted on a pod", step.reason, subject.vpa, step)

    def unboosted(self, subject: Subject | None, step: Unboost) -> None:
        if self._announce("Unboosted pod", "InPlaceResizedByVPA", subject.vpa if subject else None, step):
            self._metrics.unboosts.inc(reason=step.reason)
            if subject:
                self._metrics.resized.inc(**subject.labels)
        for note in step.notes:
            self._events.record(kinds.POD, step.pod, note.reason, note.message, "Warning")

    def evicted(self, subject: Subject, step: Evict) -> None:
        if not self._announce("Evicted pod", "EvictedByVPA", subject.vpa, step):
            return
        message = f"Evicted pod {step.pod.metadata.name}. {step.reason}: {step.message}"
        self._events.record(kinds.VPA, subject.vpa, "EvictedPod", message, topic=step.pod.metadata.uid)
        self._metrics.evicted.inc(**subject.labels)
        self._count_undo(subject, step)
        self._census.note_action(subject.vpa.key, step)
        if step.is_fallback:
            self._metrics.fallbacks.inc(reason=step.reason, **subject.labels)
        if step.is_new_failure:
            self.resize_failed(subject, step.pod, step.reason, step.message)

    def resize_failed(self, subject: Subject, pod: Pod, reason: Reason, message: str) -> None:
        log.warning(
            "Cannot resize in place", pod=pod.key, vpa=subject.vpa.metadata.name, reason=reason, why=message
        )
        self._metrics.failed_resizes.inc(reason=reason, **subject.labels)
        self._events.record(kinds.VPA, subject.vpa, reason, f"Pod {pod.metadata.name}: {message}", "Warning")

    def taken_back(self, subject: Subject, step: CancelResize) -> None:
        if self._announce("Took back a resize", "InPlaceResizeTakenBack", subject.vpa, step):
            self._metrics.interventions.inc(reason="ResizeTakenBack", **subject.labels)

    def skipped_as_infeasible(self, subject: Subject, step: Step) -> None:
        message = f"Not resized until the target falls: {step.message}"
        if self._events.record(kinds.POD, step.pod, "InPlaceResizeSkipped", message):
            self._metrics.infeasible_skips.inc(**subject.labels)

    def request_failed(self, subject: Subject, step: Action, error: ApiError) -> None:
        advice = " Grant the updater this permission." if error.is_unauthorized else ""
        what = {Evict: "evict", Annotate: "annotate"}.get(type(step), "resize")
        log.warning(f"Cannot {what} the pod; will retry.{advice}", pod=step.pod.key, error=error)
        if isinstance(step, Evict):
            self._metrics.failed_evictions.inc(reason="EvictionError", **subject.labels)
        elif not (error.is_transient or isinstance(step, Annotate)):
            self._metrics.failed_resizes.inc(reason=Reason.ERROR, **subject.labels)

    def unboost_failed(self, subject: Subject | None, pod: Pod, error: ApiError) -> None:
        self._events.record(kinds.POD, pod, "UnboostError", error.message, "Warning")
        if subject:
            self._metrics.failed_resizes.inc(reason="UnboostError", **subject.labels)

    def found(self, subject: Subject, finding: Condition) -> None:
        """A finding that lasts is repeated only as often as its Event."""
        vpa = subject.vpa
        if self._events.record(
            kinds.VPA, vpa, finding.reason, finding.message, "Warning", topic=finding.type
        ):
            log.info(finding.type, vpa=vpa.key, reason=finding.reason, why=finding.message)
            self._metrics.interventions.inc(reason=finding.reason, **subject.labels)

    def _count_undo(self, subject: Subject, step: Step) -> None:
        if step.reason is Reason.SHRINK_UNDONE:
            self._metrics.undone_shrinks.inc(**subject.labels)

    def _announce(self, what: str, event: str, vpa: Vpa | None, step: Step) -> bool:
        """False if this has been said: a dry run changes nothing, and so comes to the same step again."""
        topic = step.message if self._dry_run else step.pod.metadata.resource_version
        is_new = self._events.record(
            kinds.POD, step.pod, event, f"{step.reason}: {step.message}", topic=topic
        )
        if is_new:
            log.info(
                f"{what} (dry run)" if self._dry_run else what,
                pod=step.pod.key,
                vpa=vpa.metadata.name if vpa else "",
                reason=step.reason,
                why=step.message,
            )
        return is_new
