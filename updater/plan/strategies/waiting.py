"""The pods that are to be left at their size, for now or for good."""

from collections.abc import Iterator

from updater.plan.actions import Wait
from updater.plan.context import Candidate
from updater.plan.drift import distance
from updater.plan.observed.manual_resize import follow_manual_resize
from updater.plan.observed.oom import recent_kills
from updater.plan.proposals import Option
from updater.plan.reasons import Reason
from vpa_core.api.meta import unix_time
from vpa_core.api.quantity import MEMORY
from vpa_core.sizing.result import Reason as SizingReason
from vpa_core.state.records import unchanged_since

# Acting on the old target just before the recommender answers a kill would waste the change.
_OOM_BUMP_SECONDS = 3.0


def after_a_failed_request(candidate: Candidate) -> Iterator[Option]:
    """An eviction that a PDB has refused is no reason to put off a rescue."""
    context, uid = candidate.context, candidate.pod.metadata.uid
    backoff, attempt = context.snapshot.backoffs.get(uid), context.rescue_attempts.get(uid)
    if backoff and not (backoff.reason is Reason.PDB and attempt and attempt.sizing):
        yield Wait(candidate.pod, backoff.reason, backoff.message, backoff.until)


def after_a_manual_resize(candidate: Candidate) -> Iterator[Option]:
    """The person's size is written down first, since it becomes a floor for the pod."""
    mode, now = candidate.context.mode, candidate.context.now
    if (mode.resizes or mode.evicts) and (record := follow_manual_resize(candidate.pod, now)):
        yield record


def until_it_may_be_updated(candidate: Candidate) -> Iterator[Option]:
    pod, mode = candidate.pod, candidate.context.mode
    # A native sidecar that keeps being killed holds its pod in Pending.
    is_starting = candidate.is_resized and pod.status.phase == "Pending" and not candidate.is_urgent
    if pod.is_boosted and not candidate.is_urgent:
        yield Wait(pod, Reason.BOOSTED, "the pod has its startup boost")
    elif not (candidate.is_resized or mode.evicts):
        yield Wait(pod, Reason.NOT_UPDATED_IN_MODE, f"mode {mode} leaves running pods alone")
    elif is_starting or not pod.spec.node_name:
        yield Wait(pod, Reason.STARTING, "the pod is not running yet")
    elif candidate.killed and candidate.priority and (due := _oom_bump_due(candidate)):
        yield Wait(pod, Reason.AWAITING_OOM_BUMP, "the target is about to follow an OOM kill", due)


def at_rest(candidate: Candidate) -> Iterator[Option]:
    pod, diffs, policy, now = candidate.pod, candidate.diffs, candidate.context.policy, candidate.context.now
    context, snapshot = candidate.context, candidate.context.snapshot
    if not diffs:
        yield Wait(pod, Reason.NO_RECOMMENDATION, "there is no recommendation for its containers")
    elif any(diff.reason == SizingReason.LEARNING for diff in diffs):
        yield Wait(pod, Reason.LEARNING, "nothing is lowered until there is enough history")
    elif any(diff.reason == SizingReason.SHRINK_GUARD for diff in diffs) and (guard := snapshot.guard):
        yield Wait(pod, Reason.SHRINK_GUARD, f"nothing shrinks, because the shrink guard {guard.problem}")
    elif any(diff.reason == SizingReason.SHRINKS_PAUSED for diff in diffs) and (
        pause := context.shrink_pause
    ):
        yield Wait(pod, Reason.SHRINKS_PAUSED, pause.describe("shrinks are"))
    elif any(diff.reason == SizingReason.SHRINK_QUEUED for diff in diffs):
        yield Wait(pod, Reason.SHRINK_QUEUED, "workloads take turns to shrink for the first time")
    elif distance(diffs) < policy.update_threshold:
        yield Wait(pod, Reason.SETTLED, "its requests are at or near the target")
    else:
        due = unchanged_since(pod, now) + policy.drift_after
        message = "its requests are within the recommended range, so it moves to the target only later"
        yield Wait(pod, Reason.SETTLED, message, due if due > now else None)


def _oom_bump_due(candidate: Candidate) -> float | None:
    now = candidate.context.now
    kills = recent_kills(candidate.pod, now)
    for diff in candidate.diffs:
        if diff.resource == MEMORY and diff.container in candidate.killed and not diff.is_outside:
            due = unix_time(kills[diff.container].finished_at) + _OOM_BUMP_SECONDS
            # A node whose clock is far ahead must not hold the pod up.
            if now < due <= now + 2 * _OOM_BUMP_SECONDS:
                return due
    return None
