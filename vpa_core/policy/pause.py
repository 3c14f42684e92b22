"""Pauses. Unlike other settings they add up: one at any level holds, whatever a narrower level says."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Final, NamedTuple

from vpa_core.api.levels import Reach
from vpa_core.api.meta import api_time
from vpa_core.api.vpa import Vpa

LONGEST_REASON: Final = 200

_LATEST_TIME = 10**11


class Switch(NamedTuple):
    """The annotations of one kind of pause."""

    key: str
    reason_key: str

    def on(self, until: float = math.inf, reason: str = "") -> dict[str, str | None]:
        """The end is in the same value, so that a later pause cannot inherit one that has passed."""
        value = "true" if until == math.inf else f"{api_time(until):%Y-%m-%dT%H:%M:%SZ}"
        return {self.key: value, self.reason_key: reason or None}


PAUSED: Final = Switch("podfit/paused", "podfit/pause-reason")
SHRINKS_PAUSED: Final = Switch("podfit/shrinks-paused", "podfit/shrinks-pause-reason")
"""The updater sets this one for the cluster. Growth goes on under it."""


class Pause(NamedTuple):
    level: Reach
    until: float = math.inf
    reason: str = ""

    @property
    def terms(self) -> str:
        end = "" if self.until == math.inf else f" until {api_time(self.until):%Y-%m-%d %H:%M} UTC"
        return end + (f": {self.reason}" if self.reason else "")

    def describe(self, subject: str) -> str:
        return f"{subject} paused{self.terms}"

    def __str__(self) -> str:
        return self.describe(f"the {'VPA' if self.level is Reach.VPA else self.level} is")


def pause_of(vpa: Vpa, now: float, switch: Switch = PAUSED) -> Pause | None:
    if not vpa.inherited and switch.key not in vpa.metadata.annotations:
        return None
    return in_force((read_pause(level.reach, level.annotations, switch) for level in vpa.levels), now)


def read_pause(level: Reach, annotations: Mapping[str, str], switch: Switch = PAUSED) -> Pause | None:
    """A value that makes no sense pauses too: whoever mistyped it meant to brake."""
    text = annotations.get(switch.key)
    if text is None or (text := text.strip()).lower() == "false":
        return None
    reason = annotations.get(switch.reason_key, "")[:LONGEST_REASON]
    if text.lower() == "true":
        return Pause(level, reason=reason)
    try:
        end = datetime.fromisoformat(text)
        if end.tzinfo and end.timestamp() < _LATEST_TIME:
            return Pause(level, end.timestamp(), reason)
    except ValueError:
        pass
    problem = f"{switch.key} is {text[:64]!r}, and not true, false or a time such as 2030-01-31T18:00:00Z"
    return Pause(level, reason=problem)


def in_force(pauses: Iterable[Pause | None], now: float) -> Pause | None:
    """The one that lasts longest, and of those the widest."""
    return max((p for p in pauses if p and now < p.until), key=lambda pause: pause.until, default=None)
