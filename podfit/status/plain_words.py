"""Figures and states as the report gives them, for a reader who does not use kubectl."""

from datetime import datetime
from typing import Final

from podfit.kubectl.output import counted
from podfit.status.figures import Row
from podfit.status.pauses import Paused
from vpa_core.api.quantity import CPU

STATES: Final = {
    "failing": "Keeps restarting",
    "infeasible": "Too large for its node",
    "held": "Blocked",
    "overridden": "Sized by another VPA",
    "deferred": "Waiting for room",
    "evicting": "Being replaced",
    "resizing": "Being resized",
    "boosted": "Boosted for startup",
    "paused": "Paused",
    "waiting": "Waiting",
    "trimmed": "As near as allowed",
    "learning": "Learning",
    "advisory": "Advice only",
    "settled": "Right-sized",
    "idle": "No pods",
    "off": "Turned off",
}
_UNITS_OF_TIME: Final = (("day", 86400), ("hour", 3600), ("minute", 60))


def size(resource: str, amount: int | None) -> str:
    """CPU is in cores, which the heading says."""
    if amount is None:
        return "none"
    if resource == CPU:
        return _trimmed(amount / 1000, 3 if amount < 100 else 2)
    return f"{_trimmed(amount / 2**30, 1)} GiB" if amount >= 2**30 else f"{amount / 2**20:.0f} MiB"


def span(start: datetime, end: datetime) -> str:
    seconds = (end - start).total_seconds()
    for unit, length in _UNITS_OF_TIME:
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return "1 minute" if seconds >= 60 else "under a minute"


def state(row: Row) -> str:
    share = f" ({row.pods_in_state} of {row.pods} pods)" if row.pods_in_state < row.pods else ""
    return STATES[row.state] + share


def history(row: Row, now: datetime) -> str:
    since, until = row.cpu.history_since or row.memory.history_since, row.learning_until
    # Another recommender does not say how much history it has.
    without_date = "unknown" if row.cpu.recommended or row.memory.recommended else "none"
    length = span(since, now) if since else without_date
    if until:
        return f"{length} (learning, {f'{span(now, until)} left' if until > now else 'awaiting samples'})"
    return length


def last_resize(row: Row, now: datetime) -> str:
    return f"{span(row.last_resize.time, now)} ago" if row.last_resize else "none"


def restarts(row: Row, now: datetime) -> str:
    count, kill, last = row.restarts.count, row.restarts.last_oom_kill, row.restarts.last_time
    if kill:
        return f"{count}, out of memory {span(kill, now)} ago"
    return f"{count}, the last {span(last, now)} ago" if count and last else str(count)


def pause(paused: Paused) -> str:
    what = "has its shrinks paused" if paused.only_shrinks else "is paused"
    end = f"until {paused.until:%Y-%m-%d %H:%M} UTC" if paused.until else "with no end set"
    held = f" ({counted(paused.vpas, 'workload')})" if paused.vpas > 1 else ""
    return f"{paused.subject}{held} {what} {end}{f': {paused.reason}' if paused.reason else '.'}"


def _trimmed(number: float, decimals: int) -> str:
    return f"{number:,.{decimals}f}".rstrip("0").rstrip(".")
