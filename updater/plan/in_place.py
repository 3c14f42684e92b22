"""The in-place modes: resize, wait for the kubelet, and fall back when it cannot be done."""

from dataclasses import replace

from updater.plan.contention import queue_for_room
from updater.plan.disruption import disruption_ban
from updater.plan.draft import Case, Draft
from updater.plan.eviction import Cause, consider_eviction
from updater.plan.failures import describe_failure, failure_reason, retry_time, still_applies
from updater.plan.need import assess, distance
from updater.plan.oom import failed_rescues, restarts_at_rescue
from updater.plan.progress import Progress
from updater.plan.reasons import Reason
from updater.plan.records import (
    FAILURE_ANNOTATION,
    RESIZE_ANNOTATION,
    FailedResize,
    LastResize,
    failed_resize,
    format_record,
    last_resize,
)
from updater.plan.repair import watched_shrinks
from updater.plan.sizes import Change, Sizes, changes_between, describe, gaps_toward
from updater.plan.steps import Action, Evict, GiveUp, Resize, Wait
from vpa_core.api.annotations import GROWTH, IN_PLACE_UPDATED
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY
from vpa_core.sizing.result import Reason as Trim
from vpa_core.sizing.result import Sizing
from vpa_core.sizing.running_pod import restarted_containers, size_running_pod

_OBSTACLES: dict[str, Reason] = {
    Trim.QOS_CLASS_CHANGE: Reason.QOS_CHANGE,
    Trim.LIMIT_RANGE: Reason.REFUSED,
    Trim.RESOURCE_QUOTA: Reason.REFUSED,
}
_QUESTIONS = (Reason.CHECKING_USAGE, Reason.CHECKING_WEBHOOK)


def follow_resize(draft: Draft, case: Case, progress: Progress) -> Action | Wait:
    """For a pod with a resize under way."""
    pod = case.pod
    waiting = Wait(pod, progress.waiting, progress.message)
    if case.need is None and last_resize(pod) is None:
        return waiting  # someone else's, and no worse than what we would ask for
    if _may_be_replaced(case, progress) and (replacing := _replace_resize(draft, case)):
        return replacing
    gives_up = case.vpa.mode.evicts or progress.failure is not Reason.DEFERRED_TIMEOUT
    if progress.deadline is None or not gives_up:
        return waiting
    if draft.now < progress.deadline:
        return replace(waiting, until=progress.deadline)
    cause = Cause(progress.failure, progress.failure_message, is_fallback=True, is_new_failure=True)
    if _may_fall_back(case, cause.reason):
        eviction = consider_eviction(draft, case, cause)
        if isinstance(eviction, Evict) or eviction.reason in _QUESTIONS:
            return eviction
    failure = describe_failure(cause.reason, cause.message, case.running, pod, draft.room_of(pod), draft.now)
    return GiveUp(pod, cause.reason, cause.message, case.running, failure)


def recreate_if_rescue_failed(draft: Draft, case: Case) -> Evict | Wait | None:
    dying = failed_rescues(case.pod, draft.now)
    if not dying:
        return None
    message = (
        f"{', '.join(dying)} keeps being OOM-killed although it was given more memory; only a new pod helps"
    )
    return _fall_back(draft, case, Cause(Reason.INEFFECTIVE, message, is_fallback=True, is_new_failure=True))


def start_resize(draft: Draft, case: Case) -> Action | Wait:
    """For a pod that needs another size and has no resize under way."""
    sizing = _size(draft, case)
    if failure := _known_failure(draft, case, sizing.pod):
        return _after_failure(draft, case, failure)
    if sizing.obstacle:
        reason = _OBSTACLES.get(sizing.obstacle.reason, Reason.UNSUPPORTED)
        cause = Cause(reason, sizing.obstacle.message, is_fallback=True, is_new_failure=True)
        fallback = _fall_back(draft, case, cause)
        if isinstance(fallback, Evict) or not fallback.is_hold or not _is_needed(draft, case, sizing):
            return fallback
    return _resize(draft, case, sizing)


