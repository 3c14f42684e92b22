"""Retries for the webhook's start-up steps, and the pause between its periodic checks."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from vpa_core.failure import Fatal
from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import keep_trying

T = TypeVar("T")

_SHORTEST_PAUSE = 0.2


async def required_step(step: Callable[[], Awaitable[T]], goal: str, permission: str) -> T:
    """Repeats a start-up step through outages and lost races. A definite refusal ends the process."""
    try:
        return await keep_trying(step, f"Cannot {goal} just now; retrying.")
    except ApiError as error:
        raise Fatal(f"cannot {goal}: {error}.{error.advice(permission)}") from error


async def pause(seconds: float, wake: asyncio.Event) -> None:
    """Never returns at once, so that two writers that disagree cannot flood the API server."""
    await asyncio.sleep(_SHORTEST_PAUSE)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wake.wait()
    wake.clear()
