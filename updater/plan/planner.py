"""The plan for one VPA: a step for each of its pods."""

import dataclasses
import math
from collections.abc import Iterator

from msgspec.structs import replace

from updater.plan.actions import Action, Plan, Wait
from updater.plan.context import Candidate, PlanContext
from updater.plan.drift import assess, distance
from updater.plan.eviction import Cause, consider_eviction
from updater.plan.harm import harm_to, hold_at_submitted_size
from updater.plan.in_place import follow_resize, recreate_if_rescue_failed, start_resize
from updater.plan.manual import follow_manual_resize, manual_floor_ends
from updater.plan.observed.oom import dying_containers, is_crash_looping, quickly_killed, recent_kills
from updater.plan.observed.progress import as_judged, progress_of
from updater.plan.observed.replacement import Outcome
from updater.plan.overrides import review_overrides
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.repair import free_stranded_pod, is_unschedulable, undo_harmful_shrink
from updater.plan.sizes import diffs_of
from updater.plan.snapshot import Snapshot
from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.sizing.result import Reason as SizingReason
from vpa_core.state.overrides import OVERRIDES_ANNOTATION, format_overrides
from vpa_core.state.records import EVICTION_ANNOTATION, format_record, last_eviction, unchanged_since

# Acting on the old target just before the recommender answers a kill would waste the change.
_OOM_BUMP_SECONDS = 3.0
# No event tells that a container has stayed up.
_RECOVERY_SECONDS = 60.0
_CAUSES = {
    Reason.OUT_OF_RANGE: "its requests are outside the recommended range",
    Reason.DRIFT: "its requests have long been off the target",
    Reason.OOM_KILLED: "it was OOM-killed",
    Reason.SHRINK_UNDONE: "it came to harm at less than its submitted size",
}
_AT_REST = (
    Reason.SETTLED,
    Reason.LEARNING,
    Reason.TRIMMED,
    Reason.NO_RECOMMENDATION,
    Reason.NOT_UPDATED_IN_MODE,
)


def plan_workload(snapshot: Snapshot, policy: Policy, now: float, enough: float = math.inf) -> Plan:
    """Once it has `enough` actions, the pods that can wait are left to the next plan."""
    context = PlanContext(snapshot, policy, now)
    review_overrides(context)
    harms = {pod.metadata.uid: harm for pod in snapshot.pods if (harm := harm_to(pod, now))}
    for pod in snapshot.pods:
        if pod.metadata.uid in harms:
            hold_at_submitted_size(context, pod)
    # Repairs come first, because the holds that they set bind every other pod.
    steps = {
        pod.metadata.uid: step
        for pod in context.live
        if (step := _repair(context, pod, is_harmed=pod.metadata.uid in harms))
    }
    vpa = context.vpa_with_overrides()
    candidates = [
        _examine(context, pod, vpa, harms.get(pod.metadata.uid, ""))
        for pod in context.live
        if pod.metadata.uid not in steps
    ]
    candidates.sort(
        key=lambda candidate: (
            candidate.priority is None,
            candidate.priority and candidate.priority.rank,
            candidate.pod.metadata.name,
        )
    )
    ordered = (*steps.values(), *_decide_in_turn(context, candidates, enough))
    deadlines = [step.until for step in ordered if isinstance(step, Wait)] + [context.verdict.until]
    deadlines += [ends for pod in context.live if (ends := manual_floor_ends(pod)) and ends > now]
    deadlines += [override.until for override in context.overrides]
    return Plan(
        ordered, tuple(context.overrides), _records(context), min(filter(None, deadlines), default=None)
    )


def _records(context: PlanContext) -> dict[str, str | None]:
    overrides, verdict = format_overrides(context.overrides), context.verdict
    if overrides != context.snapshot.vpa.metadata.annotations.get(OVERRIDES_ANNOTATION):
        # Other holds give new pods another size, so those pods say nothing about the last eviction.
        return {OVERRIDES_ANNOTATION: overrides, EVICTION_ANNOTATION: None}
    record = verdict.record
    if record and verdict.outcome is Outcome.CHANGED:
        record = replace(record, is_confirmed=True)
    if record and record != last_eviction(context.snapshot.vpa) and not context.evictions:
        return {EVICTION_ANNOTATION: format_record(record)}
    return {}


def _resizes(vpa: Vpa, policy: Policy) -> bool:
    return vpa.mode.resizes and (policy.in_place_gate or vpa.mode is not UpdateMode.IN_PLACE)


def _repair(context: PlanContext, pod: Pod, *, is_harmed: bool) -> Action | Wait | None:
    # Whether or not it is taken, this sets the floor that spares the other replicas.
    undo = undo_harmful_shrink(context, pod) if _resizes(context.snapshot.vpa, context.policy) else None
    if backoff := context.snapshot.backoffs.get(pod.metadata.uid):
        return Wait(pod, backoff.reason, backoff.message, backoff.until)
    if _updates(context.snapshot.vpa) and (noted := follow_manual_resize(pod, context.now)):
        return noted
    if is_unschedulable(pod) and not pod.is_boosted:
        return free_stranded_pod(context, pod)
    # A harmed pod goes further back than its last resize, to its submitted size.
    return None if is_harmed else undo


def _updates(vpa: Vpa) -> bool:
    return vpa.mode.resizes or vpa.mode.evicts