def _may_be_replaced(case: Case, progress: Progress) -> bool:
    """What the kubelet is applying is left to finish, unless memory is needed now."""
    return not progress.is_admitted or bool(case.killed)


def _replace_resize(draft: Draft, case: Case) -> Resize | Wait | None:
    sizing = _size(draft, case)
    if Sizes.of(sizing.pod).requests() == Sizes.of(case.pod).requests():
        return None
    if _known_failure(draft, case, sizing.pod):
        return None
    step = _resize(draft, case, sizing)
    return step if isinstance(step, Resize) or step.reason in _QUESTIONS else None


def _known_failure(draft: Draft, case: Case, goal: Pod) -> FailedResize | None:
    failure = failed_resize(case.pod)
    applies = failure and still_applies(failure, case.running, goal, draft.room_of(case.pod), draft.now)
    return failure if applies else None


def _after_failure(draft: Draft, case: Case, failure: FailedResize) -> Action | Wait:
    cause = Cause(failure_reason(failure), failure.message, is_fallback=True)
    fallback = _fall_back(draft, case, cause)
    if isinstance(fallback, Evict) or fallback.reason in _QUESTIONS:
        return fallback
    if case.killed or case.only_follows:
        # Whatever else does not fit, the part that does is better than none.
        modest = _size(draft, case, free_room_only=True)
        if not _known_failure(draft, case, modest.pod) and _is_needed(draft, case, modest):
            return _resize(draft, case, modest, is_second_best=True)
    return replace(fallback, until=fallback.until or retry_time(failure))


def _may_fall_back(case: Case, reason: Reason) -> bool:
    """A new pod would need the memory just as much, so a stuck decrease is only ever taken back."""
    if case.only_follows and reason is not Reason.INEFFECTIVE:
        return False
    return case.vpa.mode.evicts and reason is not Reason.MEMORY_IN_USE


def _fall_back(draft: Draft, case: Case, cause: Cause) -> Evict | Wait:
    if _may_fall_back(case, cause.reason):
        return consider_eviction(draft, case, cause)
    return Wait(case.pod, cause.reason, cause.message)


def _size(draft: Draft, case: Case, *, free_room_only: bool = False, may_restart: bool = True) -> Sizing:
    default_growth = "free-room" if draft.policy.free_room_only else "any"
    return size_running_pod(
        case.pod,
        case.vpa,
        draft.surroundings_of(case.pod),
        draft.policy.sizing,
        working_set=draft.snapshot.working_sets.get(case.pod.metadata.name),
        free_room_only=free_room_only
        or case.vpa.metadata.annotations.get(GROWTH, default_growth) == "free-room",
        oom_killed=case.killed,
        may_restart=may_restart and not case.only_follows,
    )


def _is_needed(draft: Draft, case: Case, sizing: Sizing) -> bool:
    """Whether the size that can be had is still worth a resize."""
    if not changes_between(case.pod, sizing.pod):
        return False
    if case.pod is not case.running:
        return True  # any better size beats the one that is pending
    if case.only_follows:
        # A trimmed size can creep, and each step would be a resize outside the budget.
        reachable = gaps_toward(case.gaps, sizing.pod)
        arrives = any(gap in case.gaps and gap.request != gap.target for gap in reachable)
        return arrives or distance(reachable) >= draft.policy.update_threshold
    age = 0.0 if case.need and case.need.reason is Reason.OUT_OF_RANGE else draft.policy.drift_after
    return (
        assess(gaps_toward(case.gaps, sizing.pod), age, draft.policy, quick_oom=bool(case.killed)) is not None
    )


