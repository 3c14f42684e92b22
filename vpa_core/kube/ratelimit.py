"""Token buckets."""

import asyncio
import math
import time

_REFILL_PAUSE = 0.2


class TokenBucket:
    """`rate` tokens a second, up to `burst`. A rate of 0 or less means no limit."""

    def __init__(self, rate: float, burst: int) -> None:
        self._rate = rate
        self._burst = max(burst, 1)
        self._tokens = float(self._burst)
        self._filled_at = -math.inf

    def is_empty(self, now: float) -> bool:
        return self._rate > 0 and self._tokens_at(now) < 1

    def take(self, now: float) -> float:
        """Takes a token and returns 0, or returns the seconds until there is one."""
        if self._rate <= 0:
            return 0.0
        self._tokens = self._tokens_at(now)
        self._filled_at = now
        if self._tokens < 1:
            return (1 - self._tokens) / self._rate
        self._tokens -= 1
        return 0.0

    def _tokens_at(self, now: float) -> float:
        return min(self._burst, self._tokens + max(now - self._filled_at, 0) * self._rate)


class Throttle:
    """Waits for tokens in order of arrival. An urgent caller waits behind at most one ordinary caller."""

    def __init__(self, rate: float, burst: int) -> None:
        self._bucket = TokenBucket(rate, burst)
        # Short enough that the bucket never overflows meanwhile, so the rate stays the same.
        self._refill_pause = min(_REFILL_PAUSE, (max(burst, 1) - 1) / rate / 2) if rate > 0 else 0.0
        self._ordinary_line = asyncio.Lock()
        self._front = asyncio.Lock()

    async def wait(self, *, urgent: bool = False) -> None:
        if urgent:
            await self._take()
        else:
            async with self._ordinary_line:
                # Requests that go out a few together cost less CPU than those that each wake the process.
                if self._bucket.is_empty(time.monotonic()):
                    await asyncio.sleep(self._refill_pause)
                await self._take()

    async def _take(self) -> None:
        async with self._front:
            while delay := self._bucket.take(time.monotonic()):  # noqa: ASYNC110 (time is the event)
                await asyncio.sleep(delay)
