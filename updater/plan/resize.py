"""Whether to send a resize: only if it is worth one, if the pod can be spared, and in its turn."""

from dataclasses import replace

from updater.plan.actions import Resize, Wait
from updater.plan.contention import queue_for_room
from updater.plan.context import Candidate, PlanContext
from updater.plan.disruption import disruption_ban
from updater.plan.drift import assess, distance
from updater.plan.observed.failures import still_applies
from updater.plan.observed.oom import restarts_at_rescue
from updater.plan.reasons import Reason
from updater.plan.repair import watched_shrinks
from updater.plan.sizes import Change, changes_between, describe, diffs_toward, with_more_memory
from vpa_core.api.annotations import IN_PLACE_UPDATED
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MAX_AMOUNT, MEMORY, NO_AMOUNTS
from vpa_core.sizing.constraints.types import TOLERANCE_PERCENT
from vpa_core.sizing.platform import restarted_containers
from vpa_core.sizing.result import Sizing
from vpa_core.sizing.running_pod import size_running_pod
from vpa_core.state.records import (
    FAILURE_ANNOTATION,
    RESIZE_ANNOTATION,
    FailedResize,
    LastResize,
    failed_resize,
    format_record,
)
from vpa_core.state.sizes import Sizes

# A target moves a little while its replicas follow it, and each such move is not worth a new trial.
_TRIAL_COVERS = 0.9
_SYSTEM_CRITICAL = 2_000_000_000


def known_failure(context: PlanContext, candidate: Candidate, goal: Pod) -> FailedResize | None:
    failure = failed_resize(candidate.pod)
    applies = failure and still_applies(
        failure, candidate.running, goal, context.room_of(candidate.pod), context.now
    )
    return failure if applies else None


def size_in_place(
    context: PlanContext, candidate: Candidate, *, free_room_only: bool = False, may_restart: bool = True
) -> Sizing:
    growth = context.settings.growth
    # To admit a critical pod's resize, the kubelet ends other pods.
    would_displace = candidate.pod.spec.priority >= _SYSTEM_CRITICAL and growth != "any"
    return size_running_pod(
        candidate.pod,
        candidate.vpa,
        context.surroundings_of(candidate.pod),
        context.policy.sizing,
        working_set=context.snapshot.working_sets.get(candidate.pod.metadata.name),
        free_room_only=free_room_only or would_displace or growth == "free-room",
        oom_killed=candidate.killed,
        may_restart=may_restart and not candidate.only_follows,
    )


def is_worth_a_resize(context: PlanContext, candidate: Candidate, sizing: Sizing) -> bool:
    """Whether the size that can be had is still worth a resize."""
    changed = changes_between(candidate.pod, sizing.pod)
    if not changed:
        return False
    if candidate.pod is not candidate.running:
        return True  # any better size beats the one that is pending
    lacking = {(diff.container, diff.resource) for diff in candidate.diffs if diff.lacks_limit}
    for change in changed:
        is_raised_limit = change.field == "limit" and not change.is_shrink
        if is_raised_limit and (change.container, change.resource) in lacking and _is_a_step(change):
            return True
    if candidate.harm or with_more_memory(changed) & candidate.killed:
        return any(not change.is_shrink for change in changed)
    if candidate.only_follows:
        # A trimmed size can creep, and each step would be a resize outside the budget.
        reachable = diffs_toward(candidate.diffs, sizing.pod)
        arrives = any(diff in candidate.diffs and diff.request != diff.target for diff in reachable)
        return arrives or distance(reachable) >= context.policy.update_threshold
    age = (
        0.0
        if candidate.priority and candidate.priority.reason is Reason.OUT_OF_RANGE
        else context.policy.drift_after
    )
    return (
        assess(
            diffs_toward(candidate.diffs, sizing.pod), age, context.policy, quick_oom=bool(candidate.killed)
        )
        is not None
    )


def _is_a_step(change: Change) -> bool:
    """A limit that a quota trims can creep."""
    return (change.new or 0) * 100 >= (change.old or 0) * (100 + TOLERANCE_PERCENT)


def consider_resize(
    context: PlanContext, candidate: Candidate, sizing: Sizing, *, is_second_best: bool = False
) -> Resize | Wait:
    pod = candidate.pod
    if restarted_containers(candidate.running, sizing.pod) and (ban := disruption_ban(context, candidate)):
        sizing = size_in_place(context, candidate, free_room_only=is_second_best, may_restart=False)
        if not is_worth_a_resize(context, candidate, sizing):
            return ban
    if not is_worth_a_resize(context, candidate, sizing):
        why = "; ".join(note.message for note in sizing.notes)
        return Wait(
            pod, Reason.TRIMMED if why else Reason.SETTLED, why or "as near as it can be", notes=sizing.notes
        )
    changed = changes_between(candidate.running, sizing.pod)
    restarts = bool(restarted_containers(candidate.running, sizing.pod))
    if obstacle := _obstacle(context, candidate, sizing.pod, changed, restarts=restarts):
        following = _follow_meanwhile(context, candidate) if restarts else None
        return following or replace(obstacle, notes=sizing.notes)
    context.budget.spend(pod, disrupts=restarts)
    context.disrupted += [pod] if restarts else []
    context.has_started_trial |= _lowers_a_limit(changed)
    return Resize(
        pod,
        _reason_for(candidate),
        _message_for(candidate, changed),
        sizing.pod,
        _annotations(context, candidate, sizing, changed)
        | ({} if is_second_best else {FAILURE_ANNOTATION: None}),
        is_urgent=candidate.is_urgent,
        notes=sizing.notes,
    )


