"""The adaptive state as it is kept in a checkpoint. Version 1 must stay readable for ever."""

from array import array
from collections.abc import Iterable
from typing import Annotated, Final, Literal

import msgspec
import numpy as np
from msgspec import Meta

from recommender.estimators.adaptive.forecast import Basis, CpuForecast
from recommender.estimators.adaptive.headroom import MARGINS, Headroom
from recommender.estimators.adaptive.memory import MemoryForecast
from recommender.estimators.adaptive.pattern import SLOTS, DailyPattern
from recommender.estimators.adaptive.peaks import DAYS, DailyPeaks

DIGITS: Final = 4

# The bounds keep a damaged state from overflowing the arithmetic.
_Log = Annotated[float, Meta(ge=-200, le=200)]
_Seconds = Annotated[float, Meta(ge=0, le=1e11)]
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Positive = Annotated[int, Meta(ge=1, le=2**63 - 1)]
_Slots = Annotated[list[_Log], Meta(min_length=SLOTS, max_length=SLOTS)]
_Window = Annotated[list[_Log], Meta(max_length=10)]
_Shares = Annotated[
    list[Annotated[float, Meta(ge=0, le=1)]], Meta(min_length=len(MARGINS), max_length=len(MARGINS))
]
_Peaks = tuple[_Count, Annotated[list[_Count], Meta(max_length=DAYS)]]


class _Pattern(msgspec.Struct, rename="camel"):
    shape: _Slots
    surges: dict[Annotated[int, Meta(ge=0, lt=SLOTS)], tuple[_Log, _Log]]
    """The last and the earlier one, for the slots that have either."""
    daily_mean: _Log
    agreement: Annotated[float, Meta(ge=-1e6, le=1e6)]
    spread: Annotated[float, Meta(ge=0, le=1e6)]
    open_slot: tuple[_Count, _Log, _Seconds, _Log]
    """Its number, mean, seconds and surge."""


class _Cpu(msgspec.Struct, rename="camel"):
    pattern: _Pattern
    exceeded: _Shares
    age: _Seconds
    level: _Log
    typical: Annotated[float, Meta(ge=1, le=1e20)]
    margin: _Log
    recent: _Window
    bursts: _Window


class _Memory(msgspec.Struct, rename="camel"):
    jumps: _Peaks
    last: _Count
    hours_seen: _Count
    open_hour: tuple[_Count, _Count]
    """Its number and peak."""


class StoredState(msgspec.Struct, rename="camel", omit_defaults=True):
    version: Literal[1]
    seen_at: _Seconds
    spacing: _Seconds
    cpu: _Cpu
    cpu_peaks: _Peaks
    memory_peaks: _Peaks
    held: dict[str, tuple[_Positive, Basis, _Count, _Count]]
    regret: dict[str, Annotated[float, Meta(ge=0, le=1e12)]]
    resizes: list[_Seconds]
    memory: _Memory | None = None


def save_forecast(forecast: CpuForecast) -> _Cpu:
    return _Cpu(
        pattern=_save_pattern(forecast.pattern),
        exceeded=forecast.headroom.exceeded.round(6).tolist(),
        age=forecast.age,
        level=forecast.level,
        typical=forecast.typical_millicores,
        margin=forecast.margin,
        recent=_rounded(forecast.recent),
        bursts=_rounded(forecast.bursts),
    )


def load_forecast(saved: _Cpu) -> CpuForecast:
    return CpuForecast(
        pattern=_load_pattern(saved.pattern),
        headroom=Headroom(np.array(saved.exceeded)),
        age=saved.age,
        level=saved.level,
        typical_millicores=saved.typical,
        margin=saved.margin,
        recent=saved.recent,
        bursts=saved.bursts,
    )


def save_memory(forecast: MemoryForecast) -> _Memory | None:
    if not forecast.hours_seen:
        return None
    return _Memory(
        jumps=(forecast.jumps.today, forecast.jumps.days),
        last=forecast.last_bytes,
        hours_seen=forecast.hours_seen,
        open_hour=(forecast.hour, forecast.peak_bytes),
    )


def load_memory(saved: _Memory | None) -> MemoryForecast:
    if saved is None:
        return MemoryForecast()
    hour, peak = saved.open_hour
    return MemoryForecast(
        jumps=DailyPeaks(today=saved.jumps[0], days=saved.jumps[1]),
        last_bytes=saved.last,
        hour=hour,
        hours_seen=saved.hours_seen,
        peak_bytes=peak,
    )


def _save_pattern(pattern: DailyPattern) -> _Pattern:
    pairs = zip(_rounded(pattern.surges), _rounded(pattern.earlier_surges), strict=True)
    mean = pattern.total / pattern.seconds if pattern.seconds else 0.0
    return _Pattern(
        shape=_rounded(pattern.shape),
        surges={slot: pair for slot, pair in enumerate(pairs) if any(pair)},
        daily_mean=pattern.daily_mean,
        agreement=pattern.agreement,
        spread=pattern.spread,
        open_slot=(pattern.slot, mean, pattern.seconds, pattern.surge),
    )


def _load_pattern(stored: _Pattern) -> DailyPattern:
    slot, mean, seconds, surge = stored.open_slot
    pattern = DailyPattern(
        shape=array("f", stored.shape),
        daily_mean=stored.daily_mean,
        agreement=stored.agreement,
        spread=stored.spread,
        slot=slot,
        total=mean * seconds,
        seconds=seconds,
        surge=surge,
    )
    for index, (last, earlier) in stored.surges.items():
        pattern.surges[index], pattern.earlier_surges[index] = last, earlier
    return pattern


def _rounded(values: Iterable[float]) -> list[float]:
    return [round(value, DIGITS) for value in values]
