"""The plan for one VPA: a step for each of its pods."""

import dataclasses
import math
from collections.abc import Iterator

from msgspec.structs import replace

from updater.plan.actions import Action, Plan, Wait
from updater.plan.context import Case, Draft
from updater.plan.drift import assess, distance
from updater.plan.eviction import Cause, consider_eviction
from updater.plan.harm import harm_to, hold_at_submitted_size
from updater.plan.in_place import follow_resize, recreate_if_rescue_failed, start_resize
from updater.plan.manual import follow_manual_resize, manual_floor_ends
from updater.plan.observed.oom import dying_containers, is_crash_looping, quickly_killed, recent_kills
from updater.plan.observed.progress import as_judged, progress_of
from updater.plan.observed.replacement import Outcome
from updater.plan.overrides import review_holds
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.repair import free_stranded_pod, is_unschedulable, undo_harmful_shrink
from updater.plan.sizes import gaps_of
from updater.plan.snapshot import Snapshot
from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.sizing.result import Reason as Trim
from vpa_core.state.overrides import HOLDS_ANNOTATION, format_holds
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
    draft = Draft(snapshot, policy, now)
    review_holds(draft)
    harms = {pod.metadata.uid: harm for pod in snapshot.pods if (harm := harm_to(pod, now))}
    for pod in snapshot.pods:
        if pod.metadata.uid in harms:
            hold_at_submitted_size(draft, pod)
    # Repairs come first, because the holds that they set bind every other pod.
    steps = {
        pod.metadata.uid: step
        for pod in draft.live
        if (step := _repair(draft, pod, is_harmed=pod.metadata.uid in harms))
    }
    vpa = draft.vpa_with_holds()
    cases = [
        _examine(draft, pod, vpa, harms.get(pod.metadata.uid, ""))
        for pod in draft.live
        if pod.metadata.uid not in steps
    ]
    cases.sort(key=lambda case: (case.need is None, case.need and case.need.rank, case.pod.metadata.name))
    ordered = (*steps.values(), *_decide_in_turn(draft, cases, enough))
    deadlines = [step.until for step in ordered if isinstance(step, Wait)] + [draft.verdict.until]
    deadlines += [ends for pod in draft.live if (ends := manual_floor_ends(pod)) and ends > now]
    deadlines += [hold.until for hold in draft.holds]
    return Plan(ordered, tuple(draft.holds), _records(draft), min(filter(None, deadlines), default=None))


def _records(draft: Draft) -> dict[str, str | None]:
    holds, verdict = format_holds(draft.holds), draft.verdict
    if holds != draft.snapshot.vpa.metadata.annotations.get(HOLDS_ANNOTATION):
        # Other holds give new pods another size, so those pods say nothing about the last eviction.
        return {HOLDS_ANNOTATION: holds, EVICTION_ANNOTATION: None}
    record = verdict.record
    if record and verdict.outcome is Outcome.CHANGED:
        record = replace(record, is_confirmed=True)
    if record and record != last_eviction(draft.snapshot.vpa) and not draft.evictions:
        return {EVICTION_ANNOTATION: format_record(record)}
    return {}


def _resizes(vpa: Vpa, policy: Policy) -> bool:
    return vpa.mode.resizes and (policy.in_place_gate or vpa.mode is not UpdateMode.IN_PLACE)


def _repair(draft: Draft, pod: Pod, *, is_harmed: bool) -> Action | Wait | None:
    # Whether or not it is taken, this sets the floor that spares the other replicas.
    undo = undo_harmful_shrink(draft, pod) if _resizes(draft.snapshot.vpa, draft.policy) else None
    if setback := draft.snapshot.setbacks.get(pod.metadata.uid):
        return Wait(pod, setback.reason, setback.message, setback.until)
    if _updates(draft.snapshot.vpa) and (noted := follow_manual_resize(pod, draft.now)):
        return noted
    if is_unschedulable(pod) and not pod.is_boosted:
        return free_stranded_pod(draft, pod)
    # A harmed pod goes further back than its last resize, to its submitted size.
    return None if is_harmed else undo


def _updates(vpa: Vpa) -> bool:
    return vpa.mode.resizes or vpa.mode.evicts


def _examine(draft: Draft, pod: Pod, vpa: Vpa, harm: str) -> Case:
    running, kills = as_judged(pod), recent_kills(pod, draft.now)
    gaps = gaps_of(running, vpa, draft.surroundings_of(pod), draft.policy.sizing, kills)
    sized = {gap.container for gap in gaps}
    killed = frozenset(kills.keys() & {gap.container for gap in gaps if gap.resource == MEMORY})
    if pod.is_boosted:
        gaps = [gap for gap in gaps if gap.resource == MEMORY and (harm or gap.container in killed)]
    own_threshold = vpa.spec.update_policy.evict_after_oom_seconds if draft.policy.per_vpa_config else None
    quick_oom = bool(quickly_killed(pod, own_threshold or draft.policy.quick_oom) & sized)
    need = assess(gaps, draft.now - unchanged_since(pod, draft.now), draft.policy, quick_oom=quick_oom)
    if need and harm:
        need = dataclasses.replace(need, reason=Reason.SHRINK_UNDONE)
    return Case(pod, running, vpa, gaps, need, killed, is_crash_looping(pod, draft.now), harm if need else "")


