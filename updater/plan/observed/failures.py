"""Remembering a resize that failed, and knowing when it is worth another try."""

from updater.plan.reasons import Reason
from updater.plan.sizes import growth_of
from vpa_core.api.footprint import total_requests
from vpa_core.api.pod import Pod, Resources
from vpa_core.api.quantity import MEMORY, Amounts
from vpa_core.api.sizing_context import NodeInfo, SizingContext
from vpa_core.sizing.fit.qos import GUARANTEED, qos_class
from vpa_core.sizing.platform import LOWER_MEMORY_LIMITS
from vpa_core.state.records import FailedResize, failed_resize, last_resize
from vpa_core.state.sizes import Sizes

# For failures whose cause we cannot watch.
_RETRY_SECONDS = 3600.0


def describe_failure(
    reason: Reason, message: str, running: Pod, attempted: Pod, room: NodeInfo | None, now: float
) -> FailedResize:
    """Blames what exceeds the node; failing that, what grew; failing that, all that was asked for."""
    wanted = total_requests(attempted)
    too_large = [r for r in wanted if room and wanted[r] > room.node.status.allocatable.get(r, 0)]
    blamed = too_large or list(growth_of(running, attempted)) or list(wanted)
    requests = Amounts.of({resource: wanted[resource] for resource in blamed})
    return FailedResize(int(now), reason, message, requests)


def is_recorded(pod: Pod, failure: FailedResize) -> bool:
    earlier = failed_resize(pod)
    return earlier is not None and (earlier.reason, earlier.requests) == (failure.reason, failure.requests)


def taken_back(pod: Pod, running: Pod, context: SizingContext) -> Pod:
    """The size that the pod really has, as near as this server lets a resize return to it."""
    sizes, record = dict(Sizes.of(running).containers), last_resize(pod)
    pod_level = record.before.pod if record and record.before.containers == sizes else pod.spec.resources
    if context.server_version >= LOWER_MEMORY_LIMITS:
        return Sizes(sizes, pod_level).applied_to(pod)
    for container in pod.long_running:
        size, asked = sizes[container.name], container.resources
        if size.limits.get(MEMORY, 0) < asked.limits.get(MEMORY, 0) and not container.restarts_on(MEMORY):
            # The server compares with the spec, so even a rise that never happened cannot be lowered.
            limit = {MEMORY: asked.limits[MEMORY]}
            request = limit if qos_class(pod) == GUARANTEED else {}
            sizes[container.name] = Resources(
                Amounts.of({**size.requests, **request}), Amounts.of({**size.limits, **limit})
            )
    return Sizes(sizes, pod_level).applied_to(pod)


def failure_reason(failure: FailedResize) -> Reason:
    """A reason written by a later release counts as a plain refusal."""
    return Reason(failure.reason) if failure.reason in tuple(Reason) else Reason.REFUSED


def retry_time(failure: FailedResize, room: NodeInfo | None) -> float | None:
    is_watched = failure.reason == Reason.INFEASIBLE or (failure.reason == Reason.DEFERRED_TIMEOUT and room)
    return None if is_watched else failure.at + _RETRY_SECONDS


def still_applies(failure: FailedResize, running: Pod, goal: Pod, room: NodeInfo | None, now: float) -> bool:
    wanted = total_requests(goal)
    if (retry_at := retry_time(failure, room)) is not None:
        return now < retry_at and all(wanted.get(r) == refused for r, refused in failure.requests.items())
    if failure.reason == Reason.DEFERRED_TIMEOUT and room:
        return any(amount > room.free[resource] for resource, amount in growth_of(running, goal).items())
    return all(wanted.get(resource, 0) >= refused for resource, refused in failure.requests.items())
