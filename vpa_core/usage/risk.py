"""A cheap first look at a container's latest samples, which sets how closely it is followed. No I/O."""

from typing import Final, NamedTuple

from vpa_core.api.signals import Sample
from vpa_core.usage.history import History

_NEAR: Final = 0.9
_HORIZON_SECONDS = 180.0
_STALLING = 0.05
_THROTTLED = 0.02
# As shares of the limit: growth within the horizon that is real, or fast, and a gap worth explaining.
_REAL_GROWTH = 0.02
_FAST_GROWTH = 0.1
_UNEXPLAINED = 0.1
_FILLING = 0.7


class Risk(NamedTuple):
    is_telling: bool = False
    """It deserves the exact rules."""
    is_urgent: bool = False
    """It is getting worse, so its next sample must be seen at once."""
    is_starved: bool = False
    """Throttled, or close to it."""
    has_cache: bool = False
    """RSS does not explain its working set. The rest may be page cache or shared memory."""
    is_filling: bool = False
    """That, and its working set is near its limit or heading there."""
    is_creeping: bool = False
    """Its only trouble is growth so slow that a few seconds make no difference."""


CALM: Final = Risk()


def assess(history: History) -> Risk:
    samples = history.latest(2, with_shared=False)
    if not samples:
        return CALM
    before, last = samples[0], samples[-1]
    is_pinned = _is_pinned(last, history.cpu_limit)
    throttling = history.throttling
    is_starved = is_pinned or bool(throttling and throttling[-1].share >= _THROTTLED)
    is_stalling = (last.memory_stall or 0) >= _STALLING
    is_urgent = is_stalling or (is_pinned and (before is last or not _is_pinned(before, history.cpu_limit)))
    limit, growth = history.memory_limit, 0.0
    if not limit:
        return Risk(is_starved or is_stalling, is_urgent, is_starved)
    # At the limit the working set is flat, while RSS squeezes the page cache out of it.
    rise = max(last.working_set - before.working_set, _rss_rise(before, last))
    if rise > 0:
        growth = rise / (last.at - before.at) * _HORIZON_SECONDS
    is_nearing = growth > 0 and last.working_set + growth >= _NEAR * limit
    has_cache = (
        last.unreclaimable is not None and last.working_set - last.unreclaimable > _UNEXPLAINED * limit
    )
    return Risk(
        is_telling=is_starved or is_stalling or is_nearing,
        is_urgent=is_urgent or (is_nearing and growth >= _REAL_GROWTH * limit),
        is_starved=is_starved,
        has_cache=has_cache,
        is_filling=has_cache and (is_nearing or last.working_set >= _FILLING * limit),
        is_creeping=is_nearing and growth < _FAST_GROWTH * limit and not (is_starved or is_stalling),
    )


def _is_pinned(sample: Sample, limit: int | None) -> bool:
    return bool(limit and sample.cpu and sample.cpu >= _NEAR * limit)


def _rss_rise(before: Sample, last: Sample) -> int:
    if before.unreclaimable is None or last.unreclaimable is None:
        return 0
    return last.unreclaimable - before.unreclaimable
