"""A namespace's LimitRanges, applied as the API server applies them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Final, NamedTuple

from vpa_core.api.namespace_limits import LimitRange, LimitRangeItem
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import RESOURCES, Amount
from vpa_core.sizing.layout import (
    LIMIT,
    NO_SIZE,
    POD,
    REQUEST,
    Layout,
    Size,
    describe,
    layout_of,
    pod_total,
    size_in,
    with_sizes,
)
from vpa_core.sizing.result import Adjustment, Reason


class Rule(NamedTuple):
    amount: Amount
    limit_range: str
    kind: str
    resource: str
    field: str

    @property
    def source(self) -> str:
        is_amount = self.field in ("min", "max")
        value = describe(self.resource, self.amount) if is_amount else f"{float(self.amount):g}"
        return f"LimitRange {self.limit_range} ({self.kind.lower()} {self.resource} {self.field} {value})"


@dataclass(frozen=True, slots=True)
class Rules:
    """The tightest rules of one type (Container or Pod) for one resource."""

    least: Rule | None = None
    most: Rule | None = None
    ratio: Rule | None = None

    def broken_by(self, size: Size) -> Rule | None:
        request, limit = size
        if self.least and min(request or 0, math.inf if limit is None else limit) < self.least.amount:
            return self.least
        if self.most and (limit is None or max(request or 0, limit) > self.most.amount):
            return self.most
        if self.ratio and not (request and limit and within_ratio(request, limit, self.ratio.amount)):
            return self.ratio
        return None


NO_RULES: Final = Rules()


def within_ratio(request: Amount, limit: Amount, ratio: Amount) -> bool:
    """In floating point, as the server has it: it refuses 403m over 100m at a ratio of 4.03."""
    return float(limit * 1000) / float(request * 1000) * 1000 <= math.ceil(ratio * 1000)


def rules_for(limit_ranges: Sequence[LimitRange], kind: str, resource: str) -> Rules:
    if not limit_ranges:
        return NO_RULES
    least, most, ratio = [], [], []
    for limit_range in limit_ranges:
        for item in limit_range.spec.limits or ():
            if item.type != kind:
                continue
            origin = limit_range.metadata.name, kind, resource
            if (amount := item.min.exact(resource)) is not None:
                least.append(Rule(amount, *origin, "min"))
            if (amount := item.max.exact(resource)) is not None:
                most.append(Rule(amount, *origin, "max"))
            if quantity := (item.max_limit_request_ratio or {}).get(resource):
                rounded = Fraction(math.ceil(quantity.value * 1000), 1000)
                ratio.append(Rule(rounded, *origin, "maxLimitRequestRatio"))
    if not (least or most or ratio):
        return NO_RULES
    return Rules(max(least, default=None), min(most, default=None), min(ratio, default=None))


def broken_rule(pod: Pod, layout: Layout, per_container: Rules, per_pod: Rules) -> Rule | None:
    if per_container is not NO_RULES:
        for name, size in layout.items():
            if name != POD and (rule := per_container.broken_by(size)):
                return rule
    if per_pod is NO_RULES:
        return None
    has_limit = any(size.limit is not None for size in layout.values())
    limit = pod_total(pod, layout, LIMIT) if has_limit else None
    return per_pod.broken_by(Size(pod_total(pod, layout, REQUEST), limit))


def limit_range_refusal(pod: Pod, limit_ranges: Sequence[LimitRange]) -> Adjustment | None:
    if not limit_ranges:
        return None
    for resource in RESOURCES:
        layout = layout_of(pod, resource)
        rules = (rules_for(limit_ranges, kind, resource) for kind in ("Container", "Pod"))
        if rule := broken_rule(pod, layout, *rules):
            return Adjustment(Reason.LIMIT_RANGE, f"{rule.source} refuses the pod")
        if any(limit is not None and (request or 0) > limit for request, limit in layout.values()):
            message = f"a LimitRange's default {resource} limit is below a request"
            return Adjustment(Reason.LIMIT_RANGE, message)
    return None


def with_defaults(pod: Pod, limit_ranges: Sequence[LimitRange]) -> Pod:
    """The server fills these in on creation, again after the webhooks, and on every resize."""
    for limit_range in limit_ranges:
        for item in reversed(limit_range.spec.limits or ()):
            if item.type == "Container" and (filled := _defaults_taken(pod, item)):
                pod = with_sizes(pod, filled)
    return pod


def unresizable_default(pod: Pod, limit_ranges: Sequence[LimitRange]) -> Adjustment | None:
    """The server adds every missing default to a resize, and then refuses all but CPU and memory."""
    for limit_range in limit_ranges:
        for item in limit_range.spec.limits or ():
            for container in (
                pod.spec.containers + pod.spec.init_containers if item.type == "Container" else ()
            ):
                own = container.resources
                missing = (item.default.keys() - own.limits) | (item.default_request.keys() - own.requests)
                if others := missing.difference(RESOURCES):
                    source = f"LimitRange {limit_range.metadata.name}"
                    message = f"{source} would add {min(others)} to {container.name}, which no resize may do"
                    return Adjustment(Reason.LIMIT_RANGE, message)
    return None


def _defaults_taken(pod: Pod, item: LimitRangeItem) -> dict[str, Layout]:
    filled: dict[str, Layout] = {}
    for resource in RESOURCES:
        default = Size(item.default_request.exact(resource), item.default.exact(resource))
        if default == NO_SIZE:
            continue
        for container in pod.spec.containers + pod.spec.init_containers:
            request, limit = own = size_in(container.resources, resource)
            size = Size(
                default.request if request is None else request, default.limit if limit is None else limit
            )
            if size != own:
                filled.setdefault(resource, {})[container.name] = size
    return filled
