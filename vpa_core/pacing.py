"""Helpers that let other tasks run during a long loop."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

_LONGEST_BUSY_SPELL = 0.02
_FREED_TOGETHER = 1000


async def release(items: dict[Any, Any]) -> None:
    """Empties it in parts. Freeing some 100,000 objects at once would stall the loop too."""
    async for _ in paced(range(0, len(items), _FREED_TOGETHER)):
        for _ in range(min(len(items), _FREED_TOGETHER)):
            items.popitem()


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Other tasks run between items, so `items` must not be something that they change."""
    rest_at = time.monotonic() + _LONGEST_BUSY_SPELL
    for item in items:
        yield item
        if time.monotonic() > rest_at:
            await asyncio.sleep(0)
            rest_at = time.monotonic() + _LONGEST_BUSY_SPELL
