"""Rescues: raising one pod's limits in place, before it is killed or while it is starved."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from updater.plan.observed.failures import still_applies, taken_back
from updater.plan.observed.pressure import FULL, Pressure, pressures_on
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.snapshot import Snapshot
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY, describe_amount
from vpa_core.policy.fields import LIMIT_CEILING, LIMIT_RULE
from vpa_core.policy.pause import Pause, pause_of
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.fit.qos import GUARANTEED, qos_class
from vpa_core.sizing.grow import grow
from vpa_core.sizing.hpa import ALL_CONTAINERS, scaled_on, yielded
from vpa_core.sizing.layout import STEP, Size
from vpa_core.sizing.originals import as_running, managed_containers, submitted_resources
from vpa_core.sizing.result import Sizing
from vpa_core.state.records import failed_resize
from vpa_core.state.rescues import Rescue, rescue_of
from vpa_core.state.sizes import Sizes

# A pinned container hides how much it wants, so its steps are long. A throttled one only has bursts.
_PINNED_STEP, _THROTTLED_STEP, _MEMORY_STEP = 2.5, 1.5, 1.25
# A new memory limit lasts for this many of the waits between two chances to act.
_HORIZONS_AHEAD = 3
# As after an OOM kill, growth is counted from at least the recommender's pod minimum.
_LEAST_BASE = 250 * 2**20
_LEAST_STEP = 1.02
# A last small step would buy little, and delay the report of a leak.
_NEAR_THE_CAP = 1.15
# A program that is warming up grows too, but seldom past half of its cap.
_LEAK_FROM, _LEAK_SECONDS = 0.5, 6 * 3600


class Cap(NamedTuple):
    """The highest limit that a rescue may give."""

    amount: int
    why: str
    is_ceiling: bool = False
    """It is podfit's own, and so has to be recorded for ordinary sizing to obey."""
    is_growth_limit: bool = True
    """False if the limit may not move at all."""


class Shortage(NamedTuple):
    """A pressure, and what a rescue does about it."""

    pod: Pod
    pressure: Pressure
    cap: Cap
    size: Size
    """After the rescue."""
    obstacle: str = ""
    """Why the limit is not raised."""

    @property
    def is_raised(self) -> bool:
        return (self.size.limit or 0) > self.pressure.limit

    @property
    def is_leak(self) -> bool:
        """It has outgrown all that it may have, and will fill that soon."""
        is_capped = self.cap.is_growth_limit and self.pressure.limit * _LEAST_STEP > self.cap.amount
        return (
            is_capped
            and self.pressure.seconds_left < _LEAK_SECONDS
            and self.pressure.level >= self.pressure.limit * _LEAK_FROM
        )


@dataclass(frozen=True, slots=True)
class Attempt:
    shortages: tuple[Shortage, ...]
    sizing: Sizing | None
    """None if there is no resize to send."""


def attempt_rescue(
    pod: Pod, snapshot: Snapshot, rescues: Collection[Rescue], policy: Policy, now: float
) -> Attempt | None:
    """None if the pod is under no pressure."""
    context = snapshot.sizing_context
    # A resize that the kubelet has not admitted is replaced, as it may never happen.
    is_pending = pod.resize_condition("PodResizePending") is not None
    running = as_running(pod) if is_pending else pod
    pressures = list(_controlled(running, snapshot, policy, now))
    if not pressures:
        return None
    caps = [_cap(running, pressure, snapshot, rescues, policy) for pressure in pressures]
    if pause := pause_of(snapshot.vpa, now):
        caps = [_while_paused(cap, pod, each, pause) for each, cap in zip(pressures, caps, strict=True)]
    wanted = {
        (pressure.container.name, pressure.resource): size
        for pressure, cap in zip(pressures, caps, strict=True)
        if (size := _wanted(running, pressure, cap, snapshot))
    }
    start = taken_back(pod, running, context) if is_pending else pod
    # The pod had its submitted size before, whatever an even share of the quota comes to.
    shares = all(pressure.limit >= _submitted_limit(pod, pressure) for pressure in pressures)
    sizing = grow(start, wanted, snapshot.vpa, context, share_quota=shares) if wanted else Sizing(start)
    obstacle = "; ".join(adjustment.message for adjustment in sizing.adjustments) or "there is no room"
    failure, node = failed_resize(pod), context.nodes.get(pod.spec.node_name)
    if failure and sizing.pod is not start and still_applies(failure, running, sizing.pod, node, now):
        sizing, obstacle = Sizing(start), failure.message
    goal = Sizes.of(sizing.pod)
    shortages = []
    for pressure, cap in zip(pressures, caps, strict=True):
        name, resource = pressure.container.name, pressure.resource
        size = Size(goal.containers[name].requests.get(resource), goal.containers[name].limits.get(resource))
        why = cap.why if pressure.limit * _LEAST_STEP > cap.amount else obstacle
        is_stuck = pressure.is_imminent and size.limit == pressure.limit
        shortages.append(Shortage(pod, pressure, cap, size, why if is_stuck else ""))
    is_new = goal != Sizes.of(pod) and _is_a_step(start, sizing.pod, wanted)
    return Attempt(tuple(shortages), sizing if is_new else None)


def _controlled(pod: Pod, snapshot: Snapshot, policy: Policy, now: float) -> Iterator[Pressure]:
    vpa = snapshot.vpa
    for pressure in pressures_on(pod, snapshot.signals(pod), now):
        container = pressure.container
        if (
            container in managed_containers(pod, vpa, policy.sizing)
            and pressure.resource in vpa.policy_for(container.name).controlled
            and not _is_among(pressure, yielded(vpa, snapshot.sizing_context.hpas))
        ):
            yield pressure


