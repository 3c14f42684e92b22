"""The floors and ceilings that a workload gets after harm. They are settled first, as they bind every pod."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec.structs import replace

from updater.plan.actions import Resize
from updater.plan.context import PlanContext
from updater.plan.observed.harm import harm_to, is_a_limit_to_blame
from updater.plan.observed.replacement import Outcome
from updater.plan.rescue import Shortage
from updater.plan.sizes import Change, changes, changes_between
from updater.plan.strategies import unschedulable
from vpa_core.api.footprint import total_requests
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, RESOURCES, Amounts
from vpa_core.sizing.create import size_replacement
from vpa_core.sizing.fit.nodes import fits_some_node
from vpa_core.sizing.groups import place_of
from vpa_core.sizing.originals import as_submitted
from vpa_core.state.overrides import (
    OVERRIDES_ANNOTATION,
    Override,
    format_overrides,
    read_overrides,
    with_overrides,
)
from vpa_core.state.records import EVICTION_ANNOTATION, format_record, last_eviction
from vpa_core.state.sizes import Sizes

_DAY = 86400
# A lower limit that did harm would do the same at the next start. A lower request is seldom the cause.
_AFTER_A_LOWER_LIMIT = 30 * _DAY
# The load that was throttled may come only once a week.
_AFTER_THROTTLING = 8 * _DAY
# Room also frees up with no change of nodes, but may not last, and a wrong guess leaves a pod Pending.
_CEILING_SECONDS = 3600.0
_TARGET_CHANGE = 0.1
# Harm to more groups of pods than this is the workload's.
_MOST_HELD_GROUPS = 10


def plan_overrides(context: PlanContext) -> tuple[Override, ...]:
    """The stored ones that still apply, and new ones. Of two for the same resource, the tighter stays."""
    stored = (o for o in read_overrides(context.snapshot.vpa) if not _has_expired(context, o))
    overrides = {_key(override): override for override in stored}
    for called_for in _called_for(context):
        groups = {o.group for o in overrides.values()} | {called_for.group}
        new = replace(called_for, group="") if len(groups - {""}) > _MOST_HELD_GROUPS else called_for
        old = overrides.get(_key(new))
        if old is None or _is_tighter(new, old):
            overrides[_key(new)] = new
    return tuple(overrides.values())


def records_to_write(
    context: PlanContext, overrides: Iterable[Override], evicts: bool
) -> dict[str, str | None]:
    """The changes to the VPA's annotations. An eviction writes its own record."""
    vpa, verdict, text = context.snapshot.vpa, context.verdict, format_overrides(tuple(overrides))
    if text != vpa.metadata.annotations.get(OVERRIDES_ANNOTATION):
        # New pods now get another size, and so say nothing of the last eviction. A back-off still stands.
        is_backing_off = verdict.strikes and verdict.outcome in (Outcome.UNCHANGED, Outcome.UNKNOWN)
        return {OVERRIDES_ANNOTATION: text} | ({} if is_backing_off else {EVICTION_ANNOTATION: None})
    record = verdict.record
    if record and verdict.outcome is Outcome.CHANGED:
        record = replace(record, is_confirmed=True)
    if record and record != last_eviction(vpa) and not evicts:
        return {EVICTION_ANNOTATION: format_record(record)}
    return {}


def _called_for(context: PlanContext) -> Iterator[Override]:
    verdict, now = context.verdict, context.now
    if verdict.record and verdict.replacement and verdict.outcome is Outcome.HARMED:
        shrunk = (c for c in changes(verdict.record.sizes, Sizes.of(verdict.replacement)) if c.is_shrink)
        floors = _at(verdict.record.sizes, "floor", shrunk, context)
        yield from _for_its_group(floors, verdict.replacement, context)
    if verdict.record and verdict.outcome is Outcome.MISSING:
        yield from _at_accepted_size(verdict.record.sizes, context)
    for pod in context.snapshot.pods:
        if harm_to(pod, now):
            floors = _at_submitted_size(pod, context)
            yield from floors if is_a_limit_to_blame(pod, now) else _for_its_group(floors, pod, context)
    for pod in context.live:
        suspect = context.suspicions.get(pod.metadata.uid)
        if suspect and now >= suspect.blamed_at:
            floors = _at(suspect.shrink.before, "floor", suspect.shrink.changes, context)
            floors = _for_its_group(floors, pod, context)
            until = int(now) + _AFTER_THROTTLING if suspect.is_throttling else 0
            yield from (replace(floor, until=until) for floor in floors)
        if isinstance(step := unschedulable.step_for(context, pod), Resize):
            nodes = _fingerprint(context)
            ceilings = _at(Sizes.of(step.goal), "ceiling", changes_between(pod, step.goal), context)
            yield from (replace(ceiling, nodes=nodes) for ceiling in _for_its_group(ceilings, pod, context))
    for shortage in context.shortages:
        suspect = context.suspicions.get(shortage.pod.metadata.uid)
        # Only the last step is to blame for throttling that it brought.
        if not (suspect and suspect.is_throttling):
            yield from _after_starving_below_submitted(shortage, context)