def _decide_in_turn(draft: Draft, cases: list[Case], enough: float) -> Iterator[Action | Wait]:
    """Working out an action costs many times what examining a pod does."""
    actions = 0
    for case in cases:
        if actions >= enough and case.need and not case.is_urgent and case.running is case.pod:
            yield Wait(case.pod, Reason.SIBLINGS_SETTLING, "other pods of the workload go first")
        else:
            step = _truthful(draft, _decide(draft, case))
            actions += not isinstance(step, Wait)
            yield step


def _decide(draft: Draft, case: Case) -> Action | Wait:
    pod, mode = case.pod, case.vpa.mode
    # Mode Initial has no other way to take back a size that did harm.
    in_place = _resizes(case.vpa, draft.policy) or (bool(case.harm) and mode is UpdateMode.INITIAL)
    if pod.is_boosted and not case.is_urgent:
        return Wait(pod, Reason.BOOSTED, "the pod has its startup boost")
    if not (in_place or mode.evicts):
        return Wait(pod, Reason.NOT_UPDATED_IN_MODE, f"mode {mode} leaves running pods alone")
    # A native sidecar that keeps being killed holds its pod in Pending.
    if not pod.spec.node_name or (in_place and pod.status.phase == "Pending" and not case.is_urgent):
        return Wait(pod, Reason.STARTING, "the pod is not running yet")
    if awaiting := _await_oom_bump(draft, case):
        return awaiting
    if in_place:
        return _decide_in_place(draft, case)
    return _decide_by_eviction(draft, case)


def _decide_by_eviction(draft: Draft, case: Case) -> Action | Wait:
    if recreation := recreate_if_rescue_failed(draft, case):
        return recreation
    if case.need is None or case.only_follows:
        return _at_rest(draft, case)
    step = consider_eviction(draft, case, Cause(case.need.reason, _CAUSES[case.need.reason]))
    if case.harm and isinstance(step, Wait) and step.is_hold:
        # What forbids an eviction is no reason to leave the pod at a size that harms it.
        undo = _decide_in_place(draft, case)
        return step if isinstance(undo, Wait) else undo
    return step


def _truthful(draft: Draft, step: Action | Wait) -> Action | Wait:
    """There may be nothing to do for a pod that keeps dying, but it is not at rest."""
    if (
        isinstance(step, Wait)
        and step.reason in _AT_REST
        and (dying := dying_containers(step.pod, draft.now))
    ):
        message = f"{', '.join(dying)} keeps restarting; {step.message}"
        return Wait(step.pod, Reason.CRASH_LOOPING, message, draft.now + _RECOVERY_SECONDS, notes=step.notes)
    return step


def _decide_in_place(draft: Draft, case: Case) -> Action | Wait:
    recreation = recreate_if_rescue_failed(draft, case)
    if recreation and not (isinstance(recreation, Wait) and recreation.is_hold):
        return recreation
    if progress := progress_of(case.pod, draft.room_of(case.pod), draft.policy):
        step = follow_resize(draft, case, progress)
    else:
        step = start_resize(draft, case) if case.need else _at_rest(draft, case)
    return recreation if recreation and isinstance(step, Wait) and step.until is None else step


def _await_oom_bump(draft: Draft, case: Case) -> Wait | None:
    kills = recent_kills(case.pod, draft.now)
    for gap in case.gaps:
        if gap.resource == MEMORY and gap.container in case.killed and not gap.is_outside:
            due = unix_time(kills[gap.container].finished_at) + _OOM_BUMP_SECONDS
            if case.need and draft.now < due <= draft.now + 2 * _OOM_BUMP_SECONDS:
                return Wait(
                    case.pod, Reason.AWAITING_OOM_BUMP, "the target is about to follow an OOM kill", due
                )
    return None


def _at_rest(draft: Draft, case: Case) -> Wait:
    if not case.gaps:
        return Wait(case.pod, Reason.NO_RECOMMENDATION, "there is no recommendation for its containers")
    if any(gap.reason == Trim.LEARNING for gap in case.gaps):
        return Wait(case.pod, Reason.LEARNING, "nothing is lowered until there is enough history")
    if distance(case.gaps) < draft.policy.update_threshold:
        return Wait(case.pod, Reason.SETTLED, "its requests are at or near the target")
    due = unchanged_since(case.pod, draft.now) + draft.policy.drift_after
    message = "its requests are within the recommended range, so it moves to the target only later"
    return Wait(case.pod, Reason.SETTLED, message, due if due > draft.now else None)
