"""With `podfit/scope`, a pod requests what its own group needs, and keeps the workload's limit."""

from vpa_core.api.quantity import MEMORY, Amount
from vpa_core.sizing.constraints.types import Desired, Subject
from vpa_core.sizing.result import Adjustment, Reason
from vpa_core.state.pod_sizes import Column

# Below the first, use has eaten the margin. The recommender steadies each need, so no wider range is needed.
_LOWER_PERCENT, _UPPER_PERCENT = 87, 150


def follow_the_group(subject: Subject, size: Desired) -> None:
    """An HPA compares replicas as equals, so a resource that it scales on has one size."""
    place, column = subject.facts.place, _column(subject)
    if place is None or column is None:
        return
    own, is_killed = column.need_at(place.position), place.position in column.killed
    if size.is_tied and own < (column.without_kills or size.recommended):
        own = 0  # its limit cannot stay behind
    if subject.resource == MEMORY and subject.is_oom_killed and not is_killed and own < size.recommended:
        return  # the kill is not in its group's history
    if not (need := own or column.without_kills):
        return
    request = subject.present.request or 0
    size.target = request if need <= request < column.minimum else max(need, column.minimum)
    size.lower = size.target if is_killed else size.target * _LOWER_PERCENT // 100
    size.upper = size.target * _UPPER_PERCENT // 100
    size.is_own, size.is_oom_floor = True, is_killed
    size.in_place_only = size.skips_budget = False
    if size.target != size.recommended:
        why = place.why if own else "another replica's OOM kill does not enlarge it"
        what = f"{subject.container.name} has a {subject.resource} request of its own"
        size.reason = Adjustment(Reason.OWN_SIZE, f"{what}: {why}")


def share_the_limit(subject: Subject, size: Desired) -> None:
    """Roles move, so a small replica has the limit that the workload's target would give it."""
    (request, limit), column = subject.submitted, _column(subject)
    if not (size.is_own and column and request and limit and size.limit_follows) or size.is_tied:
        return
    in_ratio = limit * _shared_request(subject, size, column, request) // request
    shared = min(max(in_ratio, size.preferred_limit), size.highest_limit)
    is_after_oom = column.without_kills or (subject.hint and subject.hint.is_oom_floor)
    if subject.resource == MEMORY and (is_after_oom or subject.is_oom_killed):
        # The ratio would let a leak multiply its limit with every kill.
        shared = min(shared, subject.highest_known_limit)
    # More than the submitted limit gets only the room that requests leave, or it would crowd them out.
    size.keep_limit(min(shared, limit), Reason.OWN_SIZE, "limits are the workload's")
    size.shared_limit = size.highest_limit = size.preferred_limit = shared


def _shared_request(subject: Subject, size: Desired, column: Column, submitted: Amount) -> Amount:
    """The pod minimum enlarges no request that is enough, and so no limit."""
    enough = column.without_kills or (subject.hint.enough if subject.hint else 0)
    shared = max(column.without_kills, column.minimum) if column.without_kills else size.recommended
    shared = subject.policy.allowed(subject.resource).clamp(shared)
    return min(shared, submitted) if 0 < enough <= submitted else shared


def _column(subject: Subject) -> Column | None:
    place = subject.facts.place
    if place is None or subject.for_hpa is not None:
        return None
    return place.sizes.column(subject.container.name, subject.resource)