def _for_its_group(overrides: Iterator[Override], pod: Pod, context: PlanContext) -> Iterator[Override]:
    """Where pods are sized apart, one's request says nothing about another's."""
    place = place_of(pod, context.snapshot.vpa, context.snapshot.sizing_context)
    return (replace(override, group=place.key) for override in overrides) if place else overrides


def _after_starving_below_submitted(shortage: Shortage, context: PlanContext) -> Iterator[Override]:
    pressure, submitted = shortage.pressure, Sizes.of(as_submitted(shortage.pod))
    name = pressure.container.name
    is_lowered = pressure.limit < submitted.containers[name].limits.get(CPU, 0) <= shortage.cap.amount
    if (
        pressure.resource == CPU
        and is_lowered
        and (floor := _override(submitted, "floor", name, CPU, context))
    ):
        yield replace(floor, is_submitted=True, until=int(context.now) + _AFTER_THROTTLING)


def _at(
    sizes: Sizes, bound: Literal["ceiling", "floor"], blamed: Iterable[Change], context: PlanContext
) -> Iterator[Override]:
    """One for each blamed container and resource, at its request in `sizes`."""
    for container, resource in sorted({(change.container, change.resource) for change in blamed}):
        if override := _override(sizes, bound, container, resource, context):
            yield override


def _override(
    sizes: Sizes, bound: Literal["ceiling", "floor"], container: str, resource: str, context: PlanContext
) -> Override | None:
    recommended = context.snapshot.vpa.recommendation_for(container)
    request = sizes.containers[container].requests.get(resource)
    if recommended is None or resource not in recommended.target or not request:
        return None
    target = Amounts.of({resource: recommended.target[resource]})
    return Override(container, bound, Amounts.of({resource: request}), target, since=int(context.now))


def _at_accepted_size(accepted: Sizes, context: PlanContext) -> Iterator[Override]:
    """Something that podfit cannot see, such as an admission policy, may be refusing the new size."""
    for floor in _floors_at(accepted, context):
        if floor.target != floor.requests:
            is_growth = sum(floor.target.values()) > sum(floor.requests.values())
            yield replace(floor, bound="ceiling" if is_growth else "floor", is_refused=True)


def _at_submitted_size(pod: Pod, context: PlanContext) -> Iterator[Override]:
    """For all containers, since one that is starved can bring another down."""
    until = int(context.now) + (_AFTER_A_LOWER_LIMIT if is_a_limit_to_blame(pod, context.now) else _DAY)
    for floor in _floors_at(Sizes.of(as_submitted(pod)), context):
        yield replace(floor, is_submitted=True, until=until)


def _floors_at(sizes: Sizes, context: PlanContext) -> Iterator[Override]:
    every = (_override(sizes, "floor", name, r, context) for name in sizes.containers for r in RESOURCES)
    return filter(None, every)


def _key(override: Override) -> tuple[object, ...]:
    return override.container, override.bound, override.is_submitted, override.group, *override.requests


def _is_tighter(new: Override, old: Override) -> bool:
    difference = sum(new.requests.values()) - sum(old.requests.values())
    return not new.is_submitted and (difference < 0 if new.bound == "ceiling" else difference > 0)


def _has_expired(context: PlanContext, override: Override) -> bool:
    if override.until:
        return context.now >= override.until
    recommended = context.snapshot.vpa.recommendation_for(override.container)
    if recommended is None:
        return True
    if override.bound == "floor" or override.is_refused:
        return context.now >= override.since + _DAY
    if any(
        abs(recommended.target.get(r, 0) - was) > was * _TARGET_CHANGE for r, was in override.target.items()
    ):
        return True
    is_due = override.nodes != _fingerprint(context) or context.now >= override.since + _CEILING_SECONDS
    return is_due and _target_fits(context)


def _target_fits(context: PlanContext) -> bool:
    """For the smallest pod. One that has the target already would always fit into its own room."""
    placed = [pod for pod in context.live if pod.spec.node_name]
    if not placed:
        return False
    pod = min(placed, key=lambda pod: tuple(total_requests(pod).values()))
    vpa, nodes = with_overrides(context.snapshot.vpa, ()), context.sizing_context(pod)
    return fits_some_node(size_replacement(pod, vpa, nodes, context.policy.sizing).pod, nodes, now=True)


def _fingerprint(context: PlanContext) -> str:
    """Changes when a node comes, goes, or is cordoned, tainted or resized."""
    shapes = sorted(
        (
            name,
            info.node.spec.unschedulable,
            len(info.node.spec.taints),
            *(info.node.status.allocatable.get(r, 0) for r in RESOURCES),
        )
        for name, info in context.snapshot.sizing_context.nodes.items()
    )
    return f"{zlib.crc32(repr(shapes).encode()):08x}"
