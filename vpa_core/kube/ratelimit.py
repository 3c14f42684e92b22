"""Token buckets."""

import asyncio
import math
import time


class TokenBucket:
    """`rate` tokens a second, up to `burst`. A rate of 0 or less means no limit."""

    def __init__(self, rate: float, burst: int) -> None:
        self._rate = rate
        self._burst = max(burst, 1)
        self._tokens = float(self._burst)
        self._filled_at = -math.inf

    def take(self, now: float) -> float:
        """Takes a token and returns 0, or returns the seconds until there is one."""
        if self._rate <= 0:
            return 0.0
        self._tokens = min(self._burst, self._tokens + max(now - self._filled_at, 0) * self._rate)
        self._filled_at = now
        if self._tokens < 1:
            return (1 - self._tokens) / self._rate
        self._tokens -= 1
        return 0.0


class Throttle:
    """Waits for tokens in order of arrival. An urgent caller waits behind at most one ordinary caller."""

    def __init__(self, rate: float, burst: int) -> None:
        self._bucket = TokenBucket(rate, burst)
        self._ordinary_line = asyncio.Lock()
        self._front = asyncio.Lock()

    async def wait(self, *, urgent: bool = False) -> None:
        if urgent:
            await self._take()
        else:
            async with self._ordinary_line:
                await self._take()

    async def _take(self) -> None:
        async with self._front:
            while delay := self._bucket.take(time.monotonic()):  # noqa: ASYNC110 (time is the event)
                await asyncio.sleep(delay)
