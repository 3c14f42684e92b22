"""The resizes and evictions that strategies propose, before any gate has seen them."""

from dataclasses import dataclass
from functools import cached_property

from updater.plan.actions import Action, Evict, Resize, Wait
from updater.plan.context import Candidate
from updater.plan.observed.oom import restarts_at_oom_resize
from updater.plan.observed.replacement import record_eviction
from updater.plan.reasons import Reason
from updater.plan.sizes import Change, changes_between, describe, with_more_memory
from vpa_core.api.annotations import IN_PLACE_UPDATED
from vpa_core.sizing.create import size_replacement
from vpa_core.sizing.platform import restarted_containers
from vpa_core.sizing.result import HPA_REASONS, Adjustment, Sizing
from vpa_core.sizing.result import Reason as SizingReason
from vpa_core.state.records import FAILURE_ANNOTATION, RESIZE_ANNOTATION, LastResize, format_record
from vpa_core.state.sizes import Sizes


@dataclass(frozen=True)
class ResizeProposal:
    candidate: Candidate
    sizing: Sizing
    is_worth_waiting_for: bool = True
    """If it only has to wait its turn, the options after it are not tried."""
    keeps_failure: bool = False
    """It is the part of a failed resize that does fit, so the record of that failure stays."""
    reason: Reason | None = None
    """For a resize that the pod does not need, and that is worth no eviction."""
    trial: float | None = None
    """How long the first replica tries its lower limits, if not for the usual time."""

    @cached_property
    def changes(self) -> list[Change]:
        return changes_between(self.candidate.running, self.sizing.pod)

    @cached_property
    def disrupts(self) -> bool:
        return bool(restarted_containers(self.candidate.running, self.sizing.pod))

    @property
    def lowered_limits(self) -> list[Change]:
        return [change for change in self.changes if change.lowers_a_limit]

    @property
    def is_emergency(self) -> bool:
        """The pod is in trouble, and the resize takes nothing that still serves out of service."""
        return self.candidate.is_crash_looping or (self.candidate.is_urgent and not self.disrupts)

    @property
    def adjustments(self) -> tuple[Adjustment, ...]:
        return self.sizing.adjustments

    def action(self) -> Resize:
        candidate, pod, now = self.candidate, self.candidate.pod, self.candidate.context.now
        record = LastResize(
            at=int(now),
            before=Sizes.of(candidate.running),
            watched=pod.is_ready and not pod.is_boosted and not candidate.harm,
            restarts_at_oom_resize=restarts_at_oom_resize(pod, with_more_memory(self.changes), now),
            reason=self.reason or "",
            spares_a_limit=any(note.reason == SizingReason.WORKING_SET for note in self.adjustments),
        )
        annotations: dict[str, str | None] = {} if self.keeps_failure else {FAILURE_ANNOTATION: None}
        annotations |= {
            **self.sizing.annotations,
            RESIZE_ANNOTATION: format_record(record),
            IN_PLACE_UPDATED: "true",
        }
        reason = self.reason or (candidate.priority.reason if candidate.priority else Reason.OUT_OF_RANGE)
        message = describe(self.changes) or "back to the size that it has"
        if candidate.harm:
            message = f"a shrink was followed by {candidate.harm}; {message}"
        elif candidate.killed:
            reason = Reason.OOM_KILLED
        return Resize(
            pod,
            reason,
            message,
            self.sizing.pod,
            annotations,
            candidate.is_urgent,
            adjustments=self.adjustments,
            hpa_rule=_hpa_rule(candidate, self.changes),
        )


@dataclass(frozen=True)
class EvictionProposal:
    candidate: Candidate
    reason: Reason
    message: str
    is_worth_waiting_for: bool = True
    is_fallback: bool = False
    is_new_failure: bool = False

    @cached_property
    def replacement(self) -> Sizing:
        """The size that the webhook would give the new pod."""
        pod, context = self.candidate.pod, self.candidate.context
        return size_replacement(pod, self.candidate.vpa, context.sizing_context(pod), context.policy.sizing)

    @cached_property
    def changes(self) -> list[Change]:
        return changes_between(self.candidate.running, self.replacement.pod)

    @property
    def same_size_helps(self) -> bool:
        return self.reason is Reason.INEFFECTIVE

    @property
    def adjustments(self) -> tuple[Adjustment, ...]:
        """Those of the replacement, if a gate has had it sized. Most pods of a large workload stop sooner."""
        return self.replacement.adjustments if "replacement" in vars(self) else ()

    def action(self) -> Evict:
        pod, context = self.candidate.pod, self.candidate.context
        pods, new_pod = context.snapshot.pods, self.replacement.pod
        record = record_eviction(
            pod, new_pod, pods, context.verdict, context.now, same_size_helps=self.same_size_helps
        )
        return Evict(
            pod,
            self.reason,
            "; ".join(filter(None, (self.message, describe(self.changes)))),
            record,
            is_fallback=self.is_fallback,
            is_new_failure=self.is_new_failure,
            is_urgent=self.candidate.is_urgent,
            adjustments=self.adjustments,
            hpa_rule=_hpa_rule(self.candidate, self.changes),
        )


def _hpa_rule(candidate: Candidate, changes: list[Change]) -> str:
    moved = {(change.container, change.resource) for change in changes if change.field == "request"}
    rules = (diff.reason for diff in candidate.diffs if (diff.container, diff.resource) in moved)
    return next((rule for rule in rules if rule in HPA_REASONS), "")


Option = ResizeProposal | EvictionProposal | Action | Wait
"""Gates judge proposals. An action is a repair, and passes no gate. A wait stands if nothing else does."""
