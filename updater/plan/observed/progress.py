"""How a resize that was sent is getting on, and when to stop waiting for it."""

from dataclasses import dataclass

from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.sizes import Change, changes_between
from vpa_core.api.annotations import IN_PLACE_UPDATED
from vpa_core.api.duration import format_duration
from vpa_core.api.meta import Condition
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.sizing_context import NodeInfo
from vpa_core.sizing.originals import as_running
from vpa_core.state.records import last_resize
from vpa_core.state.sizes import Sizes

# After a victim has gone, the kubelet still has to notice the room and admit the resize.
_PREEMPTION_MARGIN = 30.0
_KUBELET_ANSWER_SECONDS = 15.0


@dataclass(frozen=True, slots=True)
class Progress:
    waiting: Reason
    message: str
    deadline: float | None
    failure: Reason
    """What it counts as from the deadline on."""
    failure_message: str
    is_admitted: bool = True
    """The kubelet has accepted the size, so the resize may be changing the container now."""


def outstanding_changes(pod: Pod) -> list[Change]:
    """What the spec asks for and the containers do not have yet."""
    if all(pod.effective_resources(container) == container.resources for container in pod.long_running):
        return []
    # No resize removes a value. One that only the status has is inherited, as from a pod-level limit.
    return [change for change in changes_between(as_running(pod), pod) if change.new is not None]


def as_judged(pod: Pod) -> Pod:
    """The pod at its real size, but for an unboost that is under way: that is no reason for more changes."""
    outstanding = outstanding_changes(pod)
    if not outstanding:
        return pod
    running, record = as_running(pod), last_resize(pod)
    # Of our resizes, only an unboost marks the pod as updated and leaves no record.
    is_recorded = record is not None and record.before.containers == Sizes.of(running).containers
    may_be_unboost = IN_PLACE_UPDATED in pod.metadata.annotations and not is_recorded
    only_gives_up_cpu = all(change.resource == CPU and change.is_shrink for change in outstanding)
    return pod if may_be_unboost and only_gives_up_cpu else running


def progress_of(pod: Pod, room: NodeInfo | None, policy: Policy) -> Progress | None:
    """None if no resize is under way. Every clock comes from the pod, so a restart does not reset it."""
    outstanding = outstanding_changes(pod)
    if outstanding and (pending := pod.resize_condition("PodResizePending")):
        if pending.reason == "Deferred":
            return _deferred(pod, pending, room, policy)
        return _infeasible(pod, pending)
    if in_progress := pod.resize_condition("PodResizeInProgress"):
        return _in_progress(pod, in_progress, outstanding, policy)
    if not outstanding or pod.status.phase != "Running":
        return None
    record = last_resize(pod)
    return Progress(
        Reason.RESIZING,
        "the kubelet has yet to answer the resize",
        record.at + policy.in_progress_timeout if record else None,
        Reason.STUCK,
        f"the kubelet did not answer the resize within {format_duration(policy.in_progress_timeout)}",
    )


def _believed_from(pod: Pod, condition: Condition) -> float:
    """A condition with no generation (Kubernetes 1.33) may be about the resize before ours."""
    record = last_resize(pod)
    may_be_stale = record is not None and not condition.observed_generation and condition.since < record.at
    return record.at + _KUBELET_ANSWER_SECONDS if record and may_be_stale else 0.0


def _infeasible(pod: Pod, condition: Condition) -> Progress:
    message = f"the kubelet finds the resize infeasible: {condition.message or condition.reason}"
    deadline = _believed_from(pod, condition)
    return Progress(Reason.RESIZING, message, deadline, Reason.INFEASIBLE, message, is_admitted=False)


def _in_progress(pod: Pod, condition: Condition, outstanding: list[Change], policy: Policy) -> Progress:
    if any(change.resource == MEMORY and change.lowers_a_limit for change in outstanding):
        failure, what = Reason.MEMORY_IN_USE, "lower memory limit did not take hold"
    elif condition.reason:
        failure, what = Reason.ERROR, "kubelet could not complete the resize"
    else:
        failure, what = Reason.STUCK, "resize did not complete"
    timeout = policy.in_progress_timeout if failure is Reason.STUCK else policy.error_timeout
    detail = f": {condition.message}" if condition.message else ""
    return Progress(
        Reason.RESIZING,
        f"the kubelet is applying the resize{detail}",
        max(condition.since + timeout, _believed_from(pod, condition)),
        failure,
        f"the {what} within {format_duration(timeout)}{detail}",
    )


def _deferred(pod: Pod, condition: Condition, room: NodeInfo | None, policy: Policy) -> Progress:
    waiting, message = Reason.DEFERRED, f"node {pod.spec.node_name} has no room for the resize yet"
    deadline = condition.since + policy.deferred_timeout
    room_made_by = min(
        _last_victim_gone(pod, room) + _PREEMPTION_MARGIN, condition.since + policy.preemption_timeout
    )
    if room_made_by > deadline:
        waiting, message = Reason.PREEMPTING, f"the scheduler is making room on node {pod.spec.node_name}"
        deadline = room_made_by
    waited = format_duration(deadline - condition.since)
    failure = f"node {pod.spec.node_name} had no room for the resize for {waited}"
    deadline = max(deadline, _believed_from(pod, condition))
    return Progress(waiting, message, deadline, Reason.DEFERRED_TIMEOUT, failure, is_admitted=False)


def _last_victim_gone(pod: Pod, room: NodeInfo | None) -> float:
    """Nothing on a pod says that room is being made for it, so any victim of lower priority counts."""
    opted_out = pod.condition("PodResizePreemptionDisabled")
    if (
        room is None
        or pod.spec.preemption_policy == "Never"
        or room.node.spec.pod_preemption_policy.disable_resize_preemption
        or (opted_out and opted_out.is_true)
    ):
        return 0.0
    return max((until for priority, until in room.victims if priority < pod.spec.priority), default=0.0)
