"""Setting and releasing a VPA's holds."""

import zlib
from collections.abc import Iterable
from typing import Literal

from updater.plan.context import Draft
from updater.plan.observed.replacement import Outcome
from updater.plan.sizes import Change, changes, total_requests
from vpa_core.api.quantity import RESOURCES, Amounts
from vpa_core.sizing.create import size_replacement
from vpa_core.sizing.fit.nodes import fits_some_node
from vpa_core.state.overrides import Hold, with_holds
from vpa_core.state.sizes import Sizes

_HOLD_SECONDS = 86400.0
# Room also frees up with no change of nodes, but may not last, and a wrong guess strands a pod.
_CEILING_SECONDS = 3600.0
_TARGET_CHANGE = 0.1


def add_holds(
    draft: Draft,
    bound: Literal["ceiling", "floor"],
    sizes: Sizes,
    blamed: Iterable[Change],
    *,
    is_refused: bool = False,
) -> None:
    """Holds each blamed container and resource at its request in `sizes`."""
    holds = {
        (hold.container, hold.bound, *hold.requests): hold for hold in draft.holds if not hold.is_submitted
    }
    for container, resource in sorted({(change.container, change.resource) for change in blamed}):
        recommended = draft.snapshot.vpa.recommendation_for(container)
        request = sizes.containers[container].requests.get(resource)
        present = holds.get((container, bound, resource))
        if recommended is None or resource not in recommended.target or not request:
            continue
        if present is None or _is_tighter(bound, request, present.requests[resource]):
            holds[container, bound, resource] = Hold(
                container,
                bound,
                Amounts.of({resource: request}),
                Amounts.of({resource: recommended.target[resource]}),
                since=int(draft.now),
                nodes=_fingerprint(draft) if bound == "ceiling" and not is_refused else "",
                is_refused=is_refused,
            )
    draft.holds = (*holds.values(), *(hold for hold in draft.holds if hold.is_submitted))


def _is_tighter(bound: str, request: int, held: int) -> bool:
    return request < held if bound == "ceiling" else request > held


def review_holds(draft: Draft) -> None:
    """Releases those that have served, and sets those that the last eviction calls for."""
    draft.holds = tuple(hold for hold in draft.holds if not _has_served(draft, hold))
    verdict = draft.verdict
    if verdict.record is None:
        return
    if verdict.outcome is Outcome.HARMED and verdict.replacement:
        shrunk = (c for c in changes(verdict.record.sizes, Sizes.of(verdict.replacement)) if c.is_shrink)
        add_holds(draft, "floor", verdict.record.sizes, shrunk)
    elif verdict.outcome is Outcome.MISSING:
        _hold_at_accepted_size(draft, verdict.record.sizes)


def _hold_at_accepted_size(draft: Draft, accepted: Sizes) -> None:
    """Something that we cannot see, such as an admission policy, may be refusing the new size."""
    for container, requests in accepted.requests().items():
        recommended = draft.snapshot.vpa.recommendation_for(container)
        for resource, request in requests.items():
            target = recommended.target.get(resource, request) if recommended else request
            if target != request:
                blamed = [Change(container, resource, "request", request, target)]
                add_holds(
                    draft, "ceiling" if target > request else "floor", accepted, blamed, is_refused=True
                )


def _has_served(draft: Draft, hold: Hold) -> bool:
    if hold.until:
        return draft.now >= hold.until
    recommended = draft.snapshot.vpa.recommendation_for(hold.container)
    if recommended is None:
        return True
    if hold.bound == "floor" or hold.is_refused:
        return draft.now >= hold.since + _HOLD_SECONDS
    if any(abs(recommended.target.get(r, 0) - was) > was * _TARGET_CHANGE for r, was in hold.target.items()):
        return True
    is_worth_a_look = hold.nodes != _fingerprint(draft) or draft.now >= hold.since + _CEILING_SECONDS
    return is_worth_a_look and _target_fits(draft)


def _target_fits(draft: Draft) -> bool:
    """For the smallest pod. One that has the target already would always fit into its own room."""
    placed = [pod for pod in draft.live if pod.spec.node_name]
    if not placed:
        return False
    pod = min(placed, key=lambda pod: tuple(total_requests(pod).values()))
    surroundings = draft.surroundings_of(pod)
    unheld = size_replacement(pod, with_holds(draft.snapshot.vpa, ()), surroundings, draft.policy.sizing).pod
    return fits_some_node(unheld, surroundings, now=True)


def _fingerprint(draft: Draft) -> str:
    shapes = sorted(
        (
            name,
            room.node.spec.unschedulable,
            len(room.node.spec.taints),
            *(room.node.status.allocatable.get(r, 0) for r in RESOURCES),
        )
        for name, room in draft.snapshot.surroundings.nodes.items()
    )
    return f"{zlib.crc32(repr(shapes).encode()):08x}"
