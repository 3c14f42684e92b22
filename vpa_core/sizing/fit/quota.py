"""ResourceQuotas: which apply to a pod, what it counts for, and how much of them it may take."""

from collections.abc import Iterator
from functools import lru_cache

from vpa_core.api.footprint import footprint
from vpa_core.api.namespace_limits import ResourceQuota, ScopeRequirement
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES, Amount
from vpa_core.api.selector import Requirement
from vpa_core.api.sizing_context import SizingContext
from vpa_core.sizing.fit.problem import Ceiling, ResourceProblem
from vpa_core.sizing.fit.qos import BEST_EFFORT, pod_level_resources, qos_class
from vpa_core.sizing.layout import LIMIT, POD, REQUEST, Layout, describe, layout_of, size_in
from vpa_core.sizing.result import Adjustment, Reason

_POD_COUNTS = ("pods", "count/pods")
_SIDES = {"requests": REQUEST, "limits": LIMIT}
_BARE_REQUESTS = (CPU, MEMORY, "ephemeral-storage", "hugepages-")


def quota_ceilings(
    problem: ResourceProblem,
    context: SizingContext,
    *,
    existing: Pod | None,
    resize: bool,
    share: bool,
    overlaps: bool,
) -> Iterator[Ceiling]:
    """Bounds for a pod that will have requests. `existing` is the pod that it resizes or replaces.

    With `share`, the pod gets an even part of what the workload could have. That part depends on how
    many pods are wanted, not on how many exist, so it stays put while they come and go.
    """
    pod, resource = problem.pod, problem.resource
    for quota in context.quotas:
        if not applies(quota, pod, best_effort=False):
            continue
        for name in _hard_names(quota):
            counted = _counted(name)
            if counted is None or counted[0] != resource:
                continue
            room = _remaining(quota, name) + (usage(existing, name) if existing else 0)
            source = f"ResourceQuota {quota.metadata.name} ({name} {describe(resource, _hard(quota, name))}"
            if share:
                room, pods = _share(room, quota, name, pod, existing, context)
                source += f", with room kept for {pods} pods" if pods > 1 else ""
            if overlaps and usage(pod, name) <= _remaining(quota, name):
                # It is admitted at once, beside the terminating pod, and so has only what is left now.
                room = min(room, _remaining(quota, name))
            amount = room - (pod.spec.overhead.exact(resource) or 0)
            running = _running_sizes(pod, resource) if resize else None
            yield Ceiling(counted[1], amount, Reason.RESOURCE_QUOTA, source + ")", running=running)


def _share(
    room: Amount, quota: ResourceQuota, name: str, pod: Pod, existing: Pod | None, context: SizingContext
) -> tuple[Amount, int]:
    own = existing.metadata.name if existing else None
    others = [other for other in context.pods if not other.is_finished and other.metadata.name != own]
    live = 1 + sum(other.is_live for other in others)
    pods = max(context.replicas + context.surge, live)
    even = (room + _total_usage(others, quota, name)) // pods
    # Siblings may have more than their part. Those yet to come need only match this pod's present size,
    # and will have what terminating pods give back.
    leaving = _total_usage([other for other in others if not other.is_live], quota, name)
    spare = room + leaving - (pods - live) * min(usage(pod, name), max(even, 0))
    return min(even, spare, room), pods


def _total_usage(pods: list[Pod], quota: ResourceQuota, name: str) -> Amount:
    return sum(usage(pod, name) for pod in pods if applies(quota, pod))


def quota_refusal(
    pod: Pod, context: SizingContext, *, existing: Pod | None, resize: bool
) -> Adjustment | None:
    """Why a quota would refuse the pod: as a resize of `existing`, or as a new pod once that is gone."""
    for quota in context.quotas:
        if not applies(quota, pod):
            continue
        source = f"ResourceQuota {quota.metadata.name}"
        for name in _hard_names(quota):
            if _is_unspecified(pod, name):
                return Adjustment(Reason.RESOURCE_QUOTA, f"{source} requires {name} of every container")
            freed = usage(existing, name) if existing and applies(quota, existing) else 0
            needed = usage(pod, name)
            # The server checks only what a request adds to.
            if needed > (freed if resize else 0) and needed - freed > _remaining(quota, name):
                amounts = f"{describe(name, needed)} of {describe(name, _hard(quota, name))}"
                message = f"{source} has no room for the pod's {name} ({amounts})"
                return Adjustment(Reason.RESOURCE_QUOTA, message)
    return None


def _hard_names(quota: ResourceQuota) -> list[str]:
    return sorted({*quota.status.hard, *quota.spec.hard})


def _hard(quota: ResourceQuota, name: str) -> Amount:
    """The server enforces the status, which follows the spec within moments."""
    amounts = (quota.status.hard.exact(name), quota.spec.hard.exact(name))
    return min(amount for amount in amounts if amount is not None)


def _remaining(quota: ResourceQuota, name: str) -> Amount:
    return _hard(quota, name) - (quota.status.used.exact(name) or 0)


@lru_cache(maxsize=256)
def _counted(name: str) -> tuple[str, int] | None:
    """The pod resource and side that a quota entry counts."""
    prefix, _, resource = name.partition(".")
    if prefix in _SIDES:
        return resource, _SIDES[prefix]
    return (name, REQUEST) if name.startswith(_BARE_REQUESTS) and "/" not in name else None


def usage(pod: Pod, name: str) -> Amount:
    """What a pod counts for under one entry of a quota: during a resize, its larger size."""
    if name in _POD_COUNTS:
        return 1
    counted = _counted(name)
    if counted is None:
        return 0
    resource, side = counted
    return footprint(pod, resource, limits=side == LIMIT)


def _running_sizes(pod: Pod, resource: str) -> Layout:
    """The sizes that containers run with, which a quota counts until a shrink is done."""
    statuses = ((c.name, pod.status_of(c.name)) for c in pod.long_running)
    return {name: size_in(s.resources, resource) for name, s in statuses if s and s.resources is not None}


def _is_unspecified(pod: Pod, name: str) -> bool:
    counted = _counted(name)
    if counted is None or counted[0] not in RESOURCES or pod_level_resources(pod):
        return False
    resource, side = counted
    return any(size[side] is None for owner, size in layout_of(pod, resource).items() if owner != POD)


def applies(quota: ResourceQuota, pod: Pod, *, best_effort: bool | None = None) -> bool:
    selected = quota.spec.scope_selector.match_expressions
    if not quota.spec.scopes and not selected:
        return True
    if best_effort is None:
        best_effort = qos_class(pod) == BEST_EFFORT
    scopes = (*(ScopeRequirement(scope, "Exists") for scope in quota.spec.scopes), *selected)
    return all(_in_scope(scope, pod, best_effort) for scope in scopes)


def _in_scope(scope: ScopeRequirement, pod: Pod, best_effort: bool) -> bool:
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (pod.spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return best_effort == (scope.scope_name == "BestEffort")
        case "PriorityClass":
            priority_class = {"name": pod.spec.priority_class_name} if pod.spec.priority_class_name else {}
            return Requirement("name", scope.operator, scope.values).matches(priority_class)
        case "CrossNamespacePodAffinity":
            return pod.spec.affinity.crosses_namespaces
    return False
