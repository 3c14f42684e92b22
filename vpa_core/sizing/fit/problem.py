"""The solver's input for one resource of one pod: which requests may change, and within what bounds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct, field

from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MAX_AMOUNT, Amount
from vpa_core.sizing.fit.limit_ranges import within_ratio
from vpa_core.sizing.layout import POD, REQUEST, STEP, Layout, Size, container_total, pod_total

Requests = Mapping[str, Amount]


class ContainerBounds(Struct):
    """The wanted request of one container, or of the pod-level resources, and how its limit follows."""

    present: Size
    original: Size
    """As submitted. Limits always scale from this, so rounding never adds up."""
    wanted: Amount
    limit_follows: bool = True
    least: Amount = 1
    most: Amount = MAX_AMOUNT
    lowest_limit: Amount = 0
    highest_limit: Amount = MAX_AMOUNT
    """Past this, the limit rises only as far as the request pushes it."""
    preferred_limit: Amount = 0
    """The limit rises to this with whatever room the requests leave."""
    max_ratio: Amount | None = None

    def clamp(self, request: Amount) -> Amount:
        return min(max(request, self.least), self.most)

    @property
    def allows_wanted(self) -> bool:
        """Whether the container's own bounds allow the wanted request."""
        is_under_limit = self.present.limit is None or (self.limit_follows and self.present.limit != 0)
        return is_under_limit and not self.preferred_limit and self.least <= self.wanted <= self.most

    def limit_for(self, request: Amount) -> Amount | None:
        if not self.limit_follows or self.present.limit is None:
            return self.present.limit
        limit = min(self.limit_in_ratio(request), self.highest_limit)
        if self.max_ratio and not within_ratio(request, limit, self.max_ratio):
            limit = math.ceil(request * self.max_ratio) - 1
        return max(limit, request, self.lowest_limit)

    def largest_request(self, limit: Amount) -> Amount:
        """The most that can be requested while the limit that follows stays within `limit`."""
        if (self.limit_for(limit) or 0) <= limit or not self.original.request or not self.original.limit:
            return limit
        if self.original.limit == limit:
            return self.original.request
        return limit * self.original.request // self.original.limit

    def limit_in_ratio(self, request: Amount) -> Amount:
        original_request, original_limit = self.original
        if not original_request or not original_limit:
            # There is no ratio to keep, and no reason to take the limit away.
            return original_limit or self.present.limit or 0
        if request == original_request:
            return original_limit
        return original_limit * request // original_request


@dataclass(frozen=True, slots=True)
class Ceiling:
    """A bound on the pod's total request or limit, which limits growth and never forces a shrink."""

    side: int
    amount: Amount
    reason: str
    source: str
    of_containers: bool = False
    """Measures the containers even if the pod has a pod-level value."""
    running: Layout | None = None
    """What containers still count for while a shrink is under way."""

    def measure(self, pod: Pod, layout: Layout) -> Amount:
        if self.running:
            layout = larger_of(layout, self.running)
        return (container_total if self.of_containers else pod_total)(pod, layout, self.side)


def larger_of(layout: Layout, other: Layout) -> Layout:
    larger = dict(layout)
    for name, size in other.items():
        request, limit = layout[name]
        larger[name] = Size(max(request or 0, size.request or 0), max(limit or 0, size.limit or 0))
    return larger


class ResourceProblem(Struct):
    """One resource of one pod. Only the containers in `containers` may change."""

    pod: Pod
    resource: str
    present: Layout
    original: Layout
    containers: dict[str, ContainerBounds] = field(default_factory=dict)
    budget: ContainerBounds | None = None
    """The pod-level request and limit, where they move with the containers."""
    ceilings: list[Ceiling] = field(default_factory=list)
    is_running: bool = False
    """A running pod is left as it is if the bounds allow only a small change."""

    def add(self, name: str, wanted: Amount, *, limit_follows: bool) -> ContainerBounds:
        bounds = ContainerBounds(self.present[name], self.original[name], wanted, limit_follows)
        self.containers[name] = bounds
        return bounds

    def layout(self, requests: Requests) -> Layout:
        layout = dict(self.present)
        for name, request in requests.items():
            layout[name] = Size(request, self.containers[name].limit_for(request))
        if self.budget and requests:
            layout[POD] = self._budget_for(self.budget, layout)
        return layout

    def _budget_for(self, budget: ContainerBounds, layout: Layout) -> Size:
        needed = container_total(self.pod, layout, REQUEST)
        submitted = budget.original.request or 0
        names = [container.name for container in self.pod.long_running]
        if not all(layout[name].request for name in names):
            # A container with no request lives on the shared budget, and nothing says how much it needs.
            request = max(needed, submitted)
        elif all(self.original[name].request for name in names):
            request = needed + max(submitted - container_total(self.pod, self.original, REQUEST), 0)
        else:
            request = needed
        request = max(budget.clamp(request), needed)
        limit = budget.limit_for(request)
        if limit is None or not budget.limit_follows:
            return Size(request, limit)
        limit = max(limit, *(size.limit or 0 for name, size in layout.items() if name != POD))
        if budget.original.request == budget.original.limit:
            return Size(limit, limit)
        return Size(request, limit if limit > request else request + STEP[self.resource])
