"""The annotations that tell podfit's resizes of a pod from manual ones, and record a manual size."""

import zlib
from collections.abc import Collection
from typing import Final

from vpa_core.api.codec import decode_or_none, encode
from vpa_core.api.meta import View, Whole
from vpa_core.api.pod import Pod, Resources
from vpa_core.api.quantity import CPU, MEMORY, check_not_negative

GIVEN_ANNOTATION: Final = "podfit/given-size"
MANUAL_ANNOTATION: Final = "podfit/manual-resize"


class GivenSize(View, frozen=True):
    """The size that podfit last asked for or accepted. It is written before the resize."""

    checksum: int
    generation: Whole
    """The pod's, when this was written. While that has not moved, nobody has resized the pod."""


class ManualResize(View, frozen=True):
    """A floor for this pod. The updater removes it when its time is up."""

    at: Whole
    containers: dict[str, Resources]

    def __post_init__(self) -> None:
        for size in self.containers.values():
            check_not_negative(size.requests, size.limits)


def given_size(pod: Pod) -> GivenSize | None:
    return decode_or_none(pod.metadata.annotations.get(GIVEN_ANNOTATION), GivenSize)


def manual_resize(pod: Pod) -> ManualResize | None:
    return decode_or_none(pod.metadata.annotations.get(MANUAL_ANNOTATION), ManualResize)


def given_size_to_record(pod: Pod, goal: Pod) -> dict[str, str]:
    return {GIVEN_ANNOTATION: encode(GivenSize(size_checksum(goal), generation_of(pod))).decode()}


def generation_of(pod: Pod) -> int:
    """Every change of a pod's spec raises it from 1. Those made by `kubectl debug` are left out."""
    return max(pod.metadata.generation - len(pod.spec.ephemeral_containers), 0)


def size_checksum(pod: Pod, names: Collection[str] | None = None) -> int:
    """Of the CPU and memory of these containers, or of all."""
    amounts: list[int | None] = []
    for container in pod.long_running:
        if names is None or container.name in names:
            requests, limits = container.resources.requests, container.resources.limits
            amounts += requests.get(CPU), requests.get(MEMORY), limits.get(CPU), limits.get(MEMORY)
    return zlib.crc32(encode(amounts))
