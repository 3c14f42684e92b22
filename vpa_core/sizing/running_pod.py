"""Sizing a pod in place."""

from collections.abc import Collection, Mapping

from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.constraints.types import Desired
from vpa_core.sizing.desired import desired
from vpa_core.sizing.fit.limit_ranges import limit_range_refusal
from vpa_core.sizing.fit.solver import controls_pod_limit
from vpa_core.sizing.layout import LIMIT, POD, REQUEST, describe, layout_of
from vpa_core.sizing.memory import restrain_after_oom, safe_limit
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import as_submitted, originals_to_record
from vpa_core.sizing.resize import Resize
from vpa_core.sizing.result import Adjustment, Reason, Sizing
from vpa_core.sizing.steady import replacement_of, steady_size
from vpa_core.sizing.unboost import boosted_containers


def size_running_pod(
    pod: Pod,
    vpa: Vpa,
    context: SizingContext,
    options: SizingOptions,
    *,
    working_set: Mapping[str, int] | None = None,
    free_room_only: bool = False,
    oom_killed: Collection[str] = (),
    may_restart: bool = True,
) -> Sizing:
    """The size nearest the target that `pods/resize` accepts, and any obstacle to the rest of the way.

    No memory limit is lowered to near its container's `working_set`, or at all if that is missing from
    the mapping; None lifts the guard. The limits of `oom_killed` containers rise only to the target.
    """
    resize = Resize(pod, context)
    boosted = boosted_containers(pod)
    sizes = desired(pod, vpa, context, options, oom_killed=oom_killed, adjustments=resize.adjustments)
    # Where a LimitRange forbids the submitted limits, aiming for them would block every resize.
    may_regain = not context.limit_ranges or not limit_range_refusal(as_submitted(pod), context.limit_ranges)
    for size in sizes:
        container, resource = size.container, size.resource
        is_after_oom = resource == MEMORY and container.name in oom_killed
        restarts = container.restarts_on(resource)
        if resource == CPU and container.name in boosted:
            continue
        is_in_range = size.lower <= container.resources.requests.get(resource, -1) <= size.upper
        if restarts and is_in_range and not is_after_oom:
            continue
        if not may_regain:
            size.lowest_limit = min(size.lowest_limit, container.resources.limits.exact(resource) or 0)
        if restarts and not may_restart:
            _record_restart_avoided(resize, size)
        else:
            _ask(resize, size, {} if is_after_oom else working_set, is_after_oom)
    resize.bound_by_pod_level(lambda resource: controls_pod_limit(pod, vpa, resource))
    resize.keep_pod_level_while_learning(sizes)
    memory = resize.problems[MEMORY]
    restrain_after_oom(memory, sizes, (pod, *context.pods), oom_killed)
    if memory.budget and (limit := memory.budget.present.limit):
        names = [container.name for container in pod.long_running]
        in_use = safe_limit(limit, names, {} if oom_killed else working_set)
        memory.budget.lowest_limit = max(memory.budget.lowest_limit, in_use)
    if not may_restart:
        resize.spare_inheritors()
    for problem in resize.problems.values():
        problem.is_running = True
    # The pod had this much before, whatever an even share of the quota comes to.
    shares = not any(map(_is_short_of_a_floor, sizes))
    sized = resize.result(
        share_quota=shares, free_room_only=free_room_only, cap_to_nodes=options.cap_to_nodes
    )
    annotations = {} if sized is pod else originals_to_record(pod)
    obstacle = resize.obstacle or _out_of_reach(resize, vpa, options)
    return Sizing(sized, tuple(resize.adjustments), annotations, obstacle)


def with_requests(pod: Pod, requests: Mapping[str, Mapping[str, int]], context: SizingContext) -> Pod:
    """The valid in-place size nearest to these requests, by container and resource."""
    resize = Resize(pod, context)
    for container in pod.long_running:
        for resource in RESOURCES:
            if (request := requests.get(container.name, {}).get(resource, 0)) > 0:
                outgrown = request > container.resources.limits.get(resource, request)
                follows = outgrown or resize.limit_has_followed(container.name, resource)
                bounds = resize.ask(container, resource, request, limit_follows=follows)
                if bounds and not resize.requests_equal_limits:
                    # The scheduler does not count limits, so none has to go below the submitted one.
                    kept = min(bounds.original.limit or 0, bounds.present.limit or 0)
                    bounds.lowest_limit = max(bounds.lowest_limit, kept)
    resize.bound_by_pod_level(lambda resource: resize.limit_has_followed(POD, resource))
    return resize.result(share_quota=False, free_room_only=False)


def _is_short_of_a_floor(size: Desired) -> bool:
    resources = size.container.resources
    is_undone = size.reason is not None and size.reason.reason == Reason.SHRINK_UNDONE
    lacks_request = is_undone and resources.requests.get(size.resource, 0) < size.target
    return lacks_request or 0 < (resources.limits.exact(size.resource) or 0) < size.lowest_limit


def _record_restart_avoided(resize: Resize, size: Desired) -> None:
    container, resource = size.container, size.resource
    if container.resources.requests.get(resource) != size.target:
        message = f"{resource} {describe(resource, size.target)} would restart {container.name}"
        resize.adjustments.append(Adjustment(Reason.RESTART_AVOIDED, message))


def _ask(resize: Resize, size: Desired, working_set: Mapping[str, int] | None, is_after_oom: bool) -> None:
    container, resource = size.container, size.resource
    limit = container.resources.limits.exact(resource) or 0
    in_use = safe_limit(limit, [container.name], working_set) if resource == MEMORY else 0
    lowest = max(in_use, size.lowest_limit)
    bounds = resize.ask(
        container, resource, size.target, limit_follows=size.limit_follows, lowest_limit=lowest
    )
    if bounds is None:
        return
    bounds.highest_limit = size.highest_limit
    bounds.preferred_limit = 0 if resize.requests_equal_limits else size.preferred_limit
    otherwise = max(bounds.limit_in_ratio(size.target), size.preferred_limit, size.lowest_limit)
    if bounds.limit_follows and not is_after_oom and otherwise < in_use:
        known = working_set and container.name in working_set
        why = "to stay clear of its working set" if known else "until its working set is known"
        message = f"{container.name} keeps a higher memory limit than the target gives, {why}"
        resize.adjustments.append(Adjustment(Reason.WORKING_SET, message))


def _out_of_reach(resize: Resize, vpa: Vpa, options: SizingOptions) -> Adjustment | None:
    """What cannot be done in place is no obstacle if a new pod would not get it either."""
    if not resize.out_of_reach:
        return None
    replacement = steady_size(replacement_of(resize.pod, resize.context, options), vpa, options).pod
    for (name, resource), adjustment in resize.out_of_reach.items():
        side = LIMIT if adjustment.reason == Reason.MEMORY_LIMIT_IMMUTABLE else REQUEST
        as_new, present = layout_of(replacement, resource)[name], resize.problems[resource].present[name]
        if (as_new[side] or 0) < (present[side] or 0):
            return adjustment
    return None
