"""The highest value on each of the last days."""

from typing import Final

import msgspec

from recommender.history.tuning import DAY

DAYS: Final = 8


class DailyPeaks(msgspec.Struct, gc=False):
    days: list[int] = []
    """Oldest first. A day without samples takes no place, since it is no evidence that less would do."""
    today: int = 0

    def add(self, time: float, value: int) -> None:
        day = int(time // DAY)
        self.today = min(self.today, day)  # a clock may have been ahead
        if day > self.today or not self.days:
            self.days, self.today = [*self.days, value][-DAYS:], day
        elif value > self.days[-1]:
            self.days[-1] = value

    @property
    def highest(self) -> int:
        return max(self.days, default=0)
