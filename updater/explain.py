"""What the updater would do with a VPA's pods. Commands import nothing else of the updater."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from msgspec import structs

from updater.controller.snapshot import controlled_pods, take_snapshot
from updater.controller.webhook_health import probe_webhook, read_lease_problem
from updater.plan.actions import Annotate, CancelResize, Evict, Resize, Step, Unboost, Wait
from updater.plan.boost import plan_unboost, ready_since
from updater.plan.conditions import MEMORY_LEAK, PAUSED, RESCUE_BLOCKED, UPDATE_HELD, conditions_of
from updater.plan.drift import ResourceDiff, assess
from updater.plan.observed.oom import dying_containers, recent_kills, still_killed_after_resize
from updater.plan.observed.progress import as_judged
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.retarget import hpa_operations, plan_restore
from updater.plan.sizes import changes, describe, diffs_of
from updater.plan.snapshot import GuardAnswer, Webhook
from updater.plan.strategies.unschedulable import is_unschedulable
from updater.published import NAME, Published
from updater.status.states import state_of
from vpa_core.api.meta import Condition, Key, find_condition
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.policy.resolve import resolve
from vpa_core.state.overrides import with_overrides
from vpa_core.state.shrinks import has_guard_passed
from vpa_core.usage.metrics_api import PodUsage, working_set

__all__ = [
    "NAME",
    "Annotate",
    "CancelResize",
    "Evict",
    "Policy",
    "Preview",
    "Published",
    "Reason",
    "Resize",
    "ResourceDiff",
    "Step",
    "Unboost",
    "Wait",
    "as_judged",
    "assess",
    "changes",
    "describe",
    "diffs_of",
    "dying_containers",
    "explain",
    "hpa_operations",
    "is_unschedulable",
    "plan_restore",
    "probe_webhook",
    "read_lease_problem",
    "recent_kills",
    "state_of",
    "still_killed_after_resize",
]


@dataclass(frozen=True)
class Preview:
    """The plan for one VPA, made without changing anything."""

    steps: list[Step]
    """One for each live pod that the VPA controls."""
    conditions: list[Condition]
    vpa: Vpa
    """With the overrides that the plan sets."""
    context: SizingContext


def explain(
    cluster: Cluster, vpa: Vpa, policy: Policy, usage: Mapping[Key, PodUsage], lease_problem: str, now: float
) -> Preview:
    """`lease_problem` is the answer of `read_lease_problem`."""
    # The updater's probe is a write, so its result is taken from the condition that it leaves.
    blocked = find_condition(vpa.status.conditions, UPDATE_HELD)
    is_reached = not (blocked and blocked.is_true and blocked.reason == Reason.WEBHOOK_DOWN)
    pods = controlled_pods(cluster, vpa)
    working_sets = {pod.metadata.name: working_set(usage.get(pod.key, {})) for pod in pods}
    snapshot = take_snapshot(cluster, vpa, pods, Webhook(lease_problem, is_reached), working_sets)
    # Only the updater knows whose turn it is.
    brake = find_condition(vpa.status.conditions, PAUSED)
    awaits_turn = bool(brake and brake.is_true and brake.reason == Reason.SHRINK_QUEUED)
    context = structs.replace(snapshot.sizing_context, awaits_turn=awaits_turn)
    plan = plan_workload(replace(snapshot, sizing_context=context, guard=_guard_answer(vpa)), policy, now)
    steps: list[Step] = [
        plan_unboost(step.pod, vpa, snapshot.sizing_context, policy, ready_since(step.pod), now)
        if step.reason is Reason.BOOSTED
        else step
        for step in plan.steps
    ]
    # Only the updater has the signals behind these.
    conditions = [c for c in vpa.status.conditions if c.type in (MEMORY_LEAK, RESCUE_BLOCKED) and c.is_true]
    conditions += conditions_of(snapshot, plan)
    return Preview(steps, conditions, with_overrides(vpa, plan.overrides), snapshot.sizing_context)


def _guard_answer(vpa: Vpa) -> GuardAnswer | None:
    if not (expression := resolve(vpa).shrink_guard):
        return None
    return GuardAnswer(True) if has_guard_passed(vpa, expression) else GuardAnswer(None, "has not passed")
