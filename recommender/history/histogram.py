"""Histograms with exponential buckets, in which a sample's weight halves with age.

The arithmetic follows upstream's order of operations, so that the results are equal to the unit.
"""

import math
from collections.abc import Sequence
from typing import Final, Self

import numpy as np

from recommender.history.tuning import amount

BUCKETS: Final = 176
EPSILON: Final = 0.0001

_RATIO: Final = 1.05
_LOG_RATIO: Final = math.log(_RATIO)
_MAX_HALF_LIVES: Final = 100
_YEAR_ONE: Final = -62135596800  # Go rounds times from 0001-01-01, not from 1970


def _ratio_to_the(exponent: int) -> float:
    """Square and multiply: libm's pow differs in the last bit, which moves some buckets by a byte."""
    result, square = 1.0, _RATIO
    while exponent:
        if exponent & 1:
            result *= square
        square *= square
        exponent >>= 1
    return result


class Scale:
    """The bucket edges of one resource. `unit` is the number of amounts in the unit of `first_size`."""

    def __init__(self, first_size: float, unit: int) -> None:
        self._first_size = first_size
        self._unit = unit
        self.starts = [
            amount(first_size * (_ratio_to_the(index) - 1) / (_RATIO - 1) * unit) for index in range(BUCKETS)
        ]
        self.ends = [*self.starts[1:], self.starts[-1]]

    def bucket(self, sample: int) -> int:
        value = sample / self._unit
        if value < self._first_size:
            return 0
        return min(BUCKETS - 1, int(math.log(value * (_RATIO - 1) / self._first_size + 1) / _LOG_RATIO))


CPU_SCALE: Final = Scale(0.01, 1000)
MEMORY_SCALE: Final = Scale(1e7, 1)


class Histogram:
    """Old weights are never touched: new samples weigh more instead, relative to `reference`."""

    __slots__ = ("_answers", "_asked", "half_life", "newest", "reference", "scale", "total", "weights")

    def __init__(self, scale: Scale, half_life: float) -> None:
        self.scale = scale
        self.half_life = half_life
        self.weights = np.zeros(BUCKETS)
        self.total = 0.0
        self.reference: float | None = None
        self.newest = 0.0  # the latest time at which a sample was weighed
        # A memory histogram changes a few times a day, and is read every round.
        self._asked: tuple[float, ...] | None = None
        self._answers: tuple[int, ...] = ()

    def add(self, sample: int, weight: float, time: float) -> None:
        weight *= self._growth(time)
        self.weights[self.scale.bucket(sample)] += weight
        self.total += weight
        self._asked = None
        if time > self.newest:
            self.newest = time

    def pull_back(self, latest: float) -> float:
        """Make all samples older, until none is after `latest`. Returns by how many seconds."""
        if self.newest <= latest or self.reference is None:
            return 0.0
        seconds = math.ceil((self.newest - latest) / self.half_life) * self.half_life
        self.reference -= seconds
        self.newest -= seconds
        return seconds

    def subtract(self, sample: int, weight: float, time: float) -> None:
        weight *= self._growth(time)
        bucket = self.scale.bucket(sample)
        left = self.weights[bucket] - weight
        self.weights[bucket] = left if left >= EPSILON else 0.0
        self.total = self.total - weight if self.total - weight >= EPSILON else 0.0
        self._asked = None

    def live_range(self) -> tuple[int, int]:
        """The slice from the lowest to the highest bucket that still has weight; (0, 0) when empty."""
        live = (self.weights >= EPSILON).nonzero()[0]
        return (int(live[0]), int(live[-1]) + 1) if len(live) else (0, 0)

    def percentiles(self, fractions: Sequence[float]) -> list[int]:
        """The upper edge of the bucket in which each percentile falls, or 0 when empty."""
        if self._asked != (asked := tuple(fractions)):
            self._asked, self._answers = asked, tuple(self._find(asked))
        return list(self._answers)

    def _find(self, fractions: Sequence[float]) -> list[int]:
        low, high = self.live_range()
        if low == high:
            return [0] * len(fractions)
        # Leaving out the top bucket makes it the answer when no sum reaches the threshold.
        sums = self.weights[low : high - 1].cumsum()
        offsets = sums.searchsorted([fraction * self.total for fraction in fractions])
        return [self.scale.ends[low + offset] for offset in offsets.tolist()]

    def copy(self) -> Self:
        twin = type(self)(self.scale, self.half_life)
        twin.weights[:] = self.weights
        twin.total = self.total
        twin.reference = self.reference
        return twin

    def _growth(self, time: float) -> float:
        reference = self.reference
        if reference is None or time > reference + _MAX_HALF_LIVES * self.half_life:
            reference = self._rebase(time)
        return math.exp2((time - reference) / self.half_life)

    def _rebase(self, time: float) -> float:
        reference = math.floor((time - _YEAR_ONE) / self.half_life + 0.5) * self.half_life + _YEAR_ONE
        if self.reference is not None:
            factor = math.ldexp(1.0, math.floor((self.reference - reference) / self.half_life + 0.5))
            self.weights *= factor
            self.total *= factor
        self.reference = reference
        return reference
