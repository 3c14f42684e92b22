"""Work is a key, recomputed from present state when its turn comes."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from vpa_core.kube.errors import ApiError
from vpa_core.log import get_logger

K = TypeVar("K", bound=Hashable)
log = get_logger(__name__)

_FIRST_RETRY, _LONGEST_RETRY = 0.1, 30.0


class WorkQueue(Generic[K]):
    """A key waits at most once and is never worked on twice at a time. Failures are retried with back-off."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._ready: asyncio.Queue[K] = asyncio.Queue()
        self._wanted: set[K] = set()
        self._active: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._retry_delays: dict[K, float] = {}

    def __len__(self) -> int:
        return len(self._wanted)

    def add(self, key: K) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._active:
                self._ready.put_nowait(key)

    def add_after(self, key: K, seconds: float) -> None:
        """The earliest request wins. Starting work on the key cancels it: the worker sets the next one."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        timer = self._timers.get(key)
        if timer is None or due < timer.when():
            self._cancel_timer(key)
            self._timers[key] = loop.call_at(due, self.add, key)

    async def join(self) -> None:
        """Returns once no key is waiting or being worked on. Timers do not count."""
        await self._ready.join()

    async def run(self, work: Callable[[K], Awaitable[None]], workers: int = 1) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(workers):
                    tasks.create_task(self._serve(work))
        finally:
            for key in list(self._timers):
                self._cancel_timer(key)

    async def _serve(self, work: Callable[[K], Awaitable[None]]) -> None:
        while True:
            key = await self._ready.get()
            self._wanted.discard(key)
            self._cancel_timer(key)
            self._active.add(key)
            if await self._attempt(work, key):
                self._retry_delays.pop(key, None)
            else:
                delay = self._retry_delays.get(key, _FIRST_RETRY)
                self._retry_delays[key] = min(delay * 2, _LONGEST_RETRY)
                self.add_after(key, delay)
            self._active.discard(key)
            if key in self._wanted:
                self._ready.put_nowait(key)
            self._ready.task_done()
            await asyncio.sleep(0)  # work that needs no request would otherwise hog the loop

    async def _attempt(self, work: Callable[[K], Awaitable[None]], key: K) -> bool:
        with log.surviving("Unexpected failure; will retry", queue=self._name, key=key):
            try:
                await work(key)
            except ApiError as error:
                # A conflict only means that the cache was a moment behind.
                report = log.debug if error.is_conflict else log.warning
                report("Request failed; will retry", queue=self._name, key=key, error=error)
                return False
            return True
        return False

    def _cancel_timer(self, key: K) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
