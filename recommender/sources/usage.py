"""What the sources of live samples have in common."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from vpa_core.api.quantity import CPU, MEMORY, parse_amount

_USUAL_FORM = {CPU: ("n", 1, 10**6), MEMORY: ("Ki", 1024, 1)}


class Sample(msgspec.Struct, frozen=True, gc=False):
    """One container's usage over the `window` seconds up to `time`. A resource may be missing."""

    container: str
    time: float
    window: float
    cpu: int | None
    memory: int | None


Usage = dict[tuple[str, str], Sequence[Sample]]
"""By the pod's namespace and name."""


class UsageSource(Protocol):
    async def read(self) -> Usage:
        """Reports its own failures, and returns what it could get."""


def read_amount(resource: str, quantity: object) -> int | None:
    """None for a missing or negative value. Raises ValueError for one that is no quantity."""
    if quantity is None:
        return None
    # metrics-server's own form, which is much faster to read without fractions.
    suffix, multiplier, divisor = _USUAL_FORM[resource]
    text = str(quantity)
    if text.endswith(suffix) and (digits := text.removesuffix(suffix)).isdecimal() and len(digits) < 16:
        return -(-int(digits) * multiplier // divisor)
    if resource == MEMORY and text.isascii() and text.isdecimal() and len(text) < 16:
        return int(text)
    used = parse_amount(resource, text)
    return used if used >= 0 else None
