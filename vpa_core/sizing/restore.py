"""Taking podfit's sizes off a pod: all of them, only its growth, or only what did harm."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from vpa_core.api.pod import Container, Pod
from vpa_core.api.quantity import MEMORY, RESOURCES
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.constraints.types import smaller
from vpa_core.sizing.fit.qos import qos_class
from vpa_core.sizing.layout import POD, STEP, Size, describe, layout_of, size_in, with_sizes
from vpa_core.sizing.originals import as_running, as_submitted, submitted_resources, was_sized_by_upstream
from vpa_core.sizing.platform import LOWER_MEMORY_LIMITS, resize_obstacle, restarted_containers
from vpa_core.sizing.resize import Resize
from vpa_core.sizing.result import Sizing
from vpa_core.sizing.running_pod import with_requests
from vpa_core.state.overrides import read_overrides

# A container that is this near its new memory limit could be killed for the resize.
_FULL_PERCENT = 90


class Restoration(NamedTuple):
    goal: Pod
    """As near to the submitted size as a resize gets with no restart."""
    obstacles: tuple[str, ...] = ()
    """What only a new pod can have."""


def restoration(pod: Pod, context: SizingContext, working_set: Mapping[str, int]) -> Restoration:
    """A container that `working_set` lacks is left to the kubelet's own check of its use."""
    if was_sized_by_upstream(pod):
        return Restoration(pod, ("another autoscaler sized it, and kept no record of its own size",))
    submitted, running = as_submitted(pod), as_running(pod)
    if submitted.spec == pod.spec:
        return Restoration(pod)
    if unsupported := resize_obstacle(pod, context):
        return Restoration(pod, (unsupported.message,))
    sizes = {resource: layout_of(submitted, resource) for resource in RESOURCES}
    obstacles = []
    for container in running.long_running:
        for resource, layout in sizes.items():
            name, used = container.name, working_set.get(container.name, 0)
            if why := _obstacle(container, resource, layout[name], used, context, bool(pod.spec.node_name)):
                layout[name] = layout_of(pod, resource)[name]
                obstacles.append(why)
    goal = with_sizes(pod, sizes)
    is_partial = bool(obstacles)
    if qos_class(goal) != qos_class(pod):
        obstacles.append(f"a resize cannot turn a {qos_class(pod)} pod into a {qos_class(goal)} one")
    elif pod.spec.resources and (is_partial or restarted_containers(running, goal)):
        obstacles.append("its pod-level resources cannot be restored without a restart")
    else:
        return Restoration(goal, tuple(obstacles))
    return Restoration(pod, tuple(obstacles))


def _obstacle(
    container: Container, resource: str, goal: Size, used: int, context: SizingContext, is_placed: bool
) -> str:
    name, present = container.name, size_in(container.resources, resource)
    if present == goal:
        return ""
    for side, has, wants in zip(("request", "limit"), present, goal, strict=True):
        if has is not None and wants is None:
            return f"{name} came with no {resource} {side}, and a resize cannot remove one"
    if is_placed and container.restarts_on(resource):
        return f"the resizePolicy of {name} would restart it for a change of {resource}"
    if resource == MEMORY and goal.limit and present.limit and goal.limit < present.limit:
        if context.server_version < LOWER_MEMORY_LIMITS:
            return f"Kubernetes 1.33 cannot lower the memory limit of {name} in place"
        if used * 100 > goal.limit * _FULL_PERCENT:
            limit = describe(MEMORY, goal.limit)
            return f"{name} uses {describe(MEMORY, used)}, and could be killed at its own limit of {limit}"
    return ""


def without_growth(pod: Pod, context: SizingContext) -> Pod:
    """With no request above the submitted one. A request that podfit added falls to the least."""
    lowered = {
        container.name: {
            resource: own
            for resource in RESOURCES
            if container.resources.requests.get(resource, 0)
            > (own := submitted_resources(pod, container).requests.get(resource) or STEP[resource])
        }
        for container in pod.long_running
    }
    return with_requests(pod, lowered, context) if any(lowered.values()) else pod


def up_to_floors(pod: Pod, vpa: Vpa, context: SizingContext) -> Sizing:
    """Gives back what a floor says did harm, up to the submitted size, and changes nothing else."""
    resize = Resize(pod, context)
    for container, resource, least in _floors(pod, vpa):
        present = size_in(container.resources, resource)
        request, limit = (max(a or 0, b or 0) for a, b in zip(present, least, strict=True))
        if request > (present.request or 0) or 0 < (present.limit or 0) < limit:
            follows = request > (present.limit or 0) or limit > (present.limit or 0)
            if bounds := resize.ask(container, resource, request, limit_follows=follows, lowest_limit=limit):
                bounds.highest_limit = limit or bounds.highest_limit
    resize.bound_by_pod_level(lambda resource: resize.limit_has_followed(POD, resource))
    return Sizing(resize.result(share_quota=False, free_room_only=False), tuple(resize.adjustments))


def _floors(pod: Pod, vpa: Vpa) -> Iterator[tuple[Container, str, Size]]:
    overrides = [o for o in read_overrides(vpa) if o.bound == "floor" and not o.is_refused]
    for container in pod.long_running:
        for resource in RESOURCES:
            own = size_in(submitted_resources(pod, container), resource)
            floors = [o for o in overrides if o.container == container.name and resource in o.requests]
            if any(floor.is_submitted for floor in floors):
                yield container, resource, own
            elif floors:
                yield container, resource, smaller(own, Size(max(o.requests[resource] for o in floors)))
