"""The annotation in which the updater records the limits that it raised before a kill or against throttling.

It is on the VPA, so that the webhook gives new pods those limits too, and a restart forgets none.
"""

from collections.abc import Collection
from typing import Annotated, Final

from msgspec import Meta

from vpa_core.api.codec import decode_or_none, encode
from vpa_core.api.meta import View, Whole
from vpa_core.api.quantity import MAX_AMOUNT
from vpa_core.api.vpa import Vpa

RESCUES_ANNOTATION: Final = "podfit/rescues"

_Amount = Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]


class Rescue(View, frozen=True):
    """Of one resource of one container, in any of the VPA's pods. Amounts are millicores or bytes."""

    container: str
    resource: Annotated[str, Meta(pattern="^(cpu|memory)$")]
    reason: str
    at: Whole
    """When a limit was last raised, or first could not be."""
    before: _Amount
    """The limit that was too low at first."""
    request: _Amount
    limit: _Amount
    """The most that a pod was given."""
    until: Whole
    """It is kept at least this long. Use that still needs it moves this on."""
    is_repeat: bool = False
    """The need came back soon after an earlier rescue had ended."""
    ended_at: Whole = 0
    ceiling: _Amount = 0
    """On all growth, so that the ordinary target does not feed a leak or a busy loop either."""
    ceiling_until: Whole = 0
    throttled_until: Whole = 0
    """A pod is throttled and could not be helped, so its use is only a lower bound of its need."""


def read_rescues(vpa: Vpa) -> tuple[Rescue, ...]:
    return decode_or_none(vpa.metadata.annotations.get(RESCUES_ANNOTATION), tuple[Rescue, ...]) or ()


def format_rescues(rescues: Collection[Rescue]) -> str | None:
    return encode(tuple(rescues)).decode() if rescues else None


def rescue_of(rescues: Collection[Rescue], container: str, resource: str) -> Rescue | None:
    return next((r for r in rescues if (r.container, r.resource) == (container, resource)), None)


def is_pinned(millicores: int, limit: int) -> bool:
    """Whether the limit holds this use down. Use far above it was measured under another limit."""
    return limit * 0.93 <= millicores <= limit * 1.15
