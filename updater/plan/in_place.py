"""The in-place modes: resize, wait for the kubelet, and fall back when it cannot be done."""

from dataclasses import replace

from updater.plan.actions import Action, CancelResize, Evict, Resize, Wait
from updater.plan.context import Candidate, PlanContext
from updater.plan.eviction import Cause, consider_eviction
from updater.plan.observed.failures import (
    describe_failure,
    failure_reason,
    is_recorded,
    retry_time,
    taken_back,
)
from updater.plan.observed.oom import failed_rescues
from updater.plan.observed.progress import Progress
from updater.plan.reasons import QUESTIONS, Reason
from updater.plan.resize import consider_resize, is_worth_a_resize, known_failure, size_in_place
from vpa_core.sizing.result import Reason as SizingReason
from vpa_core.state.records import FailedResize, failed_resize, last_resize
from vpa_core.state.sizes import Sizes

_OBSTACLES: dict[str, Reason] = {
    SizingReason.QOS_CLASS_CHANGE: Reason.QOS_CHANGE,
    SizingReason.LIMIT_RANGE: Reason.REFUSED,
    SizingReason.RESOURCE_QUOTA: Reason.REFUSED,
}


def follow_resize(context: PlanContext, candidate: Candidate, progress: Progress) -> Action | Wait:
    """For a pod with a resize under way."""
    pod = candidate.pod
    waiting = Wait(pod, progress.waiting, progress.message)
    # An unboost, or someone else's resize that is no worse than what we would ask for, is only watched.
    is_ours = candidate.priority is not None or last_resize(pod) is not None
    if (
        is_ours
        and _may_be_replaced(candidate, progress)
        and (replacing := _replace_resize(context, candidate))
    ):
        return replacing
    gives_up = (
        candidate.vpa.mode.evicts or candidate.only_follows or progress.failure is not Reason.DEFERRED_TIMEOUT
    )
    if progress.deadline is None or not gives_up:
        return waiting
    if context.now < progress.deadline:
        return replace(waiting, until=progress.deadline)
    if not is_ours:
        return Wait(pod, progress.failure, progress.failure_message)
    return _end_resize(context, candidate, progress.failure, progress.failure_message)


def recreate_if_rescue_failed(context: PlanContext, candidate: Candidate) -> Evict | Wait | None:
    dying = failed_rescues(candidate.pod, context.now)
    if not dying:
        return None
    message = (
        f"{', '.join(dying)} keeps being OOM-killed although it was given more memory; only a new pod helps"
    )
    return _fall_back(
        context, candidate, Cause(Reason.INEFFECTIVE, message, is_fallback=True, is_new_failure=True)
    )


def start_resize(context: PlanContext, candidate: Candidate) -> Action | Wait:
    """For a pod that needs another size and has no resize under way."""
    sizing = size_in_place(context, candidate)
    if failure := known_failure(context, candidate, sizing.pod):
        return _after_failure(context, candidate, failure)
    if sizing.obstacle:
        reason = _OBSTACLES.get(sizing.obstacle.reason, Reason.UNSUPPORTED)
        cause = Cause(reason, sizing.obstacle.message, is_fallback=True, is_new_failure=True)
        fallback = _fall_back(context, candidate, cause)
        if (
            isinstance(fallback, Evict)
            or not fallback.is_blocked
            or not is_worth_a_resize(context, candidate, sizing)
        ):
            return fallback
    return consider_resize(context, candidate, sizing)


def _end_resize(context: PlanContext, candidate: Candidate, reason: Reason, message: str) -> Action | Wait:
    pod = candidate.pod
    failure = describe_failure(reason, message, candidate.running, pod, context.room_of(pod), context.now)
    # Once the size has been taken back, the record says more about what failed than the spec does.
    is_new = not (failed_resize(pod) if candidate.running is pod else is_recorded(pod, failure))
    fallback = _fall_back(context, candidate, Cause(reason, message, is_fallback=True, is_new_failure=is_new))
    if isinstance(fallback, Evict) or fallback.reason in QUESTIONS:
        return fallback
    goal = taken_back(pod, candidate.running, context.snapshot.surroundings)
    if is_new or Sizes.of(goal) != Sizes.of(pod):
        return CancelResize(pod, reason, message, goal, failure)
    # The condition has outlived all that can be taken back, and must not keep the pod from a new target.
    return (_replace_resize(context, candidate) if candidate.priority else None) or fallback


def _may_be_replaced(candidate: Candidate, progress: Progress) -> bool:
    """What the kubelet is applying is left to finish, unless memory is needed now."""
    return not progress.is_admitted or candidate.is_urgent


def _replace_resize(context: PlanContext, candidate: Candidate) -> Resize | Wait | None:
    sizing = size_in_place(context, candidate)
    if Sizes.of(sizing.pod).requests() == Sizes.of(candidate.pod).requests():
        return None
    if known_failure(context, candidate, sizing.pod):
        return None
    step = consider_resize(context, candidate, sizing)
    return step if isinstance(step, Resize) or step.reason in QUESTIONS else None


def _after_failure(context: PlanContext, candidate: Candidate, failure: FailedResize) -> Action | Wait:
    cause = Cause(failure_reason(failure), failure.message, is_fallback=True)
    fallback = _fall_back(context, candidate, cause)
    if isinstance(fallback, Evict) or fallback.reason in QUESTIONS:
        return fallback
    if candidate.is_urgent or candidate.only_follows:
        # Whatever else does not fit, the part that does is better than none.
        modest = size_in_place(context, candidate, free_room_only=True)
        if not known_failure(context, candidate, modest.pod) and is_worth_a_resize(
            context, candidate, modest
        ):
            return consider_resize(context, candidate, modest, is_second_best=True)
    return replace(fallback, until=fallback.until or retry_time(failure, context.room_of(candidate.pod)))


def _may_fall_back(candidate: Candidate, reason: Reason) -> bool:
    """A new pod would need the memory just as much, so a stuck decrease is only ever taken back."""
    if candidate.only_follows and reason is not Reason.INEFFECTIVE:
        return False
    return candidate.vpa.mode.evicts and reason is not Reason.MEMORY_IN_USE


def _fall_back(context: PlanContext, candidate: Candidate, cause: Cause) -> Evict | Wait:
    if _may_fall_back(candidate, cause.reason):
        return consider_eviction(context, candidate, cause)
    return Wait(candidate.pod, cause.reason, cause.message)
