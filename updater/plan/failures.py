"""Remembering a resize that failed, and knowing when it is worth another try."""

from updater.plan.contention import growth_of
from updater.plan.reasons import Reason
from updater.plan.records import FailedResize
from updater.plan.sizes import total_requests
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import Amounts
from vpa_core.api.surroundings import NodeRoom

# For failures whose cause we cannot watch.
_RETRY_SECONDS = 3600.0


def describe_failure(
    reason: Reason, message: str, running: Pod, attempted: Pod, room: NodeRoom | None, now: float
) -> FailedResize:
    """Blames what exceeds the node; failing that, what grew; failing that, all that was asked for."""
    wanted = total_requests(attempted)
    too_large = [r for r in wanted if room and wanted[r] > room.node.status.allocatable.get(r, 0)]
    blamed = too_large or list(growth_of(running, attempted)) or list(wanted)
    return FailedResize(
        int(now), reason, message, Amounts.of({resource: wanted[resource] for resource in blamed})
    )


def failure_reason(failure: FailedResize) -> Reason:
    """A reason written by a later release counts as a plain refusal."""
    return Reason(failure.reason) if failure.reason in tuple(Reason) else Reason.REFUSED


def retry_time(failure: FailedResize) -> float | None:
    is_about_room = failure.reason in (Reason.INFEASIBLE, Reason.DEFERRED_TIMEOUT)
    return None if is_about_room else failure.at + _RETRY_SECONDS


def still_applies(failure: FailedResize, running: Pod, goal: Pod, room: NodeRoom | None, now: float) -> bool:
    wanted = total_requests(goal)
    if (retry_at := retry_time(failure)) is not None:
        return now < retry_at and all(wanted.get(r) == refused for r, refused in failure.requests.items())
    if failure.reason == Reason.DEFERRED_TIMEOUT and room:
        return any(amount > room.free[resource] for resource, amount in growth_of(running, goal).items())
    return all(wanted.get(resource, 0) >= refused for resource, refused in failure.requests.items())