def _examine(context: PlanContext, pod: Pod, vpa: Vpa, harm: str) -> Candidate:
    running, kills = as_judged(pod), recent_kills(pod, context.now)
    diffs = diffs_of(running, vpa, context.surroundings_of(pod), context.policy.sizing, kills)
    sized = {diff.container for diff in diffs}
    killed = frozenset(kills.keys() & {diff.container for diff in diffs if diff.resource == MEMORY})
    if pod.is_boosted:
        diffs = [diff for diff in diffs if diff.resource == MEMORY and (harm or diff.container in killed)]
    own_threshold = vpa.spec.update_policy.evict_after_oom_seconds if context.policy.per_vpa_config else None
    quick_oom = bool(quickly_killed(pod, own_threshold or context.policy.quick_oom) & sized)
    priority = assess(
        diffs, context.now - unchanged_since(pod, context.now), context.policy, quick_oom=quick_oom
    )
    if priority and harm:
        priority = dataclasses.replace(priority, reason=Reason.SHRINK_UNDONE)
    return Candidate(
        pod,
        running,
        vpa,
        diffs,
        priority,
        killed,
        is_crash_looping(pod, context.now),
        harm if priority else "",
    )


def _decide_in_turn(
    context: PlanContext, candidates: list[Candidate], enough: float
) -> Iterator[Action | Wait]:
    """Working out an action costs many times what examining a pod does."""
    actions = 0
    for candidate in candidates:
        if (
            actions >= enough
            and candidate.priority
            and not candidate.is_urgent
            and candidate.running is candidate.pod
        ):
            yield Wait(candidate.pod, Reason.SIBLINGS_SETTLING, "other pods of the workload go first")
        else:
            step = _truthful(context, _decide(context, candidate))
            actions += not isinstance(step, Wait)
            yield step


def _decide(context: PlanContext, candidate: Candidate) -> Action | Wait:
    pod, mode = candidate.pod, candidate.vpa.mode
    # Mode Initial has no other way to take back a size that did harm.
    in_place = _resizes(candidate.vpa, context.policy) or (
        bool(candidate.harm) and mode is UpdateMode.INITIAL
    )
    if pod.is_boosted and not candidate.is_urgent:
        return Wait(pod, Reason.BOOSTED, "the pod has its startup boost")
    if not (in_place or mode.evicts):
        return Wait(pod, Reason.NOT_UPDATED_IN_MODE, f"mode {mode} leaves running pods alone")
    # A native sidecar that keeps being killed holds its pod in Pending.
    if not pod.spec.node_name or (in_place and pod.status.phase == "Pending" and not candidate.is_urgent):
        return Wait(pod, Reason.STARTING, "the pod is not running yet")
    if awaiting := _await_oom_bump(context, candidate):
        return awaiting
    if in_place:
        return _decide_in_place(context, candidate)
    return _decide_by_eviction(context, candidate)


def _decide_by_eviction(context: PlanContext, candidate: Candidate) -> Action | Wait:
    if recreation := recreate_if_rescue_failed(context, candidate):
        return recreation
    if candidate.priority is None or candidate.only_follows:
        return _at_rest(context, candidate)
    step = consider_eviction(
        context, candidate, Cause(candidate.priority.reason, _CAUSES[candidate.priority.reason])
    )
    if candidate.harm and isinstance(step, Wait) and step.is_blocked:
        # What forbids an eviction is no reason to leave the pod at a size that harms it.
        undo = _decide_in_place(context, candidate)
        return step if isinstance(undo, Wait) else undo
    return step


def _truthful(context: PlanContext, step: Action | Wait) -> Action | Wait:
    """There may be nothing to do for a pod that keeps dying, but it is not at rest."""
    if (
        isinstance(step, Wait)
        and step.reason in _AT_REST
        and (dying := dying_containers(step.pod, context.now))
    ):
        message = f"{', '.join(dying)} keeps restarting; {step.message}"
        return Wait(
            step.pod, Reason.CRASH_LOOPING, message, context.now + _RECOVERY_SECONDS, notes=step.notes
        )
    return step


def _decide_in_place(context: PlanContext, candidate: Candidate) -> Action | Wait:
    recreation = recreate_if_rescue_failed(context, candidate)
    if recreation and not (isinstance(recreation, Wait) and recreation.is_blocked):
        return recreation
    if progress := progress_of(candidate.pod, context.room_of(candidate.pod), context.policy):
        step = follow_resize(context, candidate, progress)
    else:
        step = start_resize(context, candidate) if candidate.priority else _at_rest(context, candidate)
    return recreation if recreation and isinstance(step, Wait) and step.until is None else step


def _await_oom_bump(context: PlanContext, candidate: Candidate) -> Wait | None:
    kills = recent_kills(candidate.pod, context.now)
    for diff in candidate.diffs:
        if diff.resource == MEMORY and diff.container in candidate.killed and not diff.is_outside:
            due = unix_time(kills[diff.container].finished_at) + _OOM_BUMP_SECONDS
            if candidate.priority and context.now < due <= context.now + 2 * _OOM_BUMP_SECONDS:
                return Wait(
                    candidate.pod, Reason.AWAITING_OOM_BUMP, "the target is about to follow an OOM kill", due
                )
    return None


def _at_rest(context: PlanContext, candidate: Candidate) -> Wait:
    if not candidate.diffs:
        return Wait(candidate.pod, Reason.NO_RECOMMENDATION, "there is no recommendation for its containers")
    if any(diff.reason == SizingReason.LEARNING for diff in candidate.diffs):
        return Wait(candidate.pod, Reason.LEARNING, "nothing is lowered until there is enough history")
    if distance(candidate.diffs) < context.policy.update_threshold:
        return Wait(candidate.pod, Reason.SETTLED, "its requests are at or near the target")
    due = unchanged_since(candidate.pod, context.now) + context.policy.drift_after
    message = "its requests are within the recommended range, so it moves to the target only later"
    return Wait(candidate.pod, Reason.SETTLED, message, due if due > context.now else None)
