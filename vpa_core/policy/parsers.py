"""Readers for the settings about sizes. Each raises ValueError with a message for the user."""

import math
import re

from vpa_core.api.duration import parse_duration
from vpa_core.api.quantity import CPU, MAX_AMOUNT, MEMORY, RESOURCES, Quantity, parse_amount
from vpa_core.api.vpa import CpuBoost

NONE = "none"
_BOOST = re.compile(r"(?:([0-9]{1,4})x|\+(\S+))(?: +for +(\S+))?")
_LONGEST_BOOST = 86400


def cpu_bound(text: str) -> int:
    """0 for none."""
    return _bound(CPU, text)


def memory_bound(text: str) -> int:
    amount = _bound(MEMORY, text)
    if 0 < amount < 2**20:
        raise ValueError(f"{text[:64]!r} is less than 1Mi; is a unit such as Mi missing?")
    return amount


def _bound(resource: str, text: str) -> int:
    if text.lower() == NONE:
        return 0
    amount = parse_amount(resource, text)
    if not 0 < amount < MAX_AMOUNT:
        raise ValueError(f"{text[:64]!r} is out of range; for no bound, write {NONE}")
    return amount


def resources(text: str) -> tuple[str, ...]:
    names = {name.strip().lower() for name in text.split(",")}
    if not names <= {*RESOURCES}:
        raise ValueError(f"must be cpu, memory or cpu,memory, not {text[:64]!r}")
    return tuple(resource for resource in RESOURCES if resource in names)


def percentile(text: str) -> float:
    """As a fraction, which is how the flags take it."""
    match = re.fullmatch(r"([pP]?)([0-9]+(?:\.[0-9]+)?)", text)
    fraction = round(float(match[2]) / (100 if match[1] else 1), 9) if match else 0
    if not 0 < fraction <= 1:
        raise ValueError(f"{text[:64]!r} is not a percentile such as p99 or 0.99")
    return fraction


def boost(text: str) -> CpuBoost | None:
    if text.lower() == NONE:
        return None
    match = _BOOST.fullmatch(text)
    if match is None:
        raise ValueError(f"{text[:64]!r} is not a boost such as 3x, +500m or '3x for 30s'")
    seconds = parse_duration(match[3]) if match[3] else 0
    if not 0 <= seconds <= _LONGEST_BOOST:
        raise ValueError(f"a boost cannot last for {match[3][:64]}; the most is 24h")
    if not (int(match[1]) if match[1] else cpu_bound(match[2])):
        raise ValueError(f"{text[:64]!r} is no boost; for none, write {NONE}")
    if match[1]:
        return CpuBoost("Factor", factor=int(match[1]), duration_seconds=math.ceil(seconds))
    return CpuBoost("Quantity", quantity=Quantity(match[2]), duration_seconds=math.ceil(seconds))
