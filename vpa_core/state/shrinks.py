"""The annotations that say which shrinks the updater has found to be safe."""

import zlib
from collections.abc import Mapping
from typing import Annotated, Final

from msgspec import Meta

from vpa_core.api.codec import decode_or_none, encode
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MAX_AMOUNT
from vpa_core.api.vpa import Vpa

EARNED_ANNOTATION: Final = "podfit/earned-cpu"
"""On a Guaranteed pod: by container, the millicores down to which it has been stepped."""
GUARD_PASSED_ANNOTATION: Final = "podfit/guard-passed"
"""On a VPA, for as long as its shrink guard says that the workload is healthy."""

EarnedCpu = dict[str, Annotated[int, Meta(ge=1, le=MAX_AMOUNT)]]


def earned_cpu(pod: Pod) -> EarnedCpu:
    """A limit that has risen again, or whose step was taken back, has to earn its way down anew."""
    stored = decode_or_none(pod.metadata.annotations.get(EARNED_ANNOTATION), EarnedCpu) or {}
    return {
        container.name: max(stored[container.name], container.resources.limits.get(CPU, 0))
        for container in pod.long_running
        if container.name in stored
    }


def format_earned_cpu(earned: Mapping[str, int]) -> str:
    return encode(earned).decode()


def guard_checksum(expression: str) -> str:
    """A pass does not carry over to an edited expression."""
    return f"{zlib.crc32(expression.encode()):08x}"


def has_guard_passed(vpa: Vpa, expression: str) -> bool:
    return vpa.metadata.annotations.get(GUARD_PASSED_ANNOTATION) == guard_checksum(expression)
