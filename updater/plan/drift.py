"""Whether a pod is far enough from its recommendation to be worth changing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from vpa_core.api.quantity import MEMORY, RESOURCES, describe_amount


class Gap(NamedTuple):
    """One container's request for one resource, beside the desired one."""

    container: str
    resource: str
    request: int | None
    target: int
    lower: int | None = None
    upper: int | None = None
    is_adaptive: bool = False
    """The recommender times and counts this target's moves, so each is followed, but only in place."""
    reason: str = ""
    """Why the target is not the recommended one."""
    lacks_limit: bool = False
    """The limit is well below its floor."""

    @property
    def is_outside(self) -> bool:
        return (
            self.request is None
            or (self.lower is not None and self.request < self.lower)
            or (self.upper is not None and self.request > self.upper and not self.is_adaptive)
        )

    def toward(self, reachable: int) -> "Gap":
        """With a target that had to be trimmed. The range widens to hold it, so a pod there is left alone."""
        return self._replace(
            target=reachable,
            lacks_limit=False,
            lower=None if self.lower is None else min(self.lower, reachable),
            upper=None if self.upper is None else max(self.upper, reachable),
        )

    def __str__(self) -> str:
        request = "none" if self.request is None else describe_amount(self.resource, self.request)
        return f"{self.container} {self.resource} {request} -> {describe_amount(self.resource, self.target)}"


@dataclass(frozen=True, slots=True)
class Need:
    reason: Reason
    scales_up: bool
    distance: float

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Lowest first."""
        return (
            self.reason not in (Reason.OOM_KILLED, Reason.SHRINK_UNDONE),
            not self.scales_up,
            -self.distance,
        )


def distance(gaps: Sequence[Gap]) -> float:
    """Upstream's measure: the pod's relative difference for each resource, added up."""
    total = 0.0
    for resource in RESOURCES:
        requested = sum(gap.request or 0 for gap in gaps if gap.resource == resource)
        wanted = sum(gap.target for gap in gaps if gap.resource == resource)
        total += abs(requested - wanted) / max(requested, 1)
    return total


def assess(
    gaps: Sequence[Gap], unchanged_for: float, policy: Policy, *, quick_oom: bool = False
) -> Need | None:
    """`unchanged_for` counts from the pod's start or its last resize."""
    unmet = [gap for gap in gaps if gap.request != gap.target]
    if quick_oom and any(gap.resource == MEMORY or not gap.is_adaptive for gap in unmet):
        reason = Reason.OOM_KILLED
    elif unmet and any(gap.is_outside for gap in gaps):
        reason = Reason.OUT_OF_RANGE
    elif any(gap.is_adaptive for gap in unmet):
        reason = Reason.ADAPTIVE
    elif unmet and unchanged_for >= policy.drift_after and distance(gaps) >= policy.update_threshold:
        reason = Reason.DRIFT
    elif any(gap.lacks_limit for gap in gaps):
        reason = Reason.LIMIT_TOO_LOW
    else:
        return None
    return Need(reason, any((gap.request or 0) < gap.target for gap in gaps), distance(gaps))


def meets_requirement(gaps: Sequence[Gap], resources: Sequence[str], change: str) -> bool:
    """One of a VPA's `evictionRequirements`, for one container."""
    direction: Mapping[str, int] = {"TargetHigherThanRequests": 1, "TargetLowerThanRequests": -1}
    return any(
        (gap.target - (gap.request or 0)) * direction.get(change, 0) > 0
        for gap in gaps
        if gap.resource in resources
    )
