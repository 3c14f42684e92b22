"""Numbers and times as programs and spreadsheets write them.

Some spellings, such as 1.234 or 1/2/2026, can be read in two ways. The arguments choose one, and the
caller keeps the one that fits the whole file. A cell that cannot be read raises ValueError.
"""

import contextlib
import re
from datetime import UTC, datetime
from typing import Final

from recommender.replay import LARGEST_SAMPLE

DATE_ORDERS: Final = ("month first", "day first", "year first")

_LATEST_TIME: Final = 10**11
_DATE_THEN_TIME: Final = re.compile(r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})(?:,?[ T]+(.+))?")
_ROUNDED: Final = re.compile(r"[0-9][.,]?([0-9]*)[eE]\+?([0-9]{1,3})")
_CLOCKS: Final = ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S.%f")


def _number_pattern(decimal_mark: str, group_mark: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group_mark}\s'\u2019][0-9]{{3}})+"
    return re.compile(rf"([-+]?)({whole})(?:[{decimal_mark}]([0-9]*))?([eE][-+]?[0-9]+)?")


_NUMBERS: Final = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def _number(text: str, decimal_mark: str) -> float | None:
    match = _NUMBERS[decimal_mark].fullmatch(text)
    if match is None:
        return None
    sign, whole, fraction, exponent = match.groups("")
    return float(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction}{exponent}")


def read_amount(text: str, decimal_mark: str) -> int:
    value = _number(text, decimal_mark)
    if value is None:
        raise ValueError("is not a number such as 1250 or 1250.5" if text else "is empty")
    if not 0 <= value <= LARGEST_SAMPLE:
        raise ValueError("is negative" if value < 0 else "is too large")
    return round(value)


def read_time(text: str, decimal_mark: str, order: str) -> int:
    seconds = _number(text, decimal_mark)
    if seconds and (match := _ROUNDED.fullmatch(text)) and len(match[1]) < int(match[2]):
        raise ValueError("has been rounded by a spreadsheet; save that column with all its digits")
    if seconds is None:
        moment = _moment(text, order)
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not 0 <= seconds < _LATEST_TIME:
        raise ValueError("is before 1970" if seconds < 0 else "is too large for seconds; is it milliseconds?")
    return int(seconds)


def _moment(text: str, order: str) -> datetime:
    text = " ".join(text.upper().removesuffix(" UTC").split())
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    if match := _DATE_THEN_TIME.fullmatch(text):
        first, mark, middle, last, clock = match.groups("0:00")
        year = "%Y" if len(last) == 4 else "%y"
        date_format = f"%m %d {year}" if order == "month first" and mark != "." else f"%d %m {year}"
        if len(first) == 4 or (order == "year first" and mark == "-" and len(last) < 4):
            date_format = "%Y %m %d" if len(first) == 4 else "%y %m %d"
        spaced = f"{first} {middle} {last} {clock} Z"
        for clock_format in _CLOCKS:
            with contextlib.suppress(ValueError):
                return datetime.strptime(spaced, f"{date_format} {clock_format} %z")
    raise ValueError("is neither seconds nor a time such as 2026-01-31T12:00:00Z" if text else "is empty")
