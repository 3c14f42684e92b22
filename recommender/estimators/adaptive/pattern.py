"""What each half hour of the day is usually like. Amounts are logarithms, so a difference is a ratio."""

from array import array
from typing import Final

import msgspec

from recommender.history.tuning import DAY

SLOTS: Final = 48
SLOT_SECONDS: Final = DAY / SLOTS

_NEW_DAY_SHARE: Final = 0.2
_TRUST_SLOTS: Final = 3 * SLOTS


def _per_slot() -> "array[float]":
    return array("f", [0.0] * SLOTS)


class DailyPattern(msgspec.Struct, gc=False):
    shape: "array[float]" = msgspec.field(default_factory=_per_slot)
    """How far each slot lies above the daily mean."""
    surges: "array[float]" = msgspec.field(default_factory=_per_slot)
    """The highest use that the forecast missed when each slot last came round; 0 for none."""
    earlier_surges: "array[float]" = msgspec.field(default_factory=_per_slot)
    daily_mean: float = 0.0
    # The two sums of a regression of actual use on what `shape` predicted.
    agreement: float = 0.0
    spread: float = 0.0

    # The slot that is still open, counted from 1970.
    slot: int = 0
    total: float = 0.0
    seconds: float = 0.0
    surge: float = 0.0

    def add(self, time: float, used: float, surge: float, seconds: float, age: float) -> None:
        """`used` stands for `seconds` out of the `age` seconds of use seen so far."""
        slot = int(time // SLOT_SECONDS)
        if slot != self.slot:
            if self.seconds:
                self._close_slot(age)
            self.slot, self.total, self.seconds, self.surge = slot, 0.0, 0.0, 0.0
        self.daily_mean += seconds / min(age, DAY) * (used - self.daily_mean)
        self.total += used * seconds
        self.seconds += seconds
        if surge > self.surge:
            self.surge = surge

    def lift(self, time: float) -> float:
        """How far above its level use is expected to be, weighted by how well the shape has predicted."""
        trust = self.agreement / (self.spread + 1e-5)
        if trust <= 0:
            return 0.0
        shape = self.shape[_index(time)]
        return shape * trust if trust < 1 else shape

    def known_peak(self, time: float) -> float:
        """A surge that came at this time on both of the last two days; 0 for none."""
        index = _index(time)
        last = self.surges[index]
        return last and min(last, self.earlier_surges[index])

    def _close_slot(self, age: float) -> None:
        index = self.slot % SLOTS
        seen, predicted = self.total / self.seconds - self.daily_mean, self.shape[index]
        self.agreement += (seen * predicted - self.agreement) / _TRUST_SLOTS
        self.spread += (predicted * predicted - self.spread) / _TRUST_SLOTS
        self.shape[index] += max(_NEW_DAY_SHARE, 1 / (age // DAY + 1.5)) * (seen - predicted)
        self.earlier_surges[index] = self.surges[index]
        self.surges[index] = self.surge


def _index(time: float) -> int:
    return int(time // SLOT_SECONDS) % SLOTS
