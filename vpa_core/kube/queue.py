"""A work queue, as in client-go. It holds keys, and a worker reads the present state when it takes one."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from vpa_core.kube.errors import ApiError
from vpa_core.log import get_logger

K = TypeVar("K", bound=Hashable)
Work = Callable[[K], Awaitable[None]]
log = get_logger(__name__)

_FIRST_RETRY, _LONGEST_RETRY = 0.1, 30.0


class WorkQueue(Generic[K]):
    """A key is never worked on twice at a time. Failures are retried with back-off.

    There are two priorities, and a key waits at most once at each. Urgent work does not use up a key's
    ordinary turn, so a key that is often urgent still gets that turn.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._urgent: OrderedDict[K, None] = OrderedDict()
        self._ordinary: OrderedDict[K, None] = OrderedDict()
        self._active_since: dict[K, float] = {}
        self._timers: dict[tuple[K, bool], asyncio.TimerHandle] = {}
        self._retry_delays: dict[K, float] = {}
        self._wakeups = asyncio.Semaphore(0)
        self._is_idle = asyncio.Event()
        self._is_idle.set()

    def __len__(self) -> int:
        return len(self._urgent) + len(self._ordinary)

    @property
    def longest_running(self) -> float:
        """For how many seconds the oldest active key has been worked on."""
        now = time.monotonic()
        return now - min(self._active_since.values(), default=now)

    def add(self, key: K, *, urgent: bool = False) -> None:
        waiting = self._urgent if urgent else self._ordinary
        if key not in waiting:
            waiting[key] = None
            self._is_idle.clear()
            self._wakeups.release()

    def add_after(self, key: K, seconds: float, *, urgent: bool = False) -> None:
        """The earliest request wins. Starting work on the key cancels it: the worker sets the next one."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        timer = self._timers.get((key, urgent))
        if timer is None or due < timer.when():
            self._cancel_timer(key, urgent)
            self._timers[key, urgent] = loop.call_at(due, lambda: self.add(key, urgent=urgent))

    async def join(self) -> None:
        """Returns once no key is waiting or being worked on. Timers do not count."""
        await self._is_idle.wait()

    async def run(
        self, work: Work[K], workers: int = 1, *, urgent_work: Work[K] | None = None, reserved: int = 0
    ) -> None:
        """Beyond `workers`, `reserved` more are kept free for urgent keys."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(workers + reserved):
                    tasks.create_task(self._serve(work, urgent_work or work, workers))
        finally:
            for key, urgent in list(self._timers):
                self._cancel_timer(key, urgent)

    async def _serve(self, work: Work[K], urgent_work: Work[K], most_ordinary: int) -> None:
        while True:
            await self._wakeups.acquire()
            if self._urgent and (key := self._take(self._urgent)) is not None:
                await self._process(urgent_work, key, urgent=True)
            elif len(self._active_since) < most_ordinary and (key := self._take(self._ordinary)) is not None:
                await self._process(work, key, urgent=False)

    def _take(self, waiting: OrderedDict[K, None]) -> K | None:
        for key in waiting:
            if key not in self._active_since:
                del waiting[key]
                return key
        return None

    async def _process(self, work: Work[K], key: K, *, urgent: bool) -> None:
        self._cancel_timer(key, urgent)
        self._active_since[key] = time.monotonic()
        if await self._attempt(work, key):
            self._retry_delays.pop(key, None)
        else:
            delay = self._retry_delays.get(key, _FIRST_RETRY)
            self._retry_delays[key] = min(delay * 2, _LONGEST_RETRY)
            self.add_after(key, delay, urgent=urgent)
        del self._active_since[key]
        if len(self):
            self._wakeups.release()  # a key may have been passed over while this one was active
        elif not self._active_since:
            self._is_idle.set()
        await asyncio.sleep(0)  # work that needs no request would otherwise hog the loop

    async def _attempt(self, work: Work[K], key: K) -> bool:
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

    def _cancel_timer(self, key: K, urgent: bool) -> None:
        if timer := self._timers.pop((key, urgent), None):
            timer.cancel()
