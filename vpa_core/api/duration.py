"""Durations in Go's syntax (`1h30m`, `500ms`) and in Prometheus' (`8d`), as seconds."""

import re

_COMMON_UNITS = {"ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_GO_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, **_COMMON_UNITS}
_PROMETHEUS_UNITS = {**_COMMON_UNITS, "d": 86400.0, "w": 604800.0, "y": 31536000.0}
_TERM = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([a-zµ]+)")


def parse_duration(text: str) -> float:
    return _parse(text, _GO_UNITS, "30s, 5m or 1h30m")


def parse_prometheus_duration(text: str) -> float:
    return _parse(text, _PROMETHEUS_UNITS, "1h or 8d")


def _parse(text: str, units: dict[str, float], examples: str) -> float:
    unsigned = text.removeprefix("-") if text.startswith("-") else text.removeprefix("+")
    terms = _TERM.findall(unsigned)
    is_whole = terms and "".join(map("".join, terms)) == unsigned and all(unit in units for _, unit in terms)
    if unsigned != "0" and not is_whole:
        raise ValueError(f"{text!r} is not a duration such as {examples}")
    return sum(float(number) * units[unit] for number, unit in terms) * (-1 if text.startswith("-") else 1)


def format_duration(seconds: float) -> str:
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    minutes, rest = divmod(round(seconds), 60)
    parts = ((minutes // 60, "h"), (minutes % 60, "m"), (rest, "s"))
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"
