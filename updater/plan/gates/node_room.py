"""Room on the nodes: for a pod that grows, and for the replacement of one that is evicted."""

from collections.abc import Mapping

from updater.plan.actions import Wait
from updater.plan.context import PlanContext
from updater.plan.gates.budget import Budget
from updater.plan.proposals import EvictionProposal, ResizeProposal
from updater.plan.reasons import Reason
from updater.plan.sizes import diffs_of, growth_of
from updater.plan.snapshot import Neighbour
from updater.plan.strategies.unschedulable import is_unschedulable, wait_for_a_node
from vpa_core.api.footprint import total_requests
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import RESOURCES
from vpa_core.api.sizing_context import SizingContext
from vpa_core.sizing.create import replacement_preempts
from vpa_core.sizing.fit.nodes import fits_some_node
from vpa_core.sizing.fit.qos import qos_class
from vpa_core.sizing.originals import as_running

# A neighbour may be blocked by its own budget for ever, so its turn does not last.
_LONGEST_QUEUE_SECONDS = 10.0


def has_its_turn(proposal: ResizeProposal, spent: Budget) -> Wait | None:
    """On a node with no room for all, pods that shrink go first, and the rest in the kubelet's order."""
    pod, context = proposal.candidate.pod, proposal.candidate.context
    name, node, growth = pod.spec.node_name, context.node_of(pod), growth_of(pod, proposal.sizing.pod)
    ends = context.snapshot.queued_since.get(pod.metadata.uid, context.now) + _LONGEST_QUEUE_SECONDS
    if proposal.is_emergency or node is None or not growth or context.now >= ends:
        return None
    neighbours = [n for n in context.snapshot.neighbours(name) if n.pod.metadata.uid != pod.metadata.uid]
    contenders = _contenders(context, neighbours, node.free)
    for resource, amount in growth.items():
        if (taken := spent.growth[name][resource]) and amount + taken > node.free[resource]:
            message = f"node {name} is short of {resource}, and another replica grows first"
            return Wait(pod, Reason.NODE_CONTENDED, message, ends)
        claims = [(other, claim[resource]) for other, claim in contenders if claim.get(resource)]
        ahead = [
            (other.pod, claim)
            for other, claim in claims
            if claim < 0 or other.has_unseen_write or _rank(context, other.pod) < _rank(context, pod)
        ]
        if ahead and amount + sum(max(claim, 0) for _, claim in ahead) > node.free[resource]:
            first, claim = min(ahead, key=lambda entry: (entry[1] > 0, _rank(context, entry[0])))
            verb = "shrinks" if claim < 0 else "grows"
            message = f"node {name} is short of {resource}, and {first.key} {verb} first"
            return Wait(pod, Reason.NODE_CONTENDED, message, ends)
    return None


def has_room_for_replacement(proposal: EvictionProposal, spent: Budget) -> Wait | None:
    """Larger pods go one at a time, so a lack of room costs one pod, which a node autoscaler can answer."""
    pod, context, new_pod = proposal.candidate.pod, proposal.candidate.context, proposal.replacement.pod
    if not growth_of(proposal.candidate.running, new_pod):
        return None
    is_alone = pod.is_ready and not any(
        other is not pod and spent.is_serving(other) for other in context.live
    )
    if is_alone and not fits_some_node(new_pod, context.sizing_context(pod), now=True):
        message = "it is the only pod that serves, and no node has room for a larger one"
        return Wait(pod, Reason.REPLACEMENT_UNSCHEDULABLE, message)
    if unplaced := next(filter(is_unschedulable, context.live), None):
        message = f"pod {unplaced.metadata.name} is waiting for a node"
        return wait_for_a_node(pod, unplaced, message, context.now)
    # Free room is counted for one replacement at a time, so a second might find it taken.
    if spent.may_have_evicted or any(not other.spec.node_name for other in context.live):
        return Wait(pod, Reason.AWAITING_REPLACEMENT, "another replacement has yet to find a node")
    return None


def preempts_nobody(proposal: EvictionProposal, spent: Budget) -> Wait | None:
    pod, vpa, context = proposal.candidate.pod, proposal.candidate.vpa, proposal.candidate.context
    if context.settings.growth == "any":
        return None
    if replacement_preempts(pod, vpa, context.sizing_context(pod), context.policy.sizing):
        message = "no node has free room for a new pod, so the scheduler would end one of lower priority"
        return Wait(pod, Reason.REPLACEMENT_PREEMPTS, message)
    return None


def _contenders(
    context: PlanContext, neighbours: list[Neighbour], free: Mapping[str, int]
) -> list[tuple[Neighbour, dict[str, int]]]:
    """With their claims. One that would not fit even after every shrink holds up nobody."""
    claims = [(neighbour, _claim(context, neighbour)) for neighbour in neighbours]
    most = {r: max(free[r] - sum(min(claim.get(r, 0), 0) for _, claim in claims), 0) for r in RESOURCES}
    return [
        (neighbour, claim)
        for neighbour, claim in claims
        if neighbour.has_unseen_write or all(amount <= most[r] for r, amount in claim.items())
    ]


def _claim(context: PlanContext, neighbour: Neighbour) -> dict[str, int]:
    """How much more room the neighbour is about to ask for, or, if negative, to give up."""
    pod = neighbour.pod
    if pod.is_boosted or pod.status.phase != "Running":
        return {}
    version = context.snapshot.sizing_context.server_version
    own = SizingContext(hpas=neighbour.hpas, server_version=version)
    diffs = diffs_of(pod, neighbour.vpa, own, context.policy.sizing)
    if any(diff.is_outside for diff in diffs):
        return {r: sum(d.target - (d.request or 0) for d in diffs if d.resource == r) for r in RESOURCES}
    asked, held = total_requests(pod), total_requests(as_running(pod))
    return {resource: min(asked[resource] - held[resource], 0) for resource in RESOURCES}


def _rank(context: PlanContext, pod: Pod) -> tuple[int, bool, float, str]:
    since = context.snapshot.queued_since.get(pod.metadata.uid, context.now)
    return -pod.spec.priority, qos_class(pod) != "Guaranteed", since, pod.metadata.uid
