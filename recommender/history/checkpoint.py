"""A history as a VerticalPodAutoscalerCheckpoint: upstream's v3 status, and an annotation for the rest."""

import heapq
import math
from datetime import datetime
from typing import Annotated, Final, Literal

import msgspec

from recommender.history.aggregate import History, Replica, SavedState
from recommender.history.histogram import BUCKETS, Histogram
from recommender.history.oom import LATEST_TIME, KillLog, OomFloor, Seconds
from recommender.history.peaks import Peaks, merged, with_sample
from recommender.history.tuning import DAY, Tuning
from vpa_core.api.codec import Malformed, decode, decode_or_none
from vpa_core.api.meta import api_time

VERSION: Final = "v3"
EXTRAS_ANNOTATION: Final = "podfit/history"
# Annotations are limited to 256 KiB. Further open peaks are saved as if their windows had closed.
MAX_OPEN_PEAKS: Final = 200

_LARGEST_WEIGHT: Final = 10000
_NO_STATE: Final = msgspec.Raw()

_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_Bucket = Annotated[int, msgspec.Meta(ge=0, lt=BUCKETS)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Day = Annotated[int, msgspec.Meta(ge=0, le=int(LATEST_TIME // DAY))]
# These two keep growing after they are loaded, and still have to fit when they are saved.
_Samples = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_Weight = Annotated[float, msgspec.Meta(ge=0, le=1e200)]


class BadCheckpoint(ValueError):
    pass


class StoredHistogram(msgspec.Struct, rename="camel", omit_defaults=True):
    reference_timestamp: _Time | None = None
    bucket_weights: dict[_Bucket, _Count] | None = None
    total_weight: _Weight = 0.0


class CheckpointStatus(msgspec.Struct, rename="camel", omit_defaults=True):
    version: str = ""
    last_update_time: _Time | None = None
    first_sample_start: _Time | None = None
    last_sample_start: _Time | None = None
    total_samples_count: _Samples = 0
    cpu_histogram: StoredHistogram = msgspec.field(default_factory=StoredHistogram)
    memory_histogram: StoredHistogram = msgspec.field(default_factory=StoredHistogram)


class OpenPeak(msgspec.Struct, array_like=True):
    pod: str
    window_end: Seconds
    usage: _Count
    oom: _Count


class Extras(msgspec.Struct, rename="camel", omit_defaults=True):
    """What v3 has no field for. `saved_at` and `samples` tie it to the status that it was written with."""

    version: Literal[1]
    saved_at: int
    samples: int
    active_at: Seconds = 0.0
    peaks: list[OpenPeak] = []
    weighed_until: Seconds = 0.0
    """The end of the latest window in the memory histogram, if that is more than a day ahead."""
    kills: KillLog | None = None
    floor: OomFloor | None = None
    cpu_peaks: tuple[tuple[_Day, _Count], ...] = ()
    memory_peaks: tuple[tuple[_Day, _Count], ...] = ()
    estimator_state: msgspec.Raw = msgspec.field(default=_NO_STATE, name="adaptive")
    """Has a version of its own, and is read apart, so that a fault in it does not lose the kills."""


def save(history: History, now: float) -> tuple[CheckpointStatus, str]:
    """The checkpoint's status, and the value of its extras annotation."""
    peaks = _open_peaks(history, now)
    # Upstream opens new windows after a restart, and would count these peaks twice.
    closed = history.memory.copy()
    for peak in peaks:
        closed.subtract(max(peak.usage, peak.oom), 1.0, peak.window_end)
    status = CheckpointStatus(
        version=VERSION,
        last_update_time=_to_datetime(now),
        first_sample_start=_to_datetime(history.first_sample),
        last_sample_start=_to_datetime(history.last_sample),
        total_samples_count=history.samples,
        cpu_histogram=_store(history.cpu),
        memory_histogram=_store(closed),
    )
    extras = Extras(
        version=1,
        saved_at=int(now),
        samples=history.samples,
        active_at=history.active_at,
        peaks=peaks,
        weighed_until=history.memory.newest if history.memory.newest > now + DAY else 0.0,
        kills=history.kills if history.kills.last or history.kills.horizon else None,
        floor=history.floor,
        cpu_peaks=history.cpu_peaks,
        memory_peaks=history.memory_peaks,
        estimator_state=msgspec.Raw(state.encode()) if (state := history.estimator_state) else _NO_STATE,
    )
    return status, msgspec.json.encode(extras).decode()


def load(
    status_json: bytes | msgspec.Raw, annotation: str | None, tuning: Tuning, now: float = math.inf
) -> History:
    """Rebuild a history from a checkpoint's status and extras annotation. Raises BadCheckpoint."""
    try:
        status = decode(status_json, CheckpointStatus)
    except Malformed as error:
        raise BadCheckpoint(f"its status is invalid: {error}") from error
    if status.version != VERSION:
        raise BadCheckpoint(f"its version is {status.version!r}, and only {VERSION!r} can be read")

    history = History(tuning)
    _restore(history.cpu, status.cpu_histogram)
    _restore(history.memory, status.memory_histogram)
    history.first_sample = _to_seconds(status.first_sample_start)
    history.last_sample = _to_seconds(status.last_sample_start)
    history.samples = status.total_samples_count
    saved_at = _to_seconds(status.last_update_time) or 0.0
    history.active_at = history.last_sample or saved_at

    # If the annotation is damaged or of a later release, the v3 fields are still good.
    extras = decode_or_none(annotation, Extras)
    if extras and (extras.saved_at, extras.samples) == (saved_at, history.samples):
        _restore_extras(history, extras)
    else:
        # Upstream wrote this status, and has dealt with the kills before it.
        history.kills.horizon = saved_at
    _check_dates(history, saved_at, tuning, now)
    history.cpu_peaks = history.cpu_peaks or _top_bucket(history.cpu, history.active_at)
    history.memory_peaks = history.memory_peaks or _top_bucket(history.memory, history.active_at)
    return history


def _check_dates(history: History, saved_at: float, tuning: Tuning, now: float) -> None:
    """Weights from far ahead cannot be told from the rest, and would outweigh every new sample."""
    cpu, memory = history.cpu, history.memory
    # A reference is a sample's time, rounded to a half-life. A peak counts at the end of its window.
    cpu.newest = max(history.last_sample or 0, (cpu.reference or 0) - cpu.half_life)
    first_window = (memory.reference or 0) - memory.half_life
    window = max(tuning.peak_interval, memory.newest - saved_at)
    if (latest := max(saved_at, cpu.newest, first_window - window)) > now + DAY:
        raise BadCheckpoint(f"it is dated {api_time(latest):%Y-%m-%d}, in the future; check the clocks")


def _top_bucket(histogram: Histogram, time: float) -> Peaks:
    """The highest use according to a histogram, for a checkpoint that has no peaks."""
    _, high = histogram.live_range()
    return with_sample((), max(time, 0), histogram.scale.ends[high - 1]) if high else ()


def _open_peaks(history: History, now: float) -> list[OpenPeak]:
    peaks = [
        OpenPeak(pod, replica.window_end, replica.usage_peak, replica.oom_peak)
        for pod, replica in history.replicas.items()
        if replica.window_end is not None and now < replica.window_end
    ]
    if len(peaks) > MAX_OPEN_PEAKS:
        return heapq.nlargest(MAX_OPEN_PEAKS, peaks, key=lambda peak: max(peak.usage, peak.oom))
    return peaks


def _restore_extras(history: History, extras: Extras) -> None:
    history.active_at = max(history.active_at, extras.active_at)
    history.memory.newest = extras.weighed_until
    history.kills = extras.kills or KillLog()
    history.floor = extras.floor
    history.cpu_peaks = merged(extras.cpu_peaks, ())
    history.memory_peaks = merged(extras.memory_peaks, ())
    history.estimator_state = SavedState(bytes(extras.estimator_state)) if extras.estimator_state else None
    for peak in extras.peaks:
        replica = Replica(window_end=peak.window_end, usage_peak=peak.usage, oom_peak=peak.oom)
        if history.last_sample is not None:
            replica.counted_at = history.last_sample
        history.replicas[peak.pod] = replica
        history.memory.add(replica.peak, 1.0, peak.window_end)


def _store(histogram: Histogram) -> StoredHistogram:
    low, high = histogram.live_range()
    weights: list[float] = histogram.weights[low:high].tolist()
    ratio = _LARGEST_WEIGHT / max(weights, default=1.0)
    rounded = {low + offset: math.floor(weight * ratio + 0.5) for offset, weight in enumerate(weights)}
    return StoredHistogram(
        reference_timestamp=_to_datetime(histogram.reference),
        bucket_weights={bucket: weight for bucket, weight in rounded.items() if weight} or None,
        total_weight=histogram.total or 0.0,
    )


def _restore(histogram: Histogram, stored: StoredHistogram) -> None:
    histogram.reference = _to_seconds(stored.reference_timestamp)
    weights = stored.bucket_weights or {}
    if stored_sum := sum(weights.values()):
        ratio = stored.total_weight / stored_sum
        histogram.weights[list(weights)] = [weight * ratio for weight in weights.values()]
        histogram.total = stored.total_weight


def _to_datetime(seconds: float | None) -> datetime | None:
    return None if seconds is None else api_time(seconds)


def _to_seconds(time: datetime | None) -> float | None:
    """Go's zero time, in year 1, means unset."""
    if time is None or time.year == 1:
        return None
    if not 0 <= time.timestamp() <= LATEST_TIME:
        raise BadCheckpoint(f"its time {time.isoformat()} is out of range")
    return time.timestamp()
