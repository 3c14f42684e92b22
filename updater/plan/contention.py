"""Who grows first on a node that has no room for all: after those that shrink, in the kubelet's own order."""

from updater.plan.actions import Wait
from updater.plan.context import PlanContext
from updater.plan.reasons import Reason
from updater.plan.sizes import diffs_of, total_requests
from updater.plan.snapshot import Neighbour
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import RESOURCES
from vpa_core.api.sizing_context import SizingContext
from vpa_core.sizing.fit.qos import qos_class
from vpa_core.sizing.originals import as_running

# A neighbour may be held by its own budget for ever, so its turn does not last.
LONGEST_QUEUE_SECONDS = 10.0


def queue_for_room(context: PlanContext, pod: Pod, goal: Pod) -> Wait | None:
    room, node = context.room_of(pod), pod.spec.node_name
    since = context.snapshot.queued_since.get(pod.metadata.uid, context.now)
    if room is None or context.now >= since + LONGEST_QUEUE_SECONDS:
        return None
    growth = growth_of(pod, goal)
    neighbours = (
        [n for n in context.snapshot.neighbours(node) if n.pod.metadata.uid != pod.metadata.uid]
        if growth
        else []
    )
    for resource, amount in growth.items():
        wishes = [(n, wish) for n in neighbours if (wish := _wish(context, n, resource))]
        ahead = [
            (other.pod, wish)
            for other, wish in wishes
            if wish < 0 or other.has_unseen_write or _rank(context, other.pod) < _rank(context, pod)
        ]
        if ahead and amount + sum(max(wish, 0) for _, wish in ahead) > room.free[resource]:
            first, wish = min(ahead, key=lambda claim: (claim[1] > 0, _rank(context, claim[0])))
            verb = "shrinks" if wish < 0 else "grows"
            message = f"node {node} is short of {resource}, and {first.key} {verb} first"
            return Wait(pod, Reason.NODE_CONTENDED, message, since + LONGEST_QUEUE_SECONDS)
    return None


def growth_of(pod: Pod, goal: Pod) -> dict[str, int]:
    before, after = total_requests(pod), total_requests(goal)
    return {
        resource: after[resource] - before[resource]
        for resource in RESOURCES
        if after[resource] > before[resource]
    }


def _wish(context: PlanContext, neighbour: Neighbour, resource: str) -> int:
    """How much more room the neighbour is about to ask for, or, if negative, to give up."""
    pod = neighbour.pod
    if pod.is_boosted or pod.status.phase != "Running":
        return 0
    surroundings = SizingContext(
        hpas=neighbour.hpas, server_version=context.snapshot.surroundings.server_version
    )
    diffs = diffs_of(pod, neighbour.vpa, surroundings, context.policy.sizing)
    if any(diff.is_outside for diff in diffs):
        return sum(diff.target - (diff.request or 0) for diff in diffs if diff.resource == resource)
    return min(total_requests(pod)[resource] - total_requests(as_running(pod))[resource], 0)


def _rank(context: PlanContext, pod: Pod) -> tuple[int, bool, float, str]:
    since = context.snapshot.queued_since.get(pod.metadata.uid, context.now)
    return -pod.spec.priority, qos_class(pod) != "Guaranteed", since, pod.metadata.uid
