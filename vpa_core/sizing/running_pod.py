"""Sizing a pod in place."""

from collections.abc import Collection, Mapping

from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES
from vpa_core.api.surroundings import Surroundings
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.boost import boosted_containers
from vpa_core.sizing.layout import LIMIT, POD, REQUEST, describe, layout_of
from vpa_core.sizing.memory import restrain_after_oom, safe_limit
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import managed_containers, originals_to_record
from vpa_core.sizing.platform import restarted_containers
from vpa_core.sizing.resize import Resize
from vpa_core.sizing.result import Note, Reason, Sizing
from vpa_core.sizing.steady import replacement_of, steady_size
from vpa_core.sizing.targets import Target, controls_pod_limit, is_in_bounds, targets

__all__ = ["restarted_containers", "size_running_pod", "with_requests"]


def size_running_pod(
    pod: Pod,
    vpa: Vpa,
    surroundings: Surroundings,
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
    resize = Resize(pod, surroundings)
    boosted = boosted_containers(pod)
    for target in targets(managed_containers(pod, vpa, options), vpa, surroundings, resize.notes):
        container, resource = target.container, target.resource
        is_rescue = resource == MEMORY and container.name in oom_killed
        restarts = container.restarts_on(resource)
        if resource == CPU and container.name in boosted:
            continue
        if restarts and not is_rescue and is_in_bounds(target, vpa):
            continue
        if restarts and not may_restart:
            _note_restart_avoided(resize, target)
        else:
            _ask(resize, target, {} if is_rescue else working_set, is_rescue)
    resize.bound_by_pod_level(lambda _: controls_pod_limit(pod, vpa))
    memory = resize.columns[MEMORY]
    restrain_after_oom(memory, vpa, (pod, *surroundings.pods), oom_killed)
    if memory.budget and (limit := memory.budget.present.limit):
        names = [container.name for container in pod.long_running]
        memory.budget.lowest_limit = safe_limit(limit, names, {} if oom_killed else working_set)
    if not may_restart:
        resize.spare_inheritors()
    for column in resize.columns.values():
        column.is_settled = True
    sized = resize.result(share_quota=True, free_room_only=free_room_only, cap_to_nodes=options.cap_to_nodes)
    annotations = {} if sized is pod else originals_to_record(pod)
    return Sizing(
        sized, tuple(resize.notes), annotations, resize.obstacle or _out_of_reach(resize, vpa, options)
    )


def with_requests(pod: Pod, requests: Mapping[str, Mapping[str, int]], surroundings: Surroundings) -> Pod:
    """The valid in-place size nearest to these requests, by container and resource."""
    resize = Resize(pod, surroundings)
    for container in pod.long_running:
        for resource in RESOURCES:
            if (request := requests.get(container.name, {}).get(resource, 0)) > 0:
                outgrown = request > container.resources.limits.get(resource, request)
                follows = outgrown or resize.limit_has_followed(container.name, resource)
                resize.ask(container, resource, request, limit_follows=follows)
    resize.bound_by_pod_level(lambda resource: resize.limit_has_followed(POD, resource))
    return resize.result(share_quota=False, free_room_only=False)


def _note_restart_avoided(resize: Resize, target: Target) -> None:
    container, resource, request = target.container, target.resource, target.request
    if container.resources.requests.get(resource) != request:
        message = f"{resource} {describe(resource, request)} would restart {container.name}"
        resize.notes.append(Note(Reason.RESTART_AVOIDED, message))


def _ask(resize: Resize, target: Target, working_set: Mapping[str, int] | None, is_rescue: bool) -> None:
    container, resource, request, peak = target.container, target.resource, target.request, target.peak
    limit = container.resources.limits.exact(resource) or 0
    lowest = safe_limit(limit, [container.name], working_set) if resource == MEMORY else 0
    follows = target.policy.controls_limits
    slot = resize.ask(container, resource, request, limit_follows=follows, lowest_limit=lowest)
    if slot is None:
        return
    slot.wished_limit = 0 if resize.is_tied else peak
    if slot.limit_follows and not is_rescue and max(slot.limit_in_ratio(request), peak) < lowest:
        known = working_set and container.name in working_set
        why = "to stay clear of its working set" if known else "until its working set is known"
        message = f"{container.name} keeps a higher memory limit than the target gives, {why}"
        resize.notes.append(Note(Reason.WORKING_SET, message))


def _out_of_reach(resize: Resize, vpa: Vpa, options: SizingOptions) -> Note | None:
    """What cannot be done in place is no obstacle if a new pod would not get it either."""
    if not resize.out_of_reach:
        return None
    replacement = steady_size(replacement_of(resize.pod, resize.surroundings, options), vpa, options).pod
    for (name, resource), note in resize.out_of_reach.items():
        side = LIMIT if note.reason == Reason.MEMORY_LIMIT_IMMUTABLE else REQUEST
        if (layout_of(replacement, resource)[name][side] or 0) < (
            resize.columns[resource].present[name][side] or 0
        ):
            return note
    return None
