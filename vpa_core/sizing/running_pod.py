"""Sizing a pod in place."""

from collections.abc import Collection, Mapping

from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES, Amount
from vpa_core.api.surroundings import Surroundings
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.boost import boosted_containers
from vpa_core.sizing.column import Column
from vpa_core.sizing.layout import describe, size_in
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import managed_containers, originals_to_record
from vpa_core.sizing.platform import restarted_containers
from vpa_core.sizing.resize import Resize
from vpa_core.sizing.result import Note, Reason, Sizing
from vpa_core.sizing.targets import Target, is_in_bounds, limits_after_oom, targets

__all__ = ["restarted_containers", "size_running_pod", "with_requests"]

_HEADROOM_PERCENT = 20
_LEAST_HEADROOM = 16 * 2**20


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
    killed = limits_after_oom((pod, *surroundings.pods)) | dict.fromkeys(oom_killed, 0)
    for target in targets(managed_containers(pod, vpa, options), vpa, surroundings, resize.notes):
        name, resource = target.container.name, target.resource
        is_rescue = resource == MEMORY and name in oom_killed
        if resource == CPU and name in boosted:
            continue
        if target.container.restarts_on(resource):
            if is_in_bounds(target, vpa) and not is_rescue:
                continue
            if not may_restart:
                _note_restart_avoided(resize, target)
                continue
        if resource == CPU:
            resize.ask(target.container, CPU, target.request, limit_follows=target.policy.controls_limits)
        else:
            _ask_memory(resize, target, working_set, killed.get(name), is_rescue)
    resize.bound_by_pod_level()
    _guard_pod_memory(resize.columns[MEMORY], working_set, bool(oom_killed), bool(killed))
    if not may_restart:
        resize.spare_inheritors()
    sized = resize.result(share_quota=True, free_room_only=free_room_only, cap_to_nodes=options.cap_to_nodes)
    annotations = {} if sized is pod else originals_to_record(pod)
    return Sizing(sized, tuple(resize.notes), annotations, resize.obstacle)


def with_requests(pod: Pod, requests: Mapping[str, Mapping[str, int]], surroundings: Surroundings) -> Pod:
    """The valid in-place size nearest to these requests, by container and resource."""
    resize = Resize(pod, surroundings)
    for container in pod.long_running:
        for resource in RESOURCES:
            if (request := requests.get(container.name, {}).get(resource, 0)) > 0:
                follows = resize.limit_has_followed(container.name, resource, request)
                resize.ask(container, resource, request, limit_follows=follows)
    resize.bound_by_pod_level()
    return resize.result(share_quota=False, free_room_only=False)


def _note_restart_avoided(resize: Resize, target: Target) -> None:
    container, resource, request, _ = target
    if container.resources.requests.get(resource) != request:
        message = f"{resource} {describe(resource, request)} would restart {container.name}"
        resize.notes.append(Note(Reason.RESTART_AVOIDED, message))


def _ask_memory(
    resize: Resize,
    target: Target,
    working_set: Mapping[str, int] | None,
    killed_at: Amount | None,
    is_rescue: bool,
) -> None:
    container = target.container
    limit = size_in(container.resources, MEMORY).limit or 0
    lowest = limit if is_rescue else _safe_limit(limit, [container.name], working_set)
    follows = target.policy.controls_limits
    slot = resize.ask(container, MEMORY, target.request, limit_follows=follows, lowest_limit=lowest)
    if slot is None:
        return
    if killed_at is not None:
        slot.highest_limit = max(killed_at, limit)
    if follows and not is_rescue and slot.limit_in_ratio(target.request) < lowest:
        known = working_set and container.name in working_set
        why = "to stay clear of its working set" if known else "until its working set is known"
        message = f"{container.name} keeps a higher memory limit than the target gives, {why}"
        resize.notes.append(Note(Reason.WORKING_SET, message))


def _guard_pod_memory(
    column: Column, working_set: Mapping[str, int] | None, is_rescue: bool, was_killed: bool
) -> None:
    if column.budget is None or (limit := column.budget.present.limit) is None:
        return
    names = [container.name for container in column.pod.long_running]
    column.budget.lowest_limit = limit if is_rescue else _safe_limit(limit, names, working_set)
    if was_killed:
        column.budget.highest_limit = limit


def _safe_limit(limit: Amount, containers: list[str], working_set: Mapping[str, int] | None) -> Amount:
    """How far a memory limit over these containers may fall."""
    if working_set is None:
        return 0
    if not all(name in working_set for name in containers):
        return limit
    used = sum(working_set[name] for name in containers)
    safe = used + max(used * _HEADROOM_PERCENT // 100, _LEAST_HEADROOM)
    return min(limit, -(-safe // 2**20) * 2**20)
