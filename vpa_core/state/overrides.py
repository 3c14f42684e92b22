"""Overrides: sizes at which the updater pins a workload after its recommendation did harm.

They are kept in an annotation on the VPA, so that the webhook obeys them too and a restart forgets none.
Only the updater sets and releases them.
"""

from collections.abc import Sequence
from typing import Final, Literal

from vpa_core.api.codec import decode_or_none, encode
from vpa_core.api.meta import View, Whole, annotated
from vpa_core.api.quantity import RESOURCES, Amounts, check_not_negative
from vpa_core.api.vpa import Vpa

OVERRIDES_ANNOTATION: Final = "podfit/holds"


class Override(View, frozen=True):
    container: str
    bound: Literal["ceiling", "floor"]
    requests: Amounts
    target: Amounts
    """The recommendation that did the harm."""
    since: Whole
    nodes: str = ""
    """For a ceiling: a fingerprint of the nodes that had no room."""
    is_refused: bool = False
    """The other size was never created, so a change of nodes does not end this override."""
    is_submitted: bool = False
    """The floor is each pod's submitted size, limit included. `requests` is that of the harmed pod."""
    until: Whole = 0
    """For a floor that lasts longer than a day."""
    group: str = ""
    """With `podfit/scope`, the key of the only group of pods that it holds."""

    def __post_init__(self) -> None:
        check_not_negative(self.requests, self.target)
        if not {*self.requests, *self.target}.issubset(RESOURCES):
            raise ValueError("only cpu and memory can be held")


def read_overrides(vpa: Vpa) -> tuple[Override, ...]:
    """An annotation that does not decode counts as none; the updater reports and replaces it."""
    return decode_or_none(vpa.metadata.annotations.get(OVERRIDES_ANNOTATION), tuple[Override, ...]) or ()


def format_overrides(overrides: Sequence[Override]) -> str | None:
    return encode(overrides).decode() if overrides else None


def with_overrides(vpa: Vpa, overrides: Sequence[Override]) -> Vpa:
    """The VPA as it will be once these overrides are stored."""
    return annotated(vpa, {OVERRIDES_ANNOTATION: format_overrides(overrides)})
