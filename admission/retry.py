"""For chores that repeat: report a failure once, wait out an outage, wake early on a change."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from vpa_core.failure import Fatal
from vpa_core.kube.errors import ApiError
from vpa_core.log import Logger, get_logger

T = TypeVar("T")
log = get_logger(__name__)

_SHORTEST_PAUSE = 0.2


class ProblemLog:
    """Logs a failure when it starts or changes, not each time that it recurs."""

    def __init__(self, logger: Logger, message: str, permission: str = "") -> None:
        self._log = logger
        self._message = message
        self._permission = permission
        self._last = ""

    @contextmanager
    def watching(self, *survivable: type[Exception]) -> Iterator[None]:
        try:
            yield
        except survivable as error:
            # A conflict means that another replica has just done the same.
            if str(error) != self._last and not (isinstance(error, ApiError) and error.is_conflict):
                self._log.warning(f"{self._message}.{_advice(error, self._permission)}", error=error)
                self._last = str(error)
        else:
            self._last = ""


async def insist(step: Callable[[], Awaitable[T]], goal: str, permission: str) -> T:
    """Repeats a start-up step through outages and lost races. A definite refusal ends the process."""
    problems = ProblemLog(log, f"Cannot {goal} just now; retrying")
    while True:
        with problems.watching(ApiError):
            try:
                return await step()
            except ApiError as error:
                if not (error.is_transient or error.is_conflict):
                    raise Fatal(f"cannot {goal}: {error}.{_advice(error, permission)}") from error
                raise
        await asyncio.sleep(random.uniform(_SHORTEST_PAUSE, 1))


async def pause(seconds: float, wake: asyncio.Event) -> None:
    """Never returns at once, so that two writers that disagree cannot flood the API server."""
    await asyncio.sleep(_SHORTEST_PAUSE)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wake.wait()
    wake.clear()


def _advice(error: Exception, permission: str) -> str:
    is_unauthorized = isinstance(error, ApiError) and error.is_unauthorized
    return f" Grant {permission}." if is_unauthorized and permission else ""
