"""Whether to send a resize: only if it is worth one, if the pod can be spared, and in its turn."""

from dataclasses import replace

from updater.plan.actions import Resize, Wait
from updater.plan.contention import queue_for_room
from updater.plan.context import Case, Draft
from updater.plan.disruption import disruption_ban
from updater.plan.drift import assess, distance
from updater.plan.observed.failures import still_applies
from updater.plan.observed.oom import restarts_at_rescue
from updater.plan.reasons import Reason
from updater.plan.repair import watched_shrinks
from updater.plan.sizes import Change, changes_between, describe, gaps_toward, with_more_memory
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


def known_failure(draft: Draft, case: Case, goal: Pod) -> FailedResize | None:
    failure = failed_resize(case.pod)
    applies = failure and still_applies(failure, case.running, goal, draft.room_of(case.pod), draft.now)
    return failure if applies else None


def size_in_place(
    draft: Draft, case: Case, *, free_room_only: bool = False, may_restart: bool = True
) -> Sizing:
    growth = draft.settings.growth
    # To admit a critical pod's resize, the kubelet ends other pods.
    would_displace = case.pod.spec.priority >= _SYSTEM_CRITICAL and growth != "any"
    return size_running_pod(
        case.pod,
        case.vpa,
        draft.surroundings_of(case.pod),
        draft.policy.sizing,
        working_set=draft.snapshot.working_sets.get(case.pod.metadata.name),
        free_room_only=free_room_only or would_displace or growth == "free-room",
        oom_killed=case.killed,
        may_restart=may_restart and not case.only_follows,
    )


def is_worth_a_resize(draft: Draft, case: Case, sizing: Sizing) -> bool:
    """Whether the size that can be had is still worth a resize."""
    changed = changes_between(case.pod, sizing.pod)
    if not changed:
        return False
    if case.pod is not case.running:
        return True  # any better size beats the one that is pending
    lacking = {(gap.container, gap.resource) for gap in case.gaps if gap.lacks_limit}
    for change in changed:
        is_raised_limit = change.field == "limit" and not change.is_shrink
        if is_raised_limit and (change.container, change.resource) in lacking and _is_a_step(change):
            return True
    if case.harm or with_more_memory(changed) & case.killed:
        return any(not change.is_shrink for change in changed)
    if case.only_follows:
        # A trimmed size can creep, and each step would be a resize outside the budget.
        reachable = gaps_toward(case.gaps, sizing.pod)
        arrives = any(gap in case.gaps and gap.request != gap.target for gap in reachable)
        return arrives or distance(reachable) >= draft.policy.update_threshold
    age = 0.0 if case.need and case.need.reason is Reason.OUT_OF_RANGE else draft.policy.drift_after
    return (
        assess(gaps_toward(case.gaps, sizing.pod), age, draft.policy, quick_oom=bool(case.killed)) is not None
    )


def _is_a_step(change: Change) -> bool:
    """A limit that a quota trims can creep."""
    return (change.new or 0) * 100 >= (change.old or 0) * (100 + TOLERANCE_PERCENT)


def consider_resize(
    draft: Draft, case: Case, sizing: Sizing, *, is_second_best: bool = False
) -> Resize | Wait:
    pod = case.pod
    if restarted_containers(case.running, sizing.pod) and (ban := disruption_ban(draft, case)):
        sizing = size_in_place(draft, case, free_room_only=is_second_best, may_restart=False)
        if not is_worth_a_resize(draft, case, sizing):
            return ban
    if not is_worth_a_resize(draft, case, sizing):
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
        _reason_for(case),
        _message_for(case, changed),
        sizing.pod,
        _annotations(draft, case, sizing, changed) | ({} if is_second_best else {FAILURE_ANNOTATION: None}),
        is_urgent=case.is_urgent,
        notes=sizing.notes,
    )


def _reason_for(case: Case) -> Reason:
    if case.harm:
        return Reason.SHRINK_UNDONE
    return Reason.OOM_KILLED if case.killed else case.need.reason if case.need else Reason.OUT_OF_RANGE


def _message_for(case: Case, changed: list[Change]) -> str:
    message = describe(changed) or "back to the size that it has"
    return f"a shrink was followed by {case.harm}; {message}" if case.harm else message


def _follow_meanwhile(draft: Draft, case: Case) -> Resize | None:
    """An adaptive target does not wait for a restart that another resource needs."""
    if case.need is None or case.only_follows or not case.vpa.adaptive_resources:
        return None
    following = replace(case, need=replace(case.need, reason=Reason.ADAPTIVE))
    sizing = size_in_place(draft, following)
    step = None if known_failure(draft, following, sizing.pod) else consider_resize(draft, following, sizing)
    return step if isinstance(step, Resize) else None


def _obstacle(draft: Draft, case: Case, goal: Pod, changed: list[Change], *, restarts: bool) -> Wait | None:
    pod = case.pod
    is_rescue = case.is_crash_looping or (case.is_urgent and not restarts)
    if draft.snapshot.webhook.problem and not is_rescue:
        return Wait(pod, Reason.WEBHOOK_DOWN, draft.snapshot.webhook.problem)
    skips_budget = draft.policy.skip_budget or any(gap.is_adaptive for gap in case.gaps)
    is_free = is_rescue or not changed or (not restarts and (skips_budget or not pod.is_ready))
    if not is_free and (refusal := draft.budget.refusal(pod, evicts=False)):
        return refusal
    if _lowers_a_limit(changed) and not is_rescue and (trial := _shrink_on_trial(draft, pod, changed)):
        return trial
    lowers_memory_limit = _lowers_a_limit([change for change in changed if change.resource == MEMORY])
    if lowers_memory_limit and pod.metadata.name not in draft.snapshot.working_sets:
        return Wait(pod, Reason.CHECKING_USAGE, "a lower memory limit has to be checked against usage")
    return None if is_rescue else queue_for_room(draft, pod, goal)


def _lowers_a_limit(changed: list[Change]) -> bool:
    return any(change.field == "limit" and change.is_shrink for change in changed)


def _shrink_on_trial(draft: Draft, pod: Pod, changed: list[Change]) -> Wait | None:
    """One replica tries lower limits first, so that harm can show before the others follow."""
    under_way = [int(draft.now) + draft.policy.shrink_trial] if draft.has_started_trial else []
    for other in draft.live:
        record, shrunk = watched_shrinks(other, draft)
        if other is pod or record is None or not _lowers_a_limit(shrunk):
            continue
        if draft.now < (ends := record.at + draft.policy.shrink_trial):
            under_way.append(ends)
        elif _has_tried(other, changed):
            return None
    if under_way and draft.now < min(under_way):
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


def _annotations(draft: Draft, case: Case, sizing: Sizing, changed: list[Change]) -> dict[str, str | None]:
    record = LastResize(
        at=int(draft.now),
        before=Sizes.of(case.running),
        watched=case.pod.is_ready and not case.pod.is_boosted and not case.harm,
        restarts_at_rescue=restarts_at_rescue(case.pod, with_more_memory(changed), draft.now),
    )
    return {
        **sizing.annotations,
        RESIZE_ANNOTATION: format_record(record),
        IN_PLACE_UPDATED: "true",
    }