def _cap(
    pod: Pod, pressure: Pressure, snapshot: Snapshot, rescues: Collection[Rescue], policy: Policy
) -> Cap:
    container, resource, limit = pressure.container, pressure.resource, pressure.limit
    own, submitted = snapshot.vpa.policy_for(container.name), _submitted_limit(pod, pressure)
    settings = resolve(snapshot.vpa)
    if not settings.moves_limit(own, resource):
        rule = f"{LIMIT_RULE[resource].annotation} is keep"
        return Cap(
            limit,
            "controlledValues is RequestsOnly" if own.controlled_values else rule,
            is_growth_limit=False,
        )
    if container.restarts_on(resource):
        return Cap(limit, "its resizePolicy would restart it", is_growth_limit=False)
    is_tied = qos_class(pod) == GUARANTEED
    if resource == CPU and is_tied and _is_among(pressure, scaled_on(snapshot.sizing_context.hpas)):
        return Cap(submitted, "a larger request would keep its HPA from adding replicas")
    caps = []
    if most := own.allowed(resource).most:
        # maxAllowed is about requests, so it does not keep a limit from going back to the submitted one.
        is_tied = is_tied or container.resources.requests.get(resource) == limit
        caps.append(Cap(most if is_tied else max(most, submitted), "it has reached maxAllowed"))
    if ceiling := settings.limit_ceiling(resource, submitted):
        caps.append(Cap(int(ceiling), f"it has reached {LIMIT_CEILING[resource].annotation}"))
    if resource == MEMORY:
        rescue = rescue_of(rescues, container.name, MEMORY)
        todays = rescue.ceiling if rescue else 0
        amount = todays or _whole(MEMORY, max(limit, submitted, _LEAST_BASE) * policy.daily_growth)
        caps.append(Cap(max(amount, submitted), "it has reached the daily growth cap", is_ceiling=True))
    elif not snapshot.vpa.as_written.policy_for(container.name).allowed(CPU).most:
        # A bound that many workloads share says nothing about how far this one may run away.
        why = f"it has {policy.cpu_growth:g} times its submitted limit, and maxAllowed is not set in its VPA"
        caps.append(Cap(_whole(CPU, (submitted or limit) * policy.cpu_growth), why, is_ceiling=True))
    return min(caps)


def _while_paused(cap: Cap, pod: Pod, pressure: Pressure, pause: Pause) -> Cap:
    """A limit that podfit lowered is harm to undo. More than the submitted one would be a new size."""
    submitted = _submitted_limit(pod, pressure)
    if cap.is_growth_limit and pressure.limit * _LEAST_STEP <= submitted:
        return Cap(min(cap.amount, submitted), str(pause))
    return Cap(pressure.limit, str(pause), is_growth_limit=False)


def _wanted(pod: Pod, pressure: Pressure, cap: Cap, snapshot: Snapshot) -> Size | None:
    if not (pressure.is_imminent and cap.is_growth_limit):
        return None
    container, resource, had = pressure.container, pressure.resource, pressure.limit
    submitted, request = _submitted_limit(pod, pressure), container.resources.requests.get(resource, 0)
    if resource == MEMORY:
        ahead = pressure.level + pressure.slope * pressure.horizon * _HORIZONS_AHEAD
        limit = max(had * _MEMORY_STEP, ahead / FULL, submitted)
        if limit * _NEAR_THE_CAP > cap.amount:
            limit = cap.amount
    else:
        limit = (
            submitted if had < submitted else had * (_PINNED_STEP if pressure.is_pinned else _THROTTLED_STEP)
        )
    limit = max(min(_whole(resource, limit), cap.amount), had)
    if not _is_among(pressure, scaled_on(snapshot.sizing_context.hpas)):
        # The node reserves all the memory that is added to what was submitted, so no neighbour pays for it.
        added = limit - (had if request == had else max(had, submitted))
        needed = request + max(added, 0) if resource == MEMORY else min(pressure.level, had)
        request = max(snapshot.vpa.policy_for(container.name).allowed(resource).clamp(needed), request)
    return Size(min(request, limit), limit)


def _is_a_step(start: Pod, goal: Pod, wanted: Collection[tuple[str, str]]) -> bool:
    """Room that frees up little by little would otherwise cost a resize each time."""
    before, after = Sizes.of(start).containers, Sizes.of(goal).containers
    return any(
        after[name].limits[resource] >= before[name].limits[resource] * _LEAST_STEP
        or after[name].requests.get(resource, 0) > before[name].requests.get(resource, 0) * _MEMORY_STEP
        for name, resource in wanted
    )


def describe_shortage(shortage: Shortage) -> str:
    pressure = shortage.pressure
    limit = describe_amount(pressure.resource, pressure.limit)
    under = f" under a limit of {limit}" if pressure.reason is Reason.MEMORY_GROWING else f" ({limit})"
    return f"{pressure.container.name} {pressure.evidence}{under}"


def _submitted_limit(pod: Pod, pressure: Pressure) -> int:
    limit: int = submitted_resources(pod, pressure.container).limits.get(pressure.resource, 0)
    return limit


def _is_among(pressure: Pressure, pairs: Collection[tuple[str, str]]) -> bool:
    return any((name, pressure.resource) in pairs for name in (pressure.container.name, ALL_CONTAINERS))


def _whole(resource: str, amount: float) -> int:
    return math.ceil(amount / STEP[resource]) * STEP[resource]
