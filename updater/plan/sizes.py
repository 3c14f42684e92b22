"""Comparing a pod's sizes: as they are, as they were, as recommended."""

import math
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from updater.plan.drift import ResourceDiff
from vpa_core.api.footprint import total_requests
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY, RESOURCES, describe_amount
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.constraints.types import TOLERANCE_PERCENT, Desired
from vpa_core.sizing.desired import desired
from vpa_core.sizing.options import SizingOptions
from vpa_core.state.sizes import Sizes


class Change(NamedTuple):
    container: str
    resource: str
    field: Literal["request", "limit"]
    old: int | None
    new: int | None

    @property
    def is_shrink(self) -> bool:
        """A first limit is a shrink too: there was no ceiling before."""
        if self.new is None or self.old is None:
            return self.field == "limit" and self.old is None
        return self.new < self.old

    @property
    def lowers_a_limit(self) -> bool:
        return self.field == "limit" and self.is_shrink

    def __str__(self) -> str:
        old, new = ("none" if v is None else describe_amount(self.resource, v) for v in (self.old, self.new))
        return f"{self.container} {self.resource} {self.field} {old} -> {new}"


def changes(before: Sizes, after: Sizes) -> Iterator[Change]:
    for name, new in after.containers.items():
        old = before.containers.get(name, new)
        if old == new:
            continue
        for resource in RESOURCES:
            if (was := old.requests.get(resource)) != (amount := new.requests.get(resource)):
                yield Change(name, resource, "request", was, amount)
            if (was := old.limits.get(resource)) != (amount := new.limits.get(resource)):
                yield Change(name, resource, "limit", was, amount)


def changes_between(before: Pod, after: Pod) -> list[Change]:
    return list(changes(Sizes.of(before), Sizes.of(after)))


def with_more_memory(changed: Collection[Change]) -> set[str]:
    """The containers whose memory limit rises. A larger request is no more memory."""
    return {c.container for c in changed if (c.resource, c.field) == (MEMORY, "limit") and not c.is_shrink}


def describe(changed: Collection[Change]) -> str:
    return ", ".join(map(str, changed))


def growth_of(pod: Pod, goal: Pod) -> dict[str, int]:
    """By resource, for those whose total request rises."""
    before, after = total_requests(pod), total_requests(goal)
    return {r: after[r] - before[r] for r in RESOURCES if after[r] > before[r]}


def diffs_of(
    pod: Pod, vpa: Vpa, context: SizingContext, options: SizingOptions, oom_killed: Collection[str] = ()
) -> list[ResourceDiff]:
    """The pod's spec against its desired size."""
    return [_diff(size) for size in desired(pod, vpa, context, options, oom_killed=oom_killed)]


def diffs_toward(diffs: Collection[ResourceDiff], goal: Pod) -> list[ResourceDiff]:
    """The same gaps, aiming only as far as `goal`."""
    sizes = Sizes.of(goal).containers
    reached = ((diff, sizes[diff.container].requests.get(diff.resource)) for diff in diffs)
    return [diff.toward(amount) for diff, amount in reached if amount is not None]


def _diff(size: Desired) -> ResourceDiff:
    resources = size.container.resources
    limit = resources.limits.get(size.resource)
    return ResourceDiff(
        size.container.name,
        size.resource,
        resources.requests.get(size.resource),
        math.ceil(size.target),
        math.ceil(size.lower),
        math.ceil(size.upper),
        in_place_only=size.in_place_only,
        skips_budget=size.skips_budget,
        reason=size.reason.reason if size.reason else "",
        lacks_limit=bool(limit)
        and limit * 100 < max(size.lowest_limit, size.shared_limit) * (100 - TOLERANCE_PERCENT),
        is_earnable=size.is_earnable,
    )
