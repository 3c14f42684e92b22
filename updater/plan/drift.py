"""Whether a pod is far enough from its recommendation to be worth changing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from vpa_core.api.quantity import MEMORY, RESOURCES


class ResourceDiff(NamedTuple):
    """One container's request for one resource, beside the desired one."""

    container: str
    resource: str
    request: int | None
    target: int
    lower: int | None = None
    upper: int | None = None
    in_place_only: bool = False
    """The recommender times and counts this target's moves, so each is followed, but only in place."""
    skips_budget: bool = False
    reason: str = ""
    """Why the target is not the recommended one."""
    lacks_limit: bool = False
    """The limit is well below its floor."""
    is_earnable: bool = False
    """As in `Desired`."""

    @property
    def is_outside(self) -> bool:
        return (
            self.request is None
            or (self.lower is not None and self.request < self.lower)
            or (self.upper is not None and self.request > self.upper and not self.in_place_only)
        )

    def toward(self, reachable: int) -> "ResourceDiff":
        """With a target that had to be trimmed. The range widens to hold it, so a pod there is left alone."""
        return self._replace(
            target=reachable,
            lacks_limit=False,
            lower=None if self.lower is None else min(self.lower, reachable),
            upper=None if self.upper is None else max(self.upper, reachable),
        )

    @property
    def error(self) -> int:
        return abs((self.request or 0) - self.target)


@dataclass(frozen=True, slots=True)
class UpdatePriority:
    reason: Reason
    scales_up: bool
    distance: float

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Lowest first."""
        is_repair = self.reason in (Reason.OOM_KILLED, Reason.SHRINK_UNDONE)
        return not is_repair, not self.scales_up, -self.distance


def distance(diffs: Sequence[ResourceDiff]) -> float:
    """Upstream's measure: the pod's relative difference for each resource, added up."""
    total = 0.0
    for resource in RESOURCES:
        requested = sum(diff.request or 0 for diff in diffs if diff.resource == resource)
        wanted = sum(diff.target for diff in diffs if diff.resource == resource)
        total += abs(requested - wanted) / max(requested, 1)
    return total


def assess(
    diffs: Sequence[ResourceDiff], unchanged_for: float, policy: Policy, *, quick_oom: bool = False
) -> UpdatePriority | None:
    """`unchanged_for` counts from the pod's start or its last resize."""
    unmet = [diff for diff in diffs if diff.request != diff.target]
    if quick_oom and any(diff.resource == MEMORY or not diff.in_place_only for diff in unmet):
        reason = Reason.OOM_KILLED
    elif unmet and any(diff.is_outside for diff in diffs):
        reason = Reason.OUT_OF_RANGE
    elif any(diff.in_place_only for diff in unmet):
        reason = Reason.TARGET_MOVED
    elif unmet and unchanged_for >= policy.drift_after and distance(diffs) >= policy.update_threshold:
        reason = Reason.DRIFT
    elif any(diff.lacks_limit for diff in diffs):
        reason = Reason.LIMIT_TOO_LOW
    else:
        return None
    return UpdatePriority(reason, any((diff.request or 0) < diff.target for diff in diffs), distance(diffs))


def meets_requirement(diffs: Sequence[ResourceDiff], resources: Sequence[str], change: str) -> bool:
    """One of a VPA's `evictionRequirements`, for one container."""
    direction: Mapping[str, int] = {"TargetHigherThanRequests": 1, "TargetLowerThanRequests": -1}
    return any(
        (diff.target - (diff.request or 0)) * direction.get(change, 0) > 0
        for diff in diffs
        if diff.resource in resources
    )
