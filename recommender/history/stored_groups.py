"""The histories of groups as an annotation of the checkpoint: some 20 bytes for each."""

from typing import Annotated, Final, Literal

import msgspec

from recommender.history.groups import MOST_GROUPS, Group, Groups
from recommender.history.oom import Seconds
from recommender.history.tuning import MAX_AMOUNT, MIB, Tuning
from vpa_core.state.packed import pack, unpack

GROUPS_ANNOTATION: Final = "podfit/pod-history"
LONGEST: Final = 180 * 1024
"""An object's annotations may have 256 KiB together."""

# Four samples stand for the CPU histogram. Each pair is where one is taken, and where its share ends, counted
# from the top in multiples of the share that is above the target percentile. The last has the rest.
_SKETCH: Final = ((0.35, 0.7), (1.0, 1.4), (2.0, 3.0), (5.0, float("inf")))
# Packing thousands of groups takes longer than a round, so 5,000 are packed once in ten rounds.
_PACKED_A_ROUND: Final = 500

_Number = Annotated[int, msgspec.Meta(ge=0, le=MAX_AMOUNT)]
_Mebibytes = Annotated[int, msgspec.Meta(ge=0, le=MAX_AMOUNT // MIB)]


class _Row(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    unseen_minutes: _Number
    observed: _Number
    cpu_minutes: _Number
    cpu: tuple[_Number, _Number, _Number, _Number]
    peak: _Mebibytes
    last_peak: _Mebibytes
    floor: _Mebibytes = 0
    is_floor_new: bool = False
    surge: _Number = 0
    surge_minutes: _Number = 0


class _Stored(msgspec.Struct, rename="camel"):
    """Keys and rows are apart, because that compresses better."""

    version: Literal[1]
    scope: str
    seen_at: Seconds
    percentile: Annotated[float, msgspec.Meta(ge=0, le=1)]
    keys: Annotated[list[Annotated[str, msgspec.Meta(max_length=8)]], msgspec.Meta(max_length=MOST_GROUPS)]
    rows: list[_Row]


def save(groups: Groups, tuning: Tuning) -> str:
    """If they do not all fit, those with the least history are left out."""
    if groups.saved and groups.rounds - groups.saved_in < len(groups.by_key) // _PACKED_A_ROUND:
        return groups.saved
    percentile = tuning.cpu.target_percentile
    fractions = [max(1 - at * (1 - percentile), 0.0) for at, _ in _SKETCH]
    latest = max((group.seen_at for group in groups.by_key.values()), default=0.0)
    kept = sorted(groups.by_key.items(), key=lambda item: (not item[1].floor, -item[1].observed))
    keys, rows = [key for key, _ in kept], [_row(group, fractions, latest) for _, group in kept]
    while len(text := pack(_Stored(1, groups.scope, latest, percentile, keys, rows))) > LONGEST:
        count = len(keys) * LONGEST * 49 // (len(text) * 50)
        del keys[count:], rows[count:]
    groups.saved, groups.saved_in = text, groups.rounds
    return text


def load(text: str | None, tuning: Tuning) -> Groups | None:
    """None for one that is damaged or of a later release. The groups then learn again."""
    stored = unpack(text, _Stored) if text else None
    if stored is None:
        return None
    ends = [min(end * (1 - stored.percentile), 1.0) for _, end in _SKETCH[:-1]]
    shares = [end - start for start, end in zip([0.0, *ends], [*ends, 1.0], strict=True)]
    groups = Groups(stored.scope)
    for key, row in zip(stored.keys, stored.rows, strict=False):
        seen_at = max(stored.seen_at - row.unseen_minutes * 60, 0.0)
        if group := groups.get(key, seen_at, tuning):
            _restore(group, row, shares, tuning)
    return groups


def _row(group: Group, fractions: list[float], latest: float) -> _Row:
    surge_minutes = max(int(group.surge_until - group.seen_at) // 60, 0)
    first, second, third, fourth = group.cpu.percentiles(fractions)
    return _Row(
        unseen_minutes=_coarse(int(latest - group.seen_at) // 60),
        observed=_coarse(int(group.observed)),
        cpu_minutes=_coarse(round(group.cpu_minutes)),
        cpu=(first, second, third, fourth),
        peak=_coarse(-(-group.peak // MIB)),
        last_peak=_coarse(-(-group.last_peak // MIB)),
        floor=-(-group.floor // MIB),
        is_floor_new=group.is_floor_new,
        surge=group.surge if surge_minutes else 0,
        surge_minutes=surge_minutes,
    )


def _restore(group: Group, row: _Row, shares: list[float], tuning: Tuning) -> None:
    group.add(group.seen_at, None, row.peak * MIB, tuning)
    group.observed, group.last_peak = row.observed, row.last_peak * MIB
    group.floor, group.is_floor_new = row.floor * MIB, row.is_floor_new
    group.surge, group.surge_until = row.surge, group.seen_at + row.surge_minutes * 60
    for edge, share in zip(row.cpu, shares, strict=True):
        if edge and row.cpu_minutes:
            group.cpu.add(edge - 1, row.cpu_minutes * share, group.seen_at)


def _coarse(number: int) -> int:
    """Up to seven significant bits, so that many groups share a value."""
    step = 1 << max(number.bit_length() - 7, 0)
    return -(-number // step) * step
