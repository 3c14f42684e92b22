"""Holds: sizes at which the updater pins a workload after its recommendation did harm.

They are kept in an annotation on the VPA, so that the webhook obeys them too and a restart forgets none.
Only the updater sets and releases them.
"""

from collections.abc import Sequence
from typing import Final, Literal

from msgspec.structs import replace

from vpa_core.api.codec import Malformed, decode, encode
from vpa_core.api.meta import Annotations, View, Whole
from vpa_core.api.quantity import Amounts
from vpa_core.api.vpa import Vpa

HOLDS_ANNOTATION: Final = "podfit/holds"


class Hold(View, frozen=True):
    container: str
    bound: Literal["ceiling", "floor"]
    requests: Amounts
    target: Amounts
    """The recommendation that did the harm."""
    since: Whole
    nodes: str = ""
    """For a ceiling: a fingerprint of the nodes that had no room."""
    is_refused: bool = False
    """The other size was never created, so the nodes have no say in this hold."""
    is_submitted: bool = False
    """The floor is each pod's submitted size, limit included. `requests` is that of the harmed pod."""
    until: Whole = 0
    """For a floor that lasts longer than a day."""


def read_holds(vpa: Vpa) -> tuple[Hold, ...]:
    """An annotation that does not decode holds nothing; the updater reports and replaces it."""
    text = vpa.metadata.annotations.get(HOLDS_ANNOTATION)
    try:
        return decode(text, tuple[Hold, ...]) if text else ()
    except Malformed:
        return ()


def format_holds(holds: Sequence[Hold]) -> str | None:
    return encode(holds).decode() if holds else None


def with_holds(vpa: Vpa, holds: Sequence[Hold]) -> Vpa:
    """The VPA as it will be once these holds are stored."""
    annotations = {**vpa.metadata.annotations, HOLDS_ANNOTATION: format_holds(holds) or ""}
    return replace(vpa, metadata=replace(vpa.metadata, annotations=Annotations.kept(annotations)))
