"""Which checkpoints to write in a round, so that writes are spread evenly and none is late."""

import heapq
import math
from collections.abc import Collection
from typing import Final, NamedTuple

from vpa_core.api.meta import Key

# Small clusters can afford to save every round.
_LEAST_PER_ROUND: Final = 10


class Unsaved(NamedTuple):
    """Sorts by what a crash would cost: a kill, then a history with no checkpoint, then the oldest."""

    has_no_kill: bool
    has_checkpoint: bool
    since: float
    vpa: Key
    container: str


def due(
    unsaved: Collection[Unsaved], histories: int, interval: float, period: float, now: float
) -> list[Unsaved]:
    """An even share of all `histories`, plus any that the next round would find over `period` behind."""
    share = max(_LEAST_PER_ROUND, math.ceil(histories * interval / period))
    # Half a round of slack keeps jitter from pulling the next round's share forward.
    late = now - period + interval * 1.5
    overdue = sorted(entry for entry in unsaved if entry.since <= late or not entry.has_no_kill)
    others = [entry for entry in unsaved if entry.since > late and entry.has_no_kill]
    return overdue + heapq.nsmallest(share - len(overdue), others)
