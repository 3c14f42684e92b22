"""The annotation in which the webhook says why a new pod did not get its whole size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from vpa_core.api.codec import decode_or_none, encode
from vpa_core.api.pod import Pod

ADJUSTMENTS_ANNOTATION: Final = "podfit/trims"


@dataclass(frozen=True, slots=True)
class Adjustment:
    """Why a size differs from the one that was asked for."""

    reason: str
    message: str


def read_adjustments(pod: Pod) -> list[Adjustment]:
    """Anyone who may create a pod can write these."""
    return decode_or_none(pod.metadata.annotations.get(ADJUSTMENTS_ANNOTATION), list[Adjustment]) or []


def format_adjustments(adjustments: Sequence[Adjustment]) -> str:
    return encode(adjustments).decode()
