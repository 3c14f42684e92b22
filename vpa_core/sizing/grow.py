"""Raising a running pod to given sizes at once. It lowers nothing, and restarts nothing."""

from collections.abc import Mapping

from vpa_core.api.footprint import reserved, total_requests
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, RESOURCES, Amount
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.fit.solver import controls_pod_limit
from vpa_core.sizing.layout import STEP, Size, describe
from vpa_core.sizing.originals import originals_to_record
from vpa_core.sizing.resize import Resize
from vpa_core.sizing.result import Adjustment, Reason, Sizing


def grow(
    pod: Pod, wanted: Mapping[tuple[str, str], Size], vpa: Vpa, context: SizingContext, *, share_quota: bool
) -> Sizing:
    """`wanted` is by container and resource. Growth takes only the node's free room."""
    resize, room = Resize(pod, context), _free_room(pod, context)
    for container in pod.long_running:
        for resource in RESOURCES:
            size = wanted.get((container.name, resource))
            if size is None or container.restarts_on(resource):
                continue
            present = resize.problems[resource].present[container.name]
            had, limit = present.request or 0, max(size.limit or 0, present.limit or 0)
            request = max(limit if resize.requests_equal_limits else size.request or 0, had)
            if room and (missing := request - had - room[resource]) > 0:
                message = f"node {pod.spec.node_name} has only {describe(resource, room[resource])} free"
                resize.adjustments.append(Adjustment(Reason.NODE_FREE_ROOM, message))
                request -= missing
                # CPU above a request is shared fairly. Memory above it would be taken from a neighbour.
                if resource != CPU or resize.requests_equal_limits:
                    limit = max(limit - missing, present.limit or 0)
            if room:
                room[resource] -= request - had
            follows = limit > (present.limit or limit)
            bounds = resize.ask(
                container, resource, request or 1, limit_follows=follows, lowest_limit=present.limit or 0
            )
            if bounds:
                bounds.least, bounds.highest_limit = max(had, 1), limit
                bounds.preferred_limit = 0 if resize.requests_equal_limits else limit
    resize.bound_by_pod_level(lambda resource: controls_pod_limit(pod, vpa, resource))
    for problem in resize.problems.values():
        if budget := problem.budget:
            budget.least, budget.lowest_limit = budget.present.request or 1, budget.present.limit or 0
    resize.spare_inheritors()
    sized = resize.result(share_quota=share_quota, free_room_only=False)
    annotations = {} if sized is pod else originals_to_record(pod)
    return Sizing(sized, tuple(resize.adjustments), annotations, resize.obstacle)


def _free_room(pod: Pod, context: SizingContext) -> dict[str, Amount] | None:
    """What a resize that still waits has reserved counts as free. None if the node is not known."""
    node = context.nodes.get(pod.spec.node_name)
    if node is None:
        return None
    cached = next((other for other in context.pods if other.key == pod.key), pod)
    free = {r: node.free[r] + reserved(cached, r) - total_requests(pod)[r] for r in RESOURCES}
    return {resource: max(amount // STEP[resource], 0) * STEP[resource] for resource, amount in free.items()}
