"""The user's limit on evictions and resizes, kept without making a worker wait."""

import math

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
