"""The plan for one VPA: a step for each of its pods, decided in three stages.

1. Strategies propose. The first strategy that has options for a pod takes that pod.
2. Gates veto. The first gate that objects to an option gives the reason to wait.
3. `plan_workload` admits each pod's first option that no gate vetoes, and alone spends the budget.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Final

from updater.plan.actions import Action, Plan, Wait
from updater.plan.context import Candidate, PlanContext, examine
from updater.plan.gates import budget, canary, disruption, node_room, pdb, replacement, usage, webhook
from updater.plan.gates.budget import Budget
from updater.plan.observed.manual_resize import manual_floor_ends
from updater.plan.observed.oom import dying_containers
from updater.plan.overrides import plan_overrides, records_to_write
from updater.plan.policy import Policy
from updater.plan.proposals import EvictionProposal, Option, ResizeProposal
from updater.plan.reasons import AT_REST, Reason
from updater.plan.rescue_records import review_time
from updater.plan.snapshot import Snapshot
from updater.plan.strategies import (
    earned_shrink,
    in_place,
    paused,
    recreate,
    rescue,
    rollback,
    spared_limit,
    unschedulable,
    waiting,
)
from vpa_core.api.meta import annotated
from vpa_core.state.overrides import with_overrides
from vpa_core.state.rescues import RESCUES_ANNOTATION, format_rescues
from vpa_core.state.shrinks import GUARD_PASSED_ANNOTATION, guard_checksum

STRATEGIES: Final[tuple[Callable[[Candidate], Iterable[Option]], ...]] = (
    waiting.after_a_failed_request,
    waiting.after_a_manual_resize,
    unschedulable.shrink,
    rollback.undo_last_shrink,
    rescue.raise_limits,
    paused.only_repairs,
    waiting.until_it_may_be_updated,
    rescue.give_back,
    in_place.update,
    recreate.update,
    earned_shrink.step_down,
    spared_limit.lower,
    waiting.at_rest,
)
RESIZE_GATES: Final[tuple[Callable[[ResizeProposal, Budget], Wait | None], ...]] = (
    disruption.restart_is_allowed,
    webhook.is_running,
    budget.allows_resize,
    canary.has_gone_first,
    usage.is_known,
    node_room.has_its_turn,
)
EVICTION_GATES: Final[tuple[Callable[[EvictionProposal, Budget], Wait | None], ...]] = (
    disruption.is_allowed,
    budget.allows_eviction,
    replacement.quota_is_settled,
    replacement.is_better,
    replacement.keeps_a_manual_size,
    replacement.last_one_worked,
    node_room.has_room_for_replacement,
    node_room.preempts_nobody,
    pdb.allows_eviction,
    usage.is_known,
    usage.fits_replacement,
    webhook.is_reached,
)

# No event tells that a container has stayed up, so a crash-looping pod is looked at again.
_RECOVERY_SECONDS = 60.0


def plan_workload(snapshot: Snapshot, policy: Policy, now: float, enough: float = math.inf) -> Plan:
    """Once the plan has `enough` actions, the pods that can wait are left to the next one."""
    context = PlanContext(snapshot, policy, now)
    overrides = plan_overrides(context)
    records = _records_of_signals(context)
    vpa = with_overrides(annotated(snapshot.vpa, records), overrides)
    if context.settings.shrink_guard and snapshot.guard is None:
        vpa = annotated(vpa, {GUARD_PASSED_ANNOTATION: None})
    undecided = sorted((examine(context, pod, vpa) for pod in context.live), key=lambda c: c.rank)
    spent, actions = Budget(context), 0
    steps: list[Action | Wait] = []
    for strategy in STRATEGIES:
        candidates, undecided = undecided, []
        for candidate in candidates:
            if actions >= enough and candidate.can_wait:
                message = "other pods of the workload go first"
                steps.append(Wait(candidate.pod, Reason.SIBLINGS_SETTLING, message))
            elif (chosen := _choose(strategy(candidate), spent)) is None:
                undecided.append(candidate)
            elif isinstance(chosen, Wait):
                steps.append(_never_at_rest_while_dying(chosen, now))
            elif isinstance(chosen, ResizeProposal | EvictionProposal):
                spent.spend(chosen)
                steps.append(chosen.action())
                actions += 1
            else:
                steps.append(chosen)
                actions += 1
    deadlines = [step.until for step in steps if isinstance(step, Wait)]
    deadlines += [context.verdict.until, *map(manual_floor_ends, context.live), *(o.until for o in overrides)]
    deadlines += [review_time(rescue, now) for rescue in context.rescues]
    pauses = context.pause, context.shrink_pause
    deadlines += [pause.until for pause in pauses if pause and pause.until < math.inf]
    review_at = min((deadline for deadline in deadlines if deadline and deadline > now), default=None)
    records |= records_to_write(context, overrides, bool(spent.evictions))
    return Plan(tuple(steps), overrides, records, review_at, context.shortages, context.rescues, *pauses)


def _records_of_signals(context: PlanContext) -> dict[str, str | None]:
    """The changes to the VPA's annotations that tell sizing what only the updater can see."""
    records, expression = {RESCUES_ANNOTATION: format_rescues(context.rescues)}, context.settings.shrink_guard
    guard, stored = context.snapshot.guard, context.snapshot.vpa.metadata.annotations
    if guard or not expression:
        records[GUARD_PASSED_ANNOTATION] = guard_checksum(expression) if guard and guard.is_healthy else None
    return {key: text for key, text in records.items() if text != stored.get(key)}


def _choose(options: Iterable[Option], spent: Budget) -> Option | None:
    """The first option that no gate vetoes, or else why the pod waits. None if there are no options."""
    waits = []
    for option in options:
        if isinstance(option, Wait):
            waits.append(option)
        elif not isinstance(option, ResizeProposal | EvictionProposal) or not (veto := _veto(option, spent)):
            return option
        elif veto.lacks or (option.is_worth_waiting_for and not veto.is_blocked):
            return veto
        else:
            waits.append(veto)
    if len(waits) < 2:
        return waits[0] if waits else None
    # A wait that ends by itself tells what happens next, so it is shown before one that is blocked.
    shown = min(waits, key=lambda wait: (wait.reason in AT_REST, wait.is_blocked))
    return replace(shown, until=min(filter(None, (wait.until for wait in waits)), default=None))


def _veto(proposal: ResizeProposal | EvictionProposal, spent: Budget) -> Wait | None:
    gates: Any = RESIZE_GATES if isinstance(proposal, ResizeProposal) else EVICTION_GATES
    for gate in gates:
        veto: Wait | None = gate(proposal, spent)
        if veto:
            return replace(veto, adjustments=proposal.adjustments)
    return None


def _never_at_rest_while_dying(wait: Wait, now: float) -> Wait:
    if wait.reason not in AT_REST or not (dying := dying_containers(wait.pod, now)):
        return wait
    message = f"{', '.join(dying)} keeps restarting; {wait.message}"
    return replace(wait, reason=Reason.CRASH_LOOPING, message=message, until=now + _RECOVERY_SECONDS)
