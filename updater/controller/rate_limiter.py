"""The user's limit on evictions and resizes, kept without making a worker wait."""

import math
from collections.abc import Sequence

from updater.plan.actions import Action, Evict, Resize
from vpa_core.api.meta import Key


class RateLimiter:
    """Each VPA books the next free turn and comes back then, so turns go round in order."""

    def __init__(self, rate: float, burst: int) -> None:
        self._interval = 1 / rate if rate > 0 else 0.0
        self._credit = (max(burst, 1) - 1) * self._interval
        self._next_free = -math.inf
        self._booked: dict[Key, float] = {}

    def delay(self, vpa: Key, now: float) -> float:
        """Seconds until the VPA's turn. If 0, the turn has been used."""
        if vpa not in self._booked:
            self._booked[vpa] = max(self._next_free, now - self._credit)
            self._next_free = self._booked[vpa] + self._interval
        if self._booked[vpa] > now:
            return self._booked[vpa] - now
        del self._booked[vpa]
        return 0.0

    def cancel(self, vpa: Key) -> None:
        self._booked.pop(vpa, None)


class RateLimits:
    """One limiter for evictions and one for resizes. Repairs in place need no turn."""

    def __init__(self, rate: float, burst: int) -> None:
        self._evictions, self._resizes = RateLimiter(rate, burst), RateLimiter(rate, burst)

    def admit(
        self, vpa: Key, actions: Sequence[Action], now: float, *, keep_bookings: bool = False
    ) -> tuple[list[Action], float]:
        """The actions whose turn it is, and the seconds until the next turn. Unneeded turns are given up."""
        admitted: list[Action] = []
        delays: dict[RateLimiter, float] = {}
        for step in actions:
            limiter = self._evictions if isinstance(step, Evict) else self._resizes
            needs_turn = isinstance(step, Evict) or (isinstance(step, Resize) and not step.is_urgent)
            if needs_turn and (delay := limiter.delay(vpa, now)):
                delays[limiter] = delay
            else:
                admitted.append(step)
        for limiter in (self._evictions, self._resizes):
            if limiter not in delays and not keep_bookings:
                limiter.cancel(vpa)
        return admitted, min(delays.values(), default=0.0)

    def cancel(self, vpa: Key) -> None:
        self._evictions.cancel(vpa)
        self._resizes.cancel(vpa)
