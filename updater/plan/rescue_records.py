"""What the VPA records of rescues: when one begins, how long it is kept, and when it ends."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from updater.plan.observed.pressure import is_fresh, memory_in_use
from updater.plan.policy import Policy
from updater.plan.rescue import Cap, Shortage
from updater.plan.snapshot import Snapshot
from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.state.rescues import Rescue, read_rescues

_DAY = 86400
# Less than the history of samples, so that no use goes unseen between two plans.
REVIEW_SECONDS = 300
_UNSEEN_SECONDS = 60
_NEED_MARGIN = 1.1


def standing_rescues(snapshot: Snapshot, now: float) -> list[Rescue]:
    """The stored ones, without what has expired. An ended one is remembered for a day."""
    return [
        replace(rescue, ceiling=0, ceiling_until=0) if 0 < rescue.ceiling_until <= now else rescue
        for rescue in read_rescues(snapshot.vpa)
        if not rescue.ended_at or now < rescue.ended_at + _DAY
    ]


def plan_rescues(
    standing: Iterable[Rescue], shortages: Sequence[Shortage], snapshot: Snapshot, policy: Policy, now: float
) -> tuple[Rescue, ...]:
    rescues = {(rescue.container, rescue.resource): rescue for rescue in standing}
    pressed = set()
    for shortage in shortages:
        key = shortage.pressure.container.name, shortage.pressure.resource
        if shortage.pressure.is_imminent and (rescue := _after(shortage, rescues.get(key), int(now))):
            rescues[key] = rescue
            pressed.add(key)
    return tuple(
        rescue if rescue.ended_at else _kept_or_ended(rescue, key in pressed, snapshot, policy, int(now))
        for key, rescue in rescues.items()
    )


def review_time(rescue: Rescue, now: float) -> float:
    if rescue.ended_at:
        return min(rescue.ended_at + _DAY, rescue.ceiling_until or math.inf)
    return min(now + REVIEW_SECONDS, rescue.until) if now < rescue.until else now + _UNSEEN_SECONDS


def _after(shortage: Shortage, old: Rescue | None, now: int) -> Rescue | None:
    """None if there is nothing to record: memory that was not raised."""
    is_throttled = shortage.pressure.resource == CPU and not shortage.is_raised
    if old and not old.ended_at:
        rescue = _continued(old, shortage, now)
    elif shortage.is_raised or is_throttled:
        rescue = _begun(shortage, old, now)
    else:
        return None
    if is_throttled and rescue.throttled_until < now + REVIEW_SECONDS:
        rescue = replace(rescue, throttled_until=now + 2 * REVIEW_SECONDS)
    return _with_ceiling(rescue, shortage.cap, now)


def _begun(shortage: Shortage, ended: Rescue | None, now: int) -> Rescue:
    pressure = shortage.pressure
    return Rescue(
        container=pressure.container.name,
        resource=pressure.resource,
        reason=pressure.reason,
        at=now,
        before=pressure.limit,
        request=int(shortage.size.request or 0),
        limit=int(shortage.size.limit or 0),
        until=0,
        is_repeat=ended is not None,
        ceiling=ended.ceiling if ended else 0,
        ceiling_until=ended.ceiling_until if ended else 0,
    )


def _continued(rescue: Rescue, shortage: Shortage, now: int) -> Rescue:
    request, limit = int(shortage.size.request or 0), int(shortage.size.limit or 0)
    if limit > rescue.limit:
        rescue = replace(rescue, limit=limit, at=now, reason=shortage.pressure.reason)
    return replace(rescue, request=max(rescue.request, request))


def _with_ceiling(rescue: Rescue, cap: Cap, now: int) -> Rescue:
    """That of CPU lasts as long as the rescue, and that of memory for a day."""
    if rescue.resource == CPU:
        return replace(rescue, ceiling=cap.amount if cap.is_ceiling else 0)
    if cap.is_ceiling and not rescue.ceiling:
        return replace(rescue, ceiling=cap.amount, ceiling_until=now + _DAY)
    return rescue


def _kept_or_ended(rescue: Rescue, is_pressed: bool, snapshot: Snapshot, policy: Policy, now: int) -> Rescue:
    """A need that came back is given a day, so that a load with pauses does not make its pods flap."""
    period = int(max(policy.rescue_period, _DAY if rescue.is_repeat else 0))
    needs = [_still_needs(pod, rescue, snapshot, policy, now) for pod in snapshot.pods if pod.is_live]
    if is_pressed or True in needs:
        # Moving the end at every sample would be a write for each.
        return replace(rescue, until=now + period) if rescue.until < now + period * 3 // 4 else rescue
    if now < rescue.until or None in needs:
        return rescue
    ceiling = 0 if rescue.resource == CPU else rescue.ceiling
    return replace(rescue, ended_at=now, ceiling=ceiling, throttled_until=0)


def _still_needs(pod: Pod, rescue: Rescue, snapshot: Snapshot, policy: Policy, now: float) -> bool | None:
    """Whether its use is more than ordinary sizing would cover. None if too little has been seen of it."""
    status = pod.status_of(rescue.container)
    limit = status.resources.limits.get(rescue.resource, 0) if status and status.resources else 0
    if limit <= rescue.before or not snapshot.vpa.mode.resizes:
        return False
    # Where pods come and go, one is always too new to have a history, and must not keep the rescue for ever.
    age, signals = now - unix_time(pod.status.start_time), snapshot.signals(pod).get(rescue.container)
    if signals is None or not is_fresh(signals, now):
        return False if age < _UNSEEN_SECONDS else None
    period = min(policy.rescue_period, REVIEW_SECONDS)
    recent = [sample for sample in signals.samples if sample.at >= now - period - signals.lag]
    uses = (memory_in_use(s) if rescue.resource == MEMORY else s.cpu or 0 for s in recent)
    recommended = snapshot.vpa.recommendation_for(rescue.container)
    covered = max(rescue.before, recommended.target.get(rescue.resource, 0) if recommended else 0)
    if max(uses, default=0) * _NEED_MARGIN > covered:
        return True
    seen_for = now - signals.samples[0].at + signals.samples[0].window
    return False if seen_for >= min(period, age - _UNSEEN_SECONDS) else None
