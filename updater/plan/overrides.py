"""Setting and releasing a VPA's holds."""

import zlib
from collections.abc import Iterable
from typing import Literal

from updater.plan.context import PlanContext
from updater.plan.observed.replacement import Outcome
from updater.plan.sizes import Change, changes, total_requests
from vpa_core.api.quantity import RESOURCES, Amounts
from vpa_core.sizing.create import size_replacement
from vpa_core.sizing.fit.nodes import fits_some_node
from vpa_core.state.overrides import Override, with_overrides
from vpa_core.state.sizes import Sizes

_HOLD_SECONDS = 86400.0
# Room also frees up with no change of nodes, but may not last, and a wrong guess strands a pod.
_CEILING_SECONDS = 3600.0
_TARGET_CHANGE = 0.1


def add_overrides(
    context: PlanContext,
    bound: Literal["ceiling", "floor"],
    sizes: Sizes,
    blamed: Iterable[Change],
    *,
    is_refused: bool = False,
) -> None:
    """Holds each blamed container and resource at its request in `sizes`."""
    overrides = {
        (override.container, override.bound, *override.requests): override
        for override in context.overrides
        if not override.is_submitted
    }
    for container, resource in sorted({(change.container, change.resource) for change in blamed}):
        recommended = context.snapshot.vpa.recommendation_for(container)
        request = sizes.containers[container].requests.get(resource)
        present = overrides.get((container, bound, resource))
        if recommended is None or resource not in recommended.target or not request:
            continue
        if present is None or _is_tighter(bound, request, present.requests[resource]):
            overrides[container, bound, resource] = Override(
                container,
                bound,
                Amounts.of({resource: request}),
                Amounts.of({resource: recommended.target[resource]}),
                since=int(context.now),
                nodes=_fingerprint(context) if bound == "ceiling" and not is_refused else "",
                is_refused=is_refused,
            )
    context.overrides = (
        *overrides.values(),
        *(override for override in context.overrides if override.is_submitted),
    )


def _is_tighter(bound: str, request: int, held: int) -> bool:
    return request < held if bound == "ceiling" else request > held


def review_overrides(context: PlanContext) -> None:
    """Releases those that have served, and sets those that the last eviction calls for."""
    context.overrides = tuple(
        override for override in context.overrides if not _has_served(context, override)
    )
    verdict = context.verdict
    if verdict.record is None:
        return
    if verdict.outcome is Outcome.HARMED and verdict.replacement:
        shrunk = (c for c in changes(verdict.record.sizes, Sizes.of(verdict.replacement)) if c.is_shrink)
        add_overrides(context, "floor", verdict.record.sizes, shrunk)
    elif verdict.outcome is Outcome.MISSING:
        _hold_at_accepted_size(context, verdict.record.sizes)


def _hold_at_accepted_size(context: PlanContext, accepted: Sizes) -> None:
    """Something that we cannot see, such as an admission policy, may be refusing the new size."""
    for container, requests in accepted.requests().items():
        recommended = context.snapshot.vpa.recommendation_for(container)
        for resource, request in requests.items():
            target = recommended.target.get(resource, request) if recommended else request
            if target != request:
                blamed = [Change(container, resource, "request", request, target)]
                add_overrides(
                    context, "ceiling" if target > request else "floor", accepted, blamed, is_refused=True
                )


def _has_served(context: PlanContext, override: Override) -> bool:
    if override.until:
        return context.now >= override.until
    recommended = context.snapshot.vpa.recommendation_for(override.container)
    if recommended is None:
        return True
    if override.bound == "floor" or override.is_refused:
        return context.now >= override.since + _HOLD_SECONDS
    if any(
        abs(recommended.target.get(r, 0) - was) > was * _TARGET_CHANGE for r, was in override.target.items()
    ):
        return True
    is_worth_a_look = (
        override.nodes != _fingerprint(context) or context.now >= override.since + _CEILING_SECONDS
    )
    return is_worth_a_look and _target_fits(context)


def _target_fits(context: PlanContext) -> bool:
    """For the smallest pod. One that has the target already would always fit into its own room."""
    placed = [pod for pod in context.live if pod.spec.node_name]
    if not placed:
        return False
    pod = min(placed, key=lambda pod: tuple(total_requests(pod).values()))
    surroundings = context.surroundings_of(pod)
    unheld = size_replacement(
        pod, with_overrides(context.snapshot.vpa, ()), surroundings, context.policy.sizing
    ).pod
    return fits_some_node(unheld, surroundings, now=True)


def _fingerprint(context: PlanContext) -> str:
    shapes = sorted(
        (
            name,
            room.node.spec.unschedulable,
            len(room.node.spec.taints),
            *(room.node.status.allocatable.get(r, 0) for r in RESOURCES),
        )
        for name, room in context.snapshot.surroundings.nodes.items()
    )
    return f"{zlib.crc32(repr(shapes).encode()):08x}"
