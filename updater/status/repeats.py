"""Keeps a state that lasts from being counted and logged at every reconcile."""

from collections import OrderedDict
from collections.abc import Hashable

from updater.clock import Clock

_REPEAT_AFTER = 30 * 60


class Repeats:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._reported_at: OrderedDict[Hashable, float] = OrderedDict()

    def is_due(self, *identity: Hashable) -> bool:
        """True the first time, and then once in 30 minutes."""
        now = self._clock()
        while self._reported_at and next(iter(self._reported_at.values())) <= now - _REPEAT_AFTER:
            self._reported_at.popitem(last=False)
        if identity in self._reported_at:
            return False
        self._reported_at[identity] = now
        return True
