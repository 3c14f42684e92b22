"""The annotations that record a pod as it reached the webhook: its resources and its containers."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Final

from vpa_core.api.annotations import BOOST_PREFIX, OBSERVED_CONTAINERS
from vpa_core.api.codec import decode_or_none, encode
from vpa_core.api.meta import View
from vpa_core.api.pod import Container, Pod, Resources
from vpa_core.api.quantity import NO_AMOUNTS, RESOURCES, Amounts
from vpa_core.state.manual_resize import size_checksum

ORIGINALS_ANNOTATION: Final = "podfit/original-resources"

_CONTAINER_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Originals(View, frozen=True):
    containers: dict[str, Resources]
    pod: Resources | None = None
    node_name: str = ""
    """Set if the pod named its node itself, as its replacement then will."""
    unboosted: dict[str, Amounts] | None = None
    """For boosted containers that came with no CPU request: where to return if the VPA is gone."""
    given: int = 0
    """A checksum of the CPU and memory that the webhook gave these containers."""


def read_originals(pod: Pod) -> Originals | None:
    text = pod.metadata.annotations.get(ORIGINALS_ANNOTATION)
    return _decode_originals(text) if text else None


@lru_cache(maxsize=1024)
def _decode_originals(text: str) -> Originals | None:
    originals = decode_or_none(text, Originals)
    if originals is None:
        return None
    parts = [*originals.containers.values(), originals.pod or Resources()]
    parts += map(Resources, (originals.unboosted or {}).values())
    return originals if all(map(_is_valid, parts)) else None


def format_originals(
    submitted: Pod, *, given: Pod | None = None, unboosted: dict[str, Amounts] | None = None
) -> str:
    """`given` is the pod as it leaves the webhook."""
    containers = {c.name: _cpu_and_memory(c.resources) for c in submitted.long_running}
    originals = Originals(
        containers,
        pod=submitted.spec.resources and _cpu_and_memory(submitted.spec.resources),
        node_name=given.spec.node_name if given else "",
        unboosted=unboosted or None,
        given=size_checksum(given, containers) if given else 0,
    )
    return encode(originals).decode()


def is_sized_already(pod: Pod) -> bool:
    """Whether a new pod has been through the webhook, and is not an edited copy of one that has."""
    originals = read_originals(pod)
    return originals is not None and originals.given == size_checksum(pod, originals.containers)


def read_boost_annotation(pod: Pod, container: str) -> Resources | None:
    """None if it is absent or malformed."""
    resources = decode_or_none(pod.metadata.annotations.get(BOOST_PREFIX + container), Resources)
    return resources if resources and _is_valid(resources) else None


def format_boost_annotation(submitted: Resources) -> str:
    """Upstream's format, which always has both keys."""
    kept = _cpu_and_memory(submitted)
    return encode({"requests": kept.requests, "limits": kept.limits}).decode()


def observed_names(pod: Pod) -> frozenset[str] | None:
    """The containers that the webhook saw; None if the pod does not say, or not in a valid form."""
    text = pod.metadata.annotations.get(OBSERVED_CONTAINERS)
    return None if text is None else _split_names(text)


@lru_cache(maxsize=1024)
def _split_names(text: str) -> frozenset[str] | None:
    names = text.split(", ") if text else []
    return frozenset(names) if all(map(_CONTAINER_NAME.fullmatch, names)) else None


def format_observed(containers: Iterable[Container]) -> str:
    return ", ".join([container.name for container in containers])


def _is_valid(resources: Resources) -> bool:
    for resource in RESOURCES:
        request, limit = resources.requests.exact(resource) or 0, resources.limits.exact(resource)
        if request < 0 or (limit is not None and limit < request):
            return False
    return True


def _cpu_and_memory(resources: Resources) -> Resources:
    return Resources(only_cpu_and_memory(resources.requests), only_cpu_and_memory(resources.limits))


def only_cpu_and_memory(amounts: Amounts) -> Amounts:
    written = amounts.as_written()
    if not (kept := written.keys() & RESOURCES):
        return NO_AMOUNTS  # the encoder leaves out a field that is its default itself
    return amounts if len(kept) == len(written) else Amounts.parse({r: written[r] for r in sorted(kept)})
