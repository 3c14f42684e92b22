"""When a pod's startup boost ends. It depends on the pod alone if need be, so that every boost does end."""

from updater.plan.actions import Unboost, Wait
from updater.plan.observed.manual_resize import note_manual_resize
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.sizes import changes_between, describe
from updater.plan.strategies.unschedulable import is_unschedulable
from vpa_core.api.duration import format_duration
from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.hpa import is_scaled
from vpa_core.sizing.result import Adjustment
from vpa_core.sizing.result import Reason as SizingReason
from vpa_core.sizing.unboost import below_submitted_cpu, boost_duration, boosted_containers, unboost
from vpa_core.state.originals import read_originals
from vpa_core.state.records import first_ready, last_reboost

_NAMESPACE_RULES = (SizingReason.LIMIT_RANGE, SizingReason.RESOURCE_QUOTA)


def ready_since(pod: Pod) -> float | None:
    """When the pod first turned Ready under its present boost, as far as the pod itself tells."""
    ready, reboost = pod.condition("Ready"), last_reboost(pod)
    if recorded := first_ready(pod):
        return recorded
    return max(ready.since, reboost.at if reboost else 0) if ready and ready.is_true else None


def boosted_at(pod: Pod) -> float:
    reboost = last_reboost(pod)
    return reboost.at if reboost else unix_time(pod.status.start_time or pod.metadata.creation_timestamp)


def boost_ends(
    pod: Pod, vpa: Vpa | None, context: SizingContext, policy: Policy, ready_at: float | None
) -> dict[str, tuple[float, Reason]]:
    """For each boosted container. `ready_at` is when the pod first turned Ready."""
    scheduled = pod.condition("PodScheduled")
    ready_deadline = boosted_at(pod) + policy.boost_ready_timeout

    def end_of(container: str) -> tuple[float, Reason]:
        if scheduled and is_unschedulable(pod):
            return scheduled.since + policy.boost_unschedulable_timeout, Reason.BOOST_UNSCHEDULABLE
        if ready_at is None:
            return ready_deadline, Reason.NEVER_READY
        # An HPA counts a Ready pod's boosted request as idle, and would scale the workload in.
        duration = 0 if is_scaled(context.hpas, container, CPU) else boost_duration(vpa, container)
        return min(ready_at, ready_deadline) + duration, Reason.BOOST_OVER

    return {container: end_of(container) for container in boosted_containers(pod)}


def plan_unboost(
    pod: Pod, vpa: Vpa | None, context: SizingContext, policy: Policy, ready_at: float | None, now: float
) -> Unboost | Wait:
    ends = boost_ends(pod, vpa, context, policy, ready_at)
    due, reason = min(ends.values(), default=(now, Reason.BOOST_OVER))
    if now < due:
        what = "the boost's duration to pass" if reason is Reason.BOOST_OVER else "the pod to turn Ready"
        return Wait(pod, Reason.BOOSTED, f"waiting for {what}", due)
    over = frozenset(container for container, (end, _) in ends.items() if end <= now)
    restarting = over & {container.name for container in pod.long_running if container.restarts_on(CPU)}
    has_started = ready_at is not None
    sizing = unboost(pod, over - restarting, vpa, context, policy.sizing, has_started=has_started)
    if sizing.obstacle and sizing.obstacle.reason in _NAMESPACE_RULES:
        # The mark stays, or nothing would end the boost once the rule is gone.
        refusal = f"the boost cannot end: {sizing.obstacle.message}"
        return Unboost(pod, reason, refusal, pod, frozenset(), refusal=refusal)
    # Upstream's webhook leaves no record of the size that it gave.
    if sizing.pod is not pod and read_originals(pod) and (noted := note_manual_resize(pod, now)):
        return Unboost(pod, noted.reason, noted.message, pod, frozenset(ends), noted.annotations)
    if not has_started:
        # These keep their mark, so that the rest is taken back in place once the pod is Ready.
        over -= below_submitted_cpu(pod, vpa, context, policy.sizing) - restarting
        if not over and sizing.pod is pod:
            return Wait(pod, Reason.BOOSTED, "it keeps its submitted CPU until it turns Ready")
    why = {
        Reason.BOOST_OVER: "the startup boost is over",
        Reason.NEVER_READY: f"the pod was not Ready within {format_duration(policy.boost_ready_timeout)}",
        Reason.BOOST_UNSCHEDULABLE: "no node has room for the boosted pod",
    }[reason]
    message = "; ".join(filter(None, (why, describe(changes_between(pod, sizing.pod)))))
    # What a resize cannot take back without harm is left to the VPA's mode, within its budget.
    left = [
        Adjustment(SizingReason.RESTART_AVOIDED, f"unboosting {name} would restart it")
        for name in sorted(restarting)
    ]
    adjustments = (*sizing.adjustments, *left, *filter(None, [sizing.obstacle]))
    return Unboost(pod, reason, message, sizing.pod, over, adjustments=adjustments)
