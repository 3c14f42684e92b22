"""The highest use that any replica has had lately. A histogram cannot tell: its weights decay."""

from typing import Final

from recommender.history.tuning import DAY

PEAK_DAYS: Final = 14
"""Two weekly cycles. A checkpoint's histograms forget a day's samples in about as long."""

Peaks = tuple[tuple[int, int], ...]
"""Day and amount, oldest first. A peak goes once a later one passes it, so the first is the highest."""


def with_sample(peaks: Peaks, time: float, used: int) -> Peaks:
    day = int(time // DAY)
    if peaks and peaks[-1][0] >= day and peaks[-1][1] >= used:
        return peaks
    return merged(peaks, ((day, used),))


def merged(one: Peaks, other: Peaks) -> Peaks:
    """The peaks may be in any order of time, because samples from Prometheus come pod by pod."""
    kept: list[tuple[int, int]] = []
    for peak in sorted((*one, *other), reverse=True):
        if not kept or (peak[1] > kept[-1][1] and peak[0] >= kept[0][0] - PEAK_DAYS):
            kept.append(peak)
    return tuple(reversed(kept))


def highest(peaks: Peaks) -> int:
    return peaks[0][1] if peaks else 0