def _resize(draft: Draft, case: Case, sizing: Sizing, *, is_second_best: bool = False) -> Resize | Wait:
    pod = case.pod
    if restarted_containers(case.running, sizing.pod) and (ban := disruption_ban(draft, case)):
        sizing = _size(draft, case, free_room_only=is_second_best, may_restart=False)
        if not _is_needed(draft, case, sizing):
            return ban
    if not _is_needed(draft, case, sizing):
        why = "; ".join(note.message for note in sizing.notes)
        return Wait(
            pod, Reason.TRIMMED if why else Reason.SETTLED, why or "as near as it can be", notes=sizing.notes
        )
    changed = changes_between(case.running, sizing.pod)
    restarts = bool(restarted_containers(case.running, sizing.pod))
    if obstacle := _obstacle(draft, case, sizing.pod, changed, restarts=restarts):
        following = _follow_meanwhile(draft, case) if restarts else None
        return following or replace(obstacle, notes=sizing.notes)
    draft.budget.spend(pod, disrupts=restarts)
    draft.disrupted += [pod] if restarts else []
    draft.has_started_trial |= _lowers_a_limit(changed)
    return Resize(
        pod,
        Reason.OOM_KILLED if case.killed else case.need.reason if case.need else Reason.OUT_OF_RANGE,
        describe(changed) or "back to the size that it has",
        sizing.pod,
        _annotations(draft, case, sizing, changed) | ({} if is_second_best else {FAILURE_ANNOTATION: None}),
        is_urgent=bool(case.killed),
        notes=sizing.notes,
    )


def _follow_meanwhile(draft: Draft, case: Case) -> Resize | None:
    """An adaptive target does not wait for a restart that another resource needs."""
    if case.need is None or case.only_follows or not case.vpa.adaptive_resources:
        return None
    following = replace(case, need=replace(case.need, reason=Reason.ADAPTIVE))
    sizing = _size(draft, following)
    step = None if _known_failure(draft, following, sizing.pod) else _resize(draft, following, sizing)
    return step if isinstance(step, Resize) else None


def _obstacle(draft: Draft, case: Case, goal: Pod, changed: list[Change], *, restarts: bool) -> Wait | None:
    pod = case.pod
    is_rescue = case.is_crash_looping or (bool(case.killed) and not restarts)
    if draft.snapshot.webhook.problem and not is_rescue:
        return Wait(pod, Reason.WEBHOOK_DOWN, draft.snapshot.webhook.problem)
    skips_budget = draft.policy.skip_budget or any(gap.is_adaptive for gap in case.gaps)
    is_free = is_rescue or not changed or (not restarts and (skips_budget or not pod.is_ready))
    if not is_free and (refusal := draft.budget.refusal(pod, evicts=False)):
        return refusal
    if _lowers_a_limit(changed) and not is_rescue and (trial := _shrink_on_trial(draft, pod)):
        return trial
    lowers_memory_limit = _lowers_a_limit([change for change in changed if change.resource == MEMORY])
    if lowers_memory_limit and pod.metadata.name not in draft.snapshot.working_sets:
        return Wait(pod, Reason.CHECKING_USAGE, "a lower memory limit has to be checked against usage")
    return None if is_rescue else queue_for_room(draft, pod, goal)


def _lowers_a_limit(changed: list[Change]) -> bool:
    return any(change.field == "limit" and change.is_shrink for change in changed)


def _shrink_on_trial(draft: Draft, pod: Pod) -> Wait | None:
    """One replica tries lower limits first, so that harm can show before the others follow."""
    watched = (watched_shrinks(other, draft) for other in draft.live if other is not pod)
    started = [record.at for record, shrunk in watched if record and _lowers_a_limit(shrunk)]
    if not started and draft.has_started_trial:
        started = [int(draft.now)]
    if started and draft.now < min(started) + draft.policy.shrink_trial:
        message = "another replica is trying lower limits first"
        return Wait(pod, Reason.SHRINK_ON_TRIAL, message, min(started) + draft.policy.shrink_trial)
    return None


def _annotations(draft: Draft, case: Case, sizing: Sizing, changed: list[Change]) -> dict[str, str | None]:
    raised = {change.container for change in changed if change.resource == MEMORY and not change.is_shrink}
    record = LastResize(
        at=int(draft.now),
        before=Sizes.of(case.running),
        watched=case.pod.is_ready and not case.pod.is_boosted,
        restarts_at_rescue=restarts_at_rescue(case.pod, raised, draft.now),
    )
    return {
        **sizing.annotations,
        RESIZE_ANNOTATION: format_record(record),
        IN_PLACE_UPDATED: "true",
    }
