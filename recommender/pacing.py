"""Long loops that leave the event loop room to breathe."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

_LONGEST_BUSY_SPELL = 0.02


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Other tasks run between items, so `items` must not be something that they change."""
    rest_at = time.monotonic() + _LONGEST_BUSY_SPELL
    for item in items:
        yield item
        if time.monotonic() > rest_at:
            await asyncio.sleep(0)
            rest_at = time.monotonic() + _LONGEST_BUSY_SPELL
