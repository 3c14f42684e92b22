"""Printing as kubectl does: results on standard output, remarks on standard error, colour on a terminal."""

import contextlib
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TextIO

import msgspec
import yaml
from rich.console import Console
from rich.text import Text

from vpa_core.api.duration import format_duration
from vpa_core.api.quantity import describe_amount
from vpa_core.failure import Fatal
from vpa_core.terminal import harmless

_GUTTER = "  "


class Data(msgspec.Struct, frozen=True, rename="camel", kw_only=True):
    """Printed by `-o json|yaml`, so scripts rely on the names of its fields."""


def text(words: str, style: str = "") -> Text:
    """Messages come from the cluster. They are never markup, and cannot steer the terminal."""
    return Text(harmless(words), style)


def columns(rows: Sequence[Sequence[Text]]) -> list[Text]:
    """Left-aligned, and never cut or wrapped, so that grep and awk work."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        line = Text()
        for cell, width in zip(row, widths, strict=True):
            line.append(cell).append(" " * (width - len(cell)) + _GUTTER)
        line.rstrip()
        lines.append(line)
    return lines


def show(lines: Iterable[Text]) -> None:
    Console(soft_wrap=True).print(Text("\n").join(lines))


def remark(*remarks: str) -> None:
    for words in remarks:
        print(text(words).plain, file=sys.stderr)


def show_data(data: object, output_format: str) -> None:
    plain = msgspec.to_builtins(data)
    if output_format == "json":
        print(json.dumps(plain, indent=2), flush=True)
    else:
        print(yaml.safe_dump(plain, sort_keys=False), end="", flush=True)


@contextlib.contextmanager
def created(path: Path) -> Iterator[TextIO]:
    try:
        # A report may quote a file's name, which need not be UTF-8.
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            yield file
    except OSError as error:
        raise Fatal(f"cannot write {path}: {error.strerror}") from error


def time_between(start: datetime, end: datetime) -> str:
    return rough_duration(max((end - start).total_seconds(), 0))


def rough_duration(seconds: float) -> str:
    """At most two units: `4m10s`, `3h5m`, `8d2h`."""
    if seconds >= 2 * 86400:
        days, hours = divmod(round(seconds / 3600), 24)
        return f"{days}d{hours}h" if hours else f"{days}d"
    return format_duration(round(seconds / 60) * 60 if seconds >= 3600 else round(seconds))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amount(resource: str, value: int | None) -> str:
    return "-" if value is None else describe_amount(resource, value)


def request_and_limit(resource: str, request: int | None, limit: int | None) -> str:
    """`100m/500m`, or `100m` with no limit."""
    return amount(resource, request) + ("" if limit is None else f"/{amount(resource, limit)}")
