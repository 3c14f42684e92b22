"""What is remembered of OOM kills: which were counted, and the floor that they put under the memory target.

The fields of these structs are stored in checkpoints, so their names must stay.
"""

from typing import Annotated, Final

import msgspec

from recommender.history.tuning import DAY, Tuning, amount

REMEMBERED_KILLS: Final = 100
# A container that ran this long has left the kubelet's crash-loop back-off.
CRASH_LOOP_RUN: Final = 600.0
LATEST_TIME: Final = 1e11

# A stored value beyond these is damaged: it would overflow a date, or give a negative target.
Seconds = Annotated[float, msgspec.Meta(ge=0, le=LATEST_TIME)]
_Bytes = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Kill(msgspec.Struct, frozen=True):
    """An OOM kill of a container, or its pod's eviction for lack of memory."""

    pod: str
    source: str  # UID of the pod, or of the eviction Event
    time: float
    request: int = 0  # for an eviction, the usage that the Event reports
    limit: int = 0
    ran_for: float = 0.0
    submitted_limit: int = 0  # growth is counted from here, if the limit that was hit is lower


class CountedKill(msgspec.Struct, array_like=True):
    time: Seconds
    limit: _Bytes


class KillLog(msgspec.Struct, rename="camel", omit_defaults=True):
    """The last kill counted for each source. Anything up to `horizon` is taken as counted."""

    last: dict[str, CountedKill] = {}
    horizon: Seconds = 0.0

    def is_new(self, kill: Kill, latest: float = LATEST_TIME) -> bool:
        """A kill that was dated after `latest` does not hide those that follow it."""
        last = self.last.get(kill.source)
        if last and last.time > latest:
            return kill.time != last.time
        return kill.time > (last.time if last else self.horizon)

    def limit_hit(self, kill: Kill, used_since_kill: int) -> int:
        """The limit that really killed the container.

        Some kubelets report the resize of a crash-looping pod as done and leave its cgroup at the old
        limit. So a raised limit is believed only once the container has used it or has stayed up.
        """
        last = self.last.get(kill.source)
        if last is None or not 0 < last.limit < kill.limit:
            return kill.limit
        believed = kill.ran_for >= CRASH_LOOP_RUN or used_since_kill > last.limit
        return kill.limit if believed else last.limit

    def record(self, kill: Kill, limit: int) -> None:
        self.last[kill.source] = CountedKill(kill.time, limit)
        if len(self.last) > REMEMBERED_KILLS:
            oldest = min(self.last, key=lambda source: self.last[source].time)
            self.horizon = max(self.horizon, self.last.pop(oldest).time)


class OomFloor(msgspec.Struct, rename="camel"):
    """The least memory to recommend after a kill at a limit, however few replicas needed it."""

    amount: _Bytes
    limit: _Bytes  # the highest that was hit on the last day with a kill
    wanted: _Bytes  # after that kill, before any cap
    killed_at: Seconds
    ceiling: _Bytes  # on the target, until `ceiling_until`; 0 afterwards
    ceiling_until: Seconds
    held_since: Seconds
    usage_peak: _Bytes = 0  # of any replica, since `held_since`

    def age(self, now: float, tuning: Tuning) -> bool:
        """Step down once a day, but not into memory that a replica still uses. True if a day has ended."""
        # A clock may have been ahead.
        self.killed_at, self.held_since = min(self.killed_at, now), min(self.held_since, now)
        self.ceiling_until = min(self.ceiling_until, now + DAY)
        if now >= self.ceiling_until:
            self.ceiling = 0
        if now < self.held_since + DAY:
            return False
        # A day without samples is no evidence that less would do.
        if self.usage_peak:
            decayed = amount(self.amount * 0.5 ** (DAY / tuning.oom_floor_half_life))
            self.amount = min(self.amount, max(decayed, tuning.with_margin(self.usage_peak)))
        self.held_since = now
        self.usage_peak = 0
        return True


def bump(used: int, tuning: Tuning) -> int:
    return max(used + tuning.oom_min_bump, amount(used * tuning.oom_ratio))


def raise_floor(
    floor: OomFloor | None, *, time: float, limit: int, wanted: int, target: int, tuning: Tuning
) -> OomFloor:
    """The floor after a kill at `limit`. The first kill of a day sets that day's ceiling from `target`."""
    if floor is None:
        floor = OomFloor(0, limit, wanted, killed_at=time, ceiling=0, ceiling_until=time, held_since=time)
    if not floor.ceiling or time >= floor.ceiling_until:
        start = max(limit, target, floor.amount, tuning.memory.pod_minimum)
        floor.ceiling = amount(start * tuning.oom_daily_growth)
        floor.ceiling_until = time + DAY
        floor.wanted = 0
    # An old replica that dies at a small limit says nothing about a floor that is already higher.
    if wanted >= floor.wanted:
        floor.limit, floor.wanted = limit, wanted
    if wanted >= floor.amount:
        floor.amount = max(floor.amount, min(wanted, floor.ceiling))
        floor.held_since = time
    floor.killed_at = max(floor.killed_at, time)
    return floor
