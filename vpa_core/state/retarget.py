"""What the updater records when it changes an HPA's target.

The record is on the HPA or its ScaledObject, so it changes in the same write as the target, and outlives the
VPA. The VPA has a mark of its own, which outlives an HPA that someone replaces.
"""

from typing import Annotated, Final, Literal

from msgspec import Meta

from vpa_core.api.codec import decode_or_none
from vpa_core.api.meta import View, Whole
from vpa_core.api.neighbours import UTILIZATION, Hpa, ResourceMetric
from vpa_core.api.quantity import MAX_AMOUNT
from vpa_core.api.vpa import Vpa

TARGETS_ANNOTATION: Final = "podfit/original-targets"
MARK_ANNOTATION: Final = "podfit/retarget-state"

_Percent = Annotated[int, Meta(ge=1, le=100)]
_Amount = Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]


class Retarget(View, frozen=True):
    """One metric whose target podfit has changed."""

    vpa: str
    resource: str
    original: _Percent
    target: _Percent
    """The utilization for which pods are sized."""
    submitted: _Amount
    """The request that `original` was written for."""
    container: str = ""
    usage: _Amount = 0
    """While pods change size, the HPA has this AverageValue target, which no request affects."""
    since: Whole = 0
    """When they began to."""
    lowered_at: Whole = 0
    """When `target` last had to fall."""

    def is_in_force(self, metric: ResourceMetric) -> bool:
        """Otherwise someone else has changed the target since."""
        if (metric.container, metric.name) != (self.container, self.resource):
            return False
        target = metric.target
        if target.type == UTILIZATION:
            return not self.usage and target.average_utilization == self.target
        return target.average_value is not None and target.average_value.amount(self.resource) == self.usage


class Mark(View, frozen=True):
    state: Literal["started", "stopped", "refused"]
    message: Annotated[str, Meta(max_length=1000)] = ""


def read_retargets(hpa: Hpa) -> tuple[Retarget, ...]:
    text = hpa.source.metadata.annotations.get(TARGETS_ANNOTATION)
    return decode_or_none(text, tuple[Retarget, ...]) or ()


def read_mark(vpa: Vpa) -> Mark | None:
    return decode_or_none(vpa.metadata.annotations.get(MARK_ANNOTATION), Mark)