def _reason_for(candidate: Candidate) -> Reason:
    if candidate.harm:
        return Reason.SHRINK_UNDONE
    return (
        Reason.OOM_KILLED
        if candidate.killed
        else candidate.priority.reason
        if candidate.priority
        else Reason.OUT_OF_RANGE
    )


def _message_for(candidate: Candidate, changed: list[Change]) -> str:
    message = describe(changed) or "back to the size that it has"
    return f"a shrink was followed by {candidate.harm}; {message}" if candidate.harm else message


def _follow_meanwhile(context: PlanContext, candidate: Candidate) -> Resize | None:
    """An adaptive target does not wait for a restart that another resource needs."""
    if candidate.priority is None or candidate.only_follows or not candidate.vpa.adaptive_resources:
        return None
    following = replace(candidate, priority=replace(candidate.priority, reason=Reason.ADAPTIVE))
    sizing = size_in_place(context, following)
    step = (
        None if known_failure(context, following, sizing.pod) else consider_resize(context, following, sizing)
    )
    return step if isinstance(step, Resize) else None


def _obstacle(
    context: PlanContext, candidate: Candidate, goal: Pod, changed: list[Change], *, restarts: bool
) -> Wait | None:
    pod = candidate.pod
    is_rescue = candidate.is_crash_looping or (candidate.is_urgent and not restarts)
    if context.snapshot.webhook.problem and not is_rescue:
        return Wait(pod, Reason.WEBHOOK_DOWN, context.snapshot.webhook.problem)
    skips_budget = context.policy.skip_budget or any(diff.in_place_only for diff in candidate.diffs)
    is_free = is_rescue or not changed or (not restarts and (skips_budget or not pod.is_ready))
    if not is_free and (refusal := context.budget.refusal(pod, evicts=False)):
        return refusal
    if _lowers_a_limit(changed) and not is_rescue and (trial := _shrink_on_trial(context, pod, changed)):
        return trial
    lowers_memory_limit = _lowers_a_limit([change for change in changed if change.resource == MEMORY])
    if lowers_memory_limit and pod.metadata.name not in context.snapshot.working_sets:
        return Wait(pod, Reason.CHECKING_USAGE, "a lower memory limit has to be checked against usage")
    return None if is_rescue else queue_for_room(context, pod, goal)


def _lowers_a_limit(changed: list[Change]) -> bool:
    return any(change.field == "limit" and change.is_shrink for change in changed)


def _shrink_on_trial(context: PlanContext, pod: Pod, changed: list[Change]) -> Wait | None:
    """One replica tries lower limits first, so that harm can show before the others follow."""
    under_way = [int(context.now) + context.policy.shrink_trial] if context.has_started_trial else []
    for other in context.live:
        record, shrunk = watched_shrinks(other, context)
        if other is pod or record is None or not _lowers_a_limit(shrunk):
            continue
        if context.now < (ends := record.at + context.policy.shrink_trial):
            under_way.append(ends)
        elif _has_tried(other, changed):
            return None
    if under_way and context.now < min(under_way):
        return Wait(
            pod, Reason.SHRINK_ON_TRIAL, "another replica is trying lower limits first", min(under_way)
        )
    return None


def _has_tried(pod: Pod, changed: list[Change]) -> bool:
    """Whether the pod runs with limits about as low as these."""
    limits = {container.name: pod.effective_resources(container).limits for container in pod.long_running}
    return all(
        (change.new or 0)
        >= limits.get(change.container, NO_AMOUNTS).get(change.resource, MAX_AMOUNT) * _TRIAL_COVERS
        for change in changed
        if _lowers_a_limit([change])
    )


def _annotations(
    context: PlanContext, candidate: Candidate, sizing: Sizing, changed: list[Change]
) -> dict[str, str | None]:
    record = LastResize(
        at=int(context.now),
        before=Sizes.of(candidate.running),
        watched=candidate.pod.is_ready and not candidate.pod.is_boosted and not candidate.harm,
        restarts_at_rescue=restarts_at_rescue(candidate.pod, with_more_memory(changed), context.now),
    )
    return {
        **sizing.annotations,
        RESIZE_ANNOTATION: format_record(record),
        IN_PLACE_UPDATED: "true",
    }
