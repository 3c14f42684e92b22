"""The highest use on each of the last days, and the memory request that follows from it."""

import math
from typing import Final

import msgspec

from recommender.history.tuning import DAY

DAYS: Final = 8

_OLDER_DAYS_SHARE: Final = 0.45
_LEAST_MARGIN: Final = 0.07
_MARGIN_ON_ONE_DAY: Final = 0.15
_MARGIN_PER_SPREAD: Final = 0.2
_MOST_FOR_SPREAD: Final = 0.09


class DailyPeaks(msgspec.Struct, gc=False):
    days: list[int] = []
    """Oldest first. A day without samples takes no place, since it is no evidence that less would do."""
    today: int = 0
    _need: tuple[float, float] | None = None

    def add(self, time: float, used: int) -> None:
        day = int(time // DAY)
        if day > self.today or not self.days:
            self.days = [*self.days, used][-DAYS:]
            self.today, self._need = day, None
        elif used > self.days[-1]:
            self.days[-1], self._need = used, None

    @property
    def highest(self) -> int:
        return max(self.days, default=0)

    def memory_need(self) -> tuple[float, float]:
        """The peak to plan for, between that of the last two days and that of the week, and the margin on it.

        The margin is wider while there are few days to go by, and where their peaks differ.
        """
        if self._need is None:
            self._need = self._work_out_need()
        return self._need

    def _work_out_need(self) -> tuple[float, float]:
        highest, lowest = max(self.highest, 1), max(min(self.days), 1)
        peak = max(self.days[-2:]) ** (1 - _OLDER_DAYS_SHARE) * highest**_OLDER_DAYS_SHARE
        for_short_history = _MARGIN_ON_ONE_DAY / max(len(self.days) - 1, 1)
        for_spread = min(_MARGIN_PER_SPREAD * math.log(highest / lowest), _MOST_FOR_SPREAD)
        return peak, _LEAST_MARGIN + for_short_history + for_spread
