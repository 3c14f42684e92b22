"""Weekly time windows, such as `Mon-Fri 22:00-06:00 Europe/Berlin; Sat,Sun 00:00-24:00`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_MAX_LENGTH = 1000
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = r"([0-9]{1,2}):([0-5][0-9])"
_WINDOW = re.compile(rf"([A-Za-z,\- ]*){_CLOCK} *- *{_CLOCK}(?: +(\S+))?")


@dataclass(frozen=True, slots=True)
class Window:
    days: frozenset[int]
    """The days on which it opens. It may close on the next."""
    opens: timedelta
    closes: timedelta
    zone: tzinfo

    def spans_around(self, now: float) -> Iterator[tuple[float, float]]:
        today = datetime.fromtimestamp(now, self.zone).date()
        for offset in range(-1, 8):
            midnight = datetime.combine(today + timedelta(days=offset), time(), self.zone)
            if midnight.weekday() in self.days:
                yield (midnight + self.opens).timestamp(), (midnight + self.closes).timestamp()


def next_opening(windows: Sequence[Window], now: float) -> float:
    """`now` itself if a window is open, or if there are none."""
    starts = (start for window in windows for start, end in window.spans_around(now) if end > now)
    return max(now, min(starts, default=now))


@lru_cache(maxsize=256)
def parse_windows(text: str) -> tuple[Window, ...]:
    """Windows are separated by `;`. Days default to all, the time zone to UTC. Raises ValueError."""
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"windows may be at most {_MAX_LENGTH} characters long")
    return tuple(_parse_window(part.strip()) for part in text.split(";") if part.strip())


def _parse_window(text: str) -> Window:
    match = _WINDOW.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not a window such as 'Mon-Fri 22:00-06:00 Europe/Berlin'")
    opens = timedelta(hours=int(match[2]), minutes=int(match[3]))
    closes = timedelta(hours=int(match[4]), minutes=int(match[5]))
    day = timedelta(days=1)
    if opens >= day or closes > day or opens == closes:
        raise ValueError(f"{text!r} needs two different times between 00:00 and 24:00")
    try:
        zone = ZoneInfo(match[6]) if match[6] else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{match[6]!r} is not a time zone such as Europe/Berlin") from None
    return Window(_parse_days(match[1].strip()), opens, closes if closes > opens else closes + day, zone)


def _parse_days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for span in (text or "Mon-Sun").split(","):
        first_name, _, last_name = span.partition("-")
        first, last = _day_number(first_name), _day_number(last_name or first_name)
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return frozenset(days)


def _day_number(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if name.strip().lower() in (day, day[:3]):
            return number
    raise ValueError(f"{name.strip()!r} is not a day such as Mon")
