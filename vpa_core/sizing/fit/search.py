"""The search for the sizes nearest to the wanted ones that every bound allows."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from vpa_core.api.namespace_limits import LimitRange
from vpa_core.api.quantity import Amount
from vpa_core.sizing.fit.limit_ranges import NO_RULES, Rule, broken_rule, rules_for, within_ratio
from vpa_core.sizing.fit.problem import Ceiling, ContainerBounds, Requests, ResourceProblem
from vpa_core.sizing.layout import LIMIT, NO_SIZE, POD, REQUEST, STEP, Layout, Size, describe_bound, pod_total
from vpa_core.sizing.result import Adjustment, Reason

_STEPS = 1024
_NEAR_PERCENT = 5


def fit(
    problem: ResourceProblem, limit_ranges: Sequence[LimitRange], adjustments: list[Adjustment]
) -> Layout:
    """The sizes that change. If no valid size is found, none does."""
    if not problem.containers:
        return {}
    if not limit_ranges and (sizes := _as_wanted(problem)) is not None:
        return sizes
    search = _Search(problem, limit_ranges, adjustments)
    requests = search.requests()
    layout = search.widen_limits(problem.layout(requests), requests)
    return {name: size for name, size in layout.items() if size != problem.present[name]}


def _as_wanted(problem: ResourceProblem) -> Layout | None:
    """The fast path for most new pods: the wanted sizes, or None if any bound applies."""
    if problem.ceilings or POD in problem.present:
        return None
    sizes = {}
    for name, bounds in problem.containers.items():
        if not bounds.allows_wanted:
            return None
        if (size := Size(bounds.wanted, bounds.limit_for(bounds.wanted))) != bounds.present:
            sizes[name] = size
    return sizes


class _Search:
    """Solves one problem: first the requests, then the limits with the room that is left."""

    def __init__(
        self, problem: ResourceProblem, limit_ranges: Sequence[LimitRange], adjustments: list[Adjustment]
    ) -> None:
        self.problem = problem
        self.adjustments = adjustments
        self.per_container = rules_for(limit_ranges, "Container", problem.resource)
        self.per_pod = rules_for(limit_ranges, "Pod", problem.resource)

    def requests(self) -> Requests:
        bounded = {name: self._bound(name, bounds) for name, bounds in self.problem.containers.items()}
        requests: Requests = {name: request for name, request in bounded.items() if request is not None}
        if not self.problem.ceilings and self.per_container is NO_RULES and self.per_pod is NO_RULES:
            return requests
        unconstrained = requests
        if self.per_pod.most:
            requests = self._under_pod_max(requests, self.per_pod.most)
        for ceiling in self.problem.ceilings:
            requests = self._under_ceiling(requests, ceiling)
        if self.per_pod.least:
            requests = self._over_pod_min(requests, self.per_pod.least)
        if violation := self._violation(self.problem.layout(requests)):
            requests = self._retreat(requests, violation)
        if requests != unconstrained and self.problem.is_running and self._is_near_present(requests):
            return {}
        return requests

    def widen_limits(self, layout: Layout, requests: Requests) -> Layout:
        """Raises limits towards their preferred values, as far as every bound allows."""
        preferred = {
            name: self._widest_limit(name, layout)
            for name in requests
            if self.problem.containers[name].preferred_limit
        }
        if not preferred:
            return layout
        step = STEP[self.problem.resource]

        def at(position: int) -> Layout:
            widened = dict(layout)
            for name, goal in preferred.items():
                request, limit = layout[name]
                if limit is not None and goal > limit:
                    share = goal if position == _STEPS else goal * position // (_STEPS * step) * step
                    widened[name] = Size(request, max(limit, share))
            return widened

        return at(_last_true(_STEPS, lambda position: not self._violation(at(position))))

    def _widest_limit(self, name: str, layout: Layout) -> Amount:
        bounds, rules = self.problem.containers[name], self.per_container
        tops = [bounds.preferred_limit if bounds.limit_follows else 0, bounds.highest_limit]
        if rules.most:
            tops.append(rules.most.amount)
        if rules.ratio:
            tops.append(math.ceil((layout[name].request or 0) * rules.ratio.amount) - 1)
        if pod_limit := layout.get(POD, NO_SIZE).limit:
            tops.append(pod_limit)
        return min(tops)

    def _bound(self, name: str, bounds: ContainerBounds) -> Amount | None:
        """Narrows a container's bounds by limits and LimitRanges. Returns its request, if any fits."""
        rules = self.per_container
        bounds.max_ratio = rules.ratio.amount if rules.ratio else None
        floors = [(rules.least.amount, Reason.LIMIT_RANGE, rules.least.source)] if rules.least else []
        tops = []
        limit = bounds.present.limit
        if limit is not None and (not bounds.limit_follows or limit == 0):
            tops.append((limit, Reason.CONTAINER_LIMIT, "the container's limit"))
        if rules.ratio and (kept := bounds.lowest_limit if bounds.limit_follows else limit):
            floors.append((_least_request(kept, rules.ratio.amount), Reason.LIMIT_RANGE, rules.ratio.source))
        if rules.most:
            tops.append((bounds.largest_request(rules.most.amount), Reason.LIMIT_RANGE, rules.most.source))
        pod_limit = self.problem.present.get(POD, NO_SIZE).limit
        if pod_limit is not None and not (self.problem.budget and self.problem.budget.limit_follows):
            most = bounds.largest_request(pod_limit)
            tops.append((most, Reason.POD_LEVEL_RESOURCES, "the pod-level limit"))
        if not floors and not tops:
            return bounds.clamp(bounds.wanted)

        bounds.least = max([bounds.least, *(amount for amount, _, _ in floors)])
        bounds.most = min([bounds.most, *(amount for amount, _, _ in tops)])
        request = bounds.clamp(bounds.wanted) if bounds.least <= bounds.most else None
        for amount, reason, source in (*floors, *tops):
            if amount == (bounds.most if request is None else request) != bounds.wanted:
                got = bounds.present.request if request is None else request
                message = describe_bound(source, name, self.problem.resource, got, bounds.wanted)
                self.adjustments.append(Adjustment(reason, message))
                break
        return request

    def _under_pod_max(self, requests: Requests, rule: Rule) -> Requests:
        for side in (LIMIT, REQUEST):
            ceiling = Ceiling(side, rule.amount, Reason.LIMIT_RANGE, rule.source)
            total = self._measure(ceiling, requests)
            if total <= rule.amount:
                continue
            moving = self._moving(requests, side)
            # Growth is given up first: back to the submitted size, then the present one, then below.
            for sizes in (self.problem.original, self.problem.present, dict.fromkeys(moving, NO_SIZE)):
                floors = self._without_growth(requests, moving, sizes)
                if self._measure(ceiling, {**requests, **floors}) <= rule.amount:
                    break
            unmoved = {**self.problem.layout(requests), **dict.fromkeys(moving, NO_SIZE), POD: NO_SIZE}
            fixed = sum(unmoved[c.name][side] or 0 for c in self.problem.pod.long_running)
            if fixed < rule.amount:
                share = Fraction(rule.amount - fixed) / (total - fixed)
                requests = self._scale_down(requests, floors, ceiling, share)
        return requests

    def _under_ceiling(self, requests: Requests, ceiling: Ceiling) -> Requests:
        if self._measure(ceiling, requests) <= ceiling.amount:
            return requests
        floors = self._without_growth(requests, self._moving(requests, ceiling.side), self.problem.present)
        return self._scale_down(requests, floors, ceiling, Fraction(1))

    def _without_growth(self, requests: Requests, names: list[str], sizes: Layout) -> Requests:
        containers = self.problem.containers
        return {name: min(requests[name], containers[name].clamp(sizes[name].request or 0)) for name in names}

    def _moving(self, requests: Requests, side: int) -> list[str]:
        """The containers whose request has a bearing on this side's total."""
        containers = self.problem.containers
        if side == REQUEST or self.problem.budget:
            return list(requests)
        return [
            n for n in requests if containers[n].limit_follows and containers[n].present.limit is not None
        ]

    def _scale_down(self, requests: Requests, floors: Requests, ceiling: Ceiling, most: Fraction) -> Requests:
        """Gives each container the same share of its request, up to `most`, but no less than its floor.

        The share does not depend on the floors, so scaling the result again changes nothing.
        """
        step = STEP[self.problem.resource]
        steps = math.ceil(max((requests[name] for name in floors), default=0) / step) or 1

        def at(position: int) -> Requests:
            above, below = most.numerator * position, most.denominator * steps * step
            return {**requests, **{n: max(requests[n] * above // below * step, floors[n]) for n in floors}}

        # Where the floors already overshoot, as a large init container can make them, that much is free.
        allowed = max(ceiling.amount, self._measure(ceiling, at(0)))
        scaled = at(_last_true(steps, lambda position: self._measure(ceiling, at(position)) <= allowed))
        self._record_changes(ceiling.reason, ceiling.source, requests, scaled)
        return scaled

    def _over_pod_min(self, requests: Requests, rule: Rule) -> Requests:
        containers, pod = self.problem.containers, self.problem.pod
        raised = dict(requests)
        # A container that reaches its own maximum leaves the rest to the others, in the next round.
        for _ in range(len(requests) + 1):
            layout = self.problem.layout(raised)
            side = REQUEST if pod_total(pod, layout, REQUEST) < rule.amount else LIMIT
            free = [name for name in self._moving(raised, side) if raised[name] < containers[name].most]
            moving = sum(layout[name][side] or 0 for name in free)
            if not moving or pod_total(pod, layout, side) >= rule.amount:
                break
            fixed = sum(layout[c.name][side] or 0 for c in pod.long_running) - moving
            factor = Fraction(rule.amount - fixed) / moving
            raised.update({name: containers[name].clamp(math.ceil(raised[name] * factor)) for name in free})
        self._record_changes(Reason.LIMIT_RANGE, rule.source, requests, raised)
        return raised

    def _is_near_present(self, requests: Requests) -> bool:
        present, layout = self.problem.present, self.problem.layout(requests)
        for name in requests:
            for side in (REQUEST, LIMIT):
                was, now = present[name][side] or 0, layout[name][side] or 0
                tolerance = max(was * _NEAR_PERCENT // 100, STEP[self.problem.resource]) if was else 0
                if not was - tolerance <= now <= was + tolerance:
                    return False
        return not self._violation(present)

    def _violation(self, layout: Layout) -> tuple[str, str] | None:
        pod = self.problem.pod
        if rule := broken_rule(pod, layout, self.per_container, self.per_pod):
            return Reason.LIMIT_RANGE, rule.source
        for ceiling in self.problem.ceilings:
            total = ceiling.measure(pod, layout)
            if total > ceiling.amount and total > ceiling.measure(pod, self.problem.present):
                return ceiling.reason, ceiling.source
        return None

    def _retreat(self, requests: Requests, violation: tuple[str, str]) -> Requests:
        """Starts from a valid size, and goes as far towards the requests as stays valid."""
        containers = self.problem.containers
        reached: Requests = {}
        # The submitted size leads where a new pod would go, but only a LimitRange may force a shrink.
        origins = [self.problem.original] if violation[0] == Reason.LIMIT_RANGE else []
        for layout in (*origins, self.problem.present):
            start = {name: containers[name].clamp(layout[name].request or 0) for name in requests}
            if not self._violation(self.problem.layout(start)):
                reached = self._advance(start, requests)
                break
        self._record_changes(*violation, requests, reached)
        return reached

    def _advance(self, start: Requests, end: Requests) -> Requests:
        step = STEP[self.problem.resource]

        def at(position: int) -> Requests:
            share = Fraction(position, _STEPS * step)
            return {name: start[name] + int((end[name] - start[name]) * share) * step for name in end}

        return at(_last_true(_STEPS, lambda position: not self._violation(self.problem.layout(at(position)))))

    def _measure(self, ceiling: Ceiling, requests: Requests) -> Amount:
        return ceiling.measure(self.problem.pod, self.problem.layout(requests))

    def _record_changes(self, reason: str, source: str, before: Requests, after: Requests) -> None:
        for name, wanted in before.items():
            got = after.get(name, self.problem.present[name].request)
            if got != wanted:
                message = describe_bound(source, name, self.problem.resource, got, wanted)
                self.adjustments.append(Adjustment(reason, message))


def _least_request(limit: Amount, ratio: Amount) -> Amount:
    request = min(math.ceil(Fraction(limit) / ratio), limit)
    return request if within_ratio(request, limit, ratio) else request + 1


def _last_true(last: int, holds: Callable[[int], bool]) -> int:
    """Bisects 0..last for a position that holds while the next does not. Position 0 is taken to hold."""
    if holds(last):
        return last
    low, high = 0, last
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
