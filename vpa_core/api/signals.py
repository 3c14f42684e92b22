"""What a running container has lately used and gone without, from its kubelet or from the metrics API."""

from collections.abc import Mapping, Sequence
from typing import Final

from msgspec import Struct

HISTORY_SECONDS: Final = 600.0
"""How far back the samples go."""


class Sample(Struct, frozen=True, gc=False):
    """Rates cover the `window` seconds up to `at`. What the source does not report is None."""

    at: float
    """By podfit's clock, so that a node's skew does not matter."""
    window: float
    working_set: int
    cpu: int | None = None
    """In millicores."""
    unreclaimable: int | None = None
    """RSS and shared memory: the working set without its page cache."""
    memory_stall: float | None = None
    """The share of the time in which all of its tasks waited for memory."""


class Throttling(Struct, frozen=True, gc=False):
    at: float
    window: float
    share: float
    """Throttled CFS periods, as a share of all the periods that the window had room for."""


class Signals(Struct, frozen=True):
    """Of one container since it last started, the oldest first. No sample is repeated."""

    samples: Sequence[Sample] = ()
    throttling: Sequence[Throttling] = ()
    """Empty if its kubelet cannot be read, or if it has no CPU limit."""
    lag: float = 20.0
    """The longest that a change of use takes to show in a sample that podfit has."""


PodSignals = Mapping[str, Signals]
"""By container."""
