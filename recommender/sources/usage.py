"""What the sources of live samples have in common."""

from typing import Protocol

import msgspec

from vpa_core.api.meta import Key
from vpa_core.api.quantity import parse_amount


class Sample(msgspec.Struct, frozen=True, gc=False):
    """One container's usage over the `window` seconds up to `time`. A resource may be missing."""

    container: str
    time: float
    window: float
    cpu: int | None
    memory: int | None


Usage = dict[Key, list[Sample]]
"""By pod."""


class UsageSource(Protocol):
    async def read(self) -> Usage:
        """Reports its own failures, and returns what it could get."""


def read_amount(resource: str, quantity: object) -> int | None:
    """None for a missing or negative value. Raises ValueError for one that is no quantity."""
    if quantity is None:
        return None
    used = parse_amount(resource, quantity)
    return used if used >= 0 else None
