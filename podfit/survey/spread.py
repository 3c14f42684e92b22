"""How the sizes of a workload's pods differ, and what sizing them apart would free."""

import math
import statistics
from collections.abc import Sequence
from typing import Final

from podfit.kubectl.output import Data, amount, counted
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.sizing.constraints.types import Desired
from vpa_core.sizing.result import HPA_REASONS

# The recommender's default pod minimum, and its extra room for a small replica's memory.
_MINIMUM: Final = {CPU: 25, MEMORY: 250 * 2**20}
_MARGIN: Final = {CPU: 1.0, MEMORY: 1.5}
# Less than this may be the chance of one sample, and is not worth a setting.
_LEAST_SHARE: Final = 0.2
_LEAST_GAIN: Final = {CPU: 200, MEMORY: 2**29}


class Spread(Data, frozen=True):
    """Of the pods' targets."""

    least: int
    median: int
    most: int
    own: int
    """How many pods do not have the workload's."""

    def describe(self, resource: str) -> str:
        least, median, most = (amount(resource, n) for n in (self.least, self.median, self.most))
        return f"{least} to {most}, median {median}; {counted(self.own, 'pod')} sized apart"


def spread_of(sizes: Sequence[Desired]) -> Spread | None:
    """None if all are sized with their workload."""
    if not (own := sum(size.is_own for size in sizes)):
        return None
    targets = [math.ceil(size.target) for size in sizes]
    return Spread(min(targets), statistics.median_low(targets), max(targets), own)


def gain_by_pod(replicas: Sequence[tuple[Desired, int]]) -> int:
    """An estimate from each pod's present use: the target suits the busy ones, and the rest need less."""
    free = [
        (size, used)
        for size, used in replicas
        if not size.is_tied and not (size.reason and size.reason.reason in HPA_REASONS)
    ]
    busy = sorted(used for _, used in free)[-1 - len(free) // 10] if free else 0
    if not busy:
        return 0
    resource, target = free[0][0].resource, free[0][0].recommended
    gain = 0
    for _, used in free:
        # What the target has over the busy pods' use is for peaks, which any pod may have.
        own = max(target - (busy - used), _MINIMUM[resource]) * _MARGIN[resource]
        gain += target - int(own if used > busy else min(own, target))
    return gain if gain >= max(_LEAST_GAIN[resource], target * len(free) * _LEAST_SHARE) else 0
