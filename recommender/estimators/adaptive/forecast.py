"""The CPU that one container is about to need. Amounts are logarithms, unless named millicores.

The constants were fitted together on public traces: run benchmarks/backtest.py after changing one.
"""

import math
from enum import StrEnum
from typing import Final, NamedTuple

import msgspec

from recommender.estimators.adaptive.headroom import MARGINS, SHORTFALL_PRICE, Headroom
from recommender.estimators.adaptive.pattern import SLOT_SECONDS, DailyPattern
from recommender.history.tuning import DAY

MINUTE: Final = 60.0

_IDLE_MILLICORES: Final = 10
_LEAST_TYPICAL_MILLICORES: Final = 25

# The level's time constants. Its climb is bounded, so that one spike does not move it far.
_RISE_SECONDS: Final = 7 * MINUTE
_FALL_SECONDS: Final = 110 * MINUTE
_LARGEST_CLIMB: Final = 0.15
_ERROR_MEMORY_SECONDS: Final = 3.5 * DAY

# Use that lasts longer than this is a burst, and is followed at once.
_BURST_SECONDS: Final = 3 * MINUTE
_BURST_MARGIN: Final = 0.05
_SURGE_MARGIN: Final = 0.1
_PEAK_LEAD_SECONDS: Final = 10 * MINUTE

# The loss, for each unit of the gap, of a request below use that is all but certain.
_URGENCY: Final = 60.0


class Basis(StrEnum):
    """What a request rests on. These values are stored."""

    EXPECTED = "Expected"
    BURST = "Burst"
    KNOWN_PEAK = "KnownPeak"
    DAILY_PEAKS = "DailyPeaks"
    LAST_RESIZE = "LastResize"
    NO_SAMPLES = "NoSamples"
    BEFORE_RESTART = "BeforeRestart"


class Prediction(NamedTuple):
    """The CPU that is expected at one moment, and the request that follows from it."""

    expected: float
    floor: float
    """Below this, a request is all but certain to fall short."""
    wanted: float
    basis: Basis
    base: float
    """The amount that `basis` names."""


class CpuForecast(msgspec.Struct, gc=False):
    pattern: DailyPattern = msgspec.field(default_factory=DailyPattern)
    headroom: Headroom = msgspec.field(default_factory=Headroom)
    age: float = 0.0
    """Seconds of use seen; gaps do not count."""
    level: float = 0.0
    """Recent use, with the daily pattern taken out."""
    typical_millicores: float = _LEAST_TYPICAL_MILLICORES
    margin: float = 0.0
    recent: list[float] = []
    bursts: list[float] = []
    """The use that had lasted, at each of the last few samples."""
    _last_prediction: tuple[float, Prediction] | None = None

    def add(self, time: float, millicores: int, seconds: float) -> None:
        """Add a sample that stands for `seconds` of use."""
        used = math.log(max(millicores, _IDLE_MILLICORES))
        if not self.age:
            self.level, self._last_prediction = used, None
            self.typical_millicores = max(millicores, _LEAST_TYPICAL_MILLICORES)
        before = self.predict(time)
        self.age += seconds

        # Known peaks are left out here, so a daily surge is recorded again although it was expected.
        foreseen = max(before.expected + self.margin, max(self.bursts, default=0.0) + _BURST_MARGIN)
        lasting = self._record_burst(used, seconds, foreseen)
        surge = lasting if lasting > foreseen + _SURGE_MARGIN else 0.0
        self.pattern.add(time, used, surge, seconds, self.age)
        gap = min(used - self.pattern.lift(time) - self.level, _LARGEST_CLIMB)
        self.level -= gap * math.expm1(-seconds / (_RISE_SECONDS if gap > 0 else _FALL_SECONDS))

        # The first guess at the errors is worth five minutes of them.
        weight = seconds / min(self.age + 5 * MINUTE, _ERROR_MEMORY_SECONDS)
        # What a burst or a known peak already covered is no reason for more headroom.
        self.headroom.add(used - before.expected if used > before.floor else 0.0, weight)
        wanted = max(math.exp(before.wanted), _LEAST_TYPICAL_MILLICORES)
        self.typical_millicores += weight * (wanted - self.typical_millicores)
        self.margin = self.headroom.best(math.exp(before.expected) / self.typical_millicores)
        self._last_prediction = None

    def forget_bursts(self) -> None:
        """Samples on both sides of a gap do not make a burst."""
        self.recent, self.bursts, self._last_prediction = [], [], None

    def predict(self, now: float) -> Prediction:
        if self._last_prediction is None or self._last_prediction[0] != now:
            self._last_prediction = now, self._look_ahead(now)
        return self._last_prediction[1]

    def _look_ahead(self, now: float) -> Prediction:
        pattern = self.pattern
        expected = self.level + (pattern.lift(now) + pattern.lift(now + SLOT_SECONDS)) / 2
        burst = max(self.bursts, default=0.0)
        peak = max(pattern.known_peak(now), pattern.known_peak(now + _PEAK_LEAD_SECONDS))
        certain = max(burst, peak)
        floor = max(certain + _BURST_MARGIN, expected + MARGINS[0])
        wanted = expected + self.margin
        if certain + _BURST_MARGIN <= wanted:
            return Prediction(expected, floor, wanted, Basis.EXPECTED, expected)
        return Prediction(expected, floor, floor, Basis.BURST if burst >= peak else Basis.KNOWN_PEAK, certain)

    def loss(self, prediction: Prediction, held_millicores: int, wanted_millicores: int) -> float:
        """How much worse it is to keep one request than to have the other, in typical requests left idle."""
        held, wanted = math.log(held_millicores), math.log(wanted_millicores)
        if held < min(prediction.floor, wanted):
            return _URGENCY * (wanted - held)
        idle = (held_millicores - wanted_millicores) / self.typical_millicores
        risk, expected = self.headroom.risk, prediction.expected
        return idle + SHORTFALL_PRICE * (risk(held - expected) - risk(wanted - expected))

    def _record_burst(self, used: float, seconds: float, foreseen: float) -> float:
        """Returns the use that has lasted until this sample."""
        window = max(round(_BURST_SECONDS / seconds), 1)
        self.recent = [*self.recent[-window:], used]
        lasting = min(self.recent) if len(self.recent) > window else 0.0
        if lasting > foreseen:
            # While use is climbing, take its latest level, so that one resize does the work of several.
            lasting = min(self.recent[-2:])
        # One quiet minute does not end a burst.
        self.bursts = [*self.bursts, lasting][1 - 2 * window :]
        return lasting
