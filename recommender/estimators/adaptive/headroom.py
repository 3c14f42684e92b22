"""How much CPU to add to a forecast: as much as is worth its price, judged by past errors."""

import bisect
from typing import Final

import msgspec
import numpy as np
from numpy.typing import NDArray

# Running short costs as much as this many typical requests lying idle for the same time.
SHORTFALL_PRICE: Final = 4.25

# The choices, as logarithms: from 3% to 290% above the forecast.
MARGINS: Final = tuple(0.03 * 1.18**step for step in range(24))

_MARGINS: Final = np.array(MARGINS)
_FACTORS: Final = np.exp(_MARGINS)
# An error close to a margin counts in part, which steadies the choice where errors are rare.
_BLUR: Final = 0.25
_NEGLIGIBLE: Final = MARGINS[0] * (1 - _BLUR / 2)
_FIRST_GUESS: Final = (_MARGINS < 0.15).astype(np.float64)


class Headroom(msgspec.Struct, gc=False):
    exceeded: NDArray[np.float64] = msgspec.field(default_factory=_FIRST_GUESS.copy)
    """For each margin, the share of the time for which it would have been too small."""

    def add(self, error: float, weight: float) -> None:
        self.exceeded *= 1 - weight
        if error > _NEGLIGIBLE:
            self.exceeded += weight * (0.5 + (error / _MARGINS - 1) / _BLUR).clip(0, 1)

    def best(self, size: float) -> float:
        """The cheapest margin on a forecast of `size` typical requests."""
        return MARGINS[int((_FACTORS * (size / SHORTFALL_PRICE) + self.exceeded).argmin())]

    def risk(self, margin: float) -> float:
        """The share of the time for which `margin` would have been too small."""
        return float(self.exceeded[max(bisect.bisect(MARGINS, margin + 1e-9) - 1, 0)])
