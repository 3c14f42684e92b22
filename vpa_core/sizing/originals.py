"""What a pod asked for before it was sized, kept in its annotations, and which containers are ours."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Final

from vpa_core.api.annotations import BOOST_PREFIX, IN_PLACE_UPDATED, OBSERVED_CONTAINERS, UPDATES
from vpa_core.api.codec import Malformed, decode, encode
from vpa_core.api.meta import View
from vpa_core.api.pod import Container, Pod, Resources
from vpa_core.api.quantity import NO_AMOUNTS, RESOURCES, Amounts
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.layout import POD, STEP, Layout, Size, size_in, with_resources, with_sizes
from vpa_core.sizing.options import SizingOptions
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
    try:
        originals = decode(text, Originals)
    except Malformed:
        return None
    parts = [*originals.containers.values(), originals.pod or Resources()]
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


def originals_to_record(pod: Pod) -> dict[str, str]:
    """The annotation that a running pod needs before its first resize."""
    return {} if read_originals(pod) else {ORIGINALS_ANNOTATION: format_originals(as_submitted(pod))}


def read_boost_annotation(pod: Pod, container: str) -> Resources | None:
    """None if it is absent or malformed."""
    text = pod.metadata.annotations.get(BOOST_PREFIX + container)
    try:
        resources = decode(text, Resources) if text else None
    except Malformed:
        return None
    return resources if resources and _is_valid(resources) else None


def format_boost_annotation(submitted: Resources) -> str:
    """Upstream's format, which always has both keys."""
    kept = _cpu_and_memory(submitted)
    return encode({"requests": kept.requests, "limits": kept.limits}).decode()


def _is_valid(resources: Resources) -> bool:
    sizes = (size_in(resources, resource) for resource in RESOURCES)
    return all(0 <= (request or 0) <= (request or 0 if limit is None else limit) for request, limit in sizes)


def _cpu_and_memory(resources: Resources) -> Resources:
    return Resources(_only_cpu_and_memory(resources.requests), _only_cpu_and_memory(resources.limits))


def _only_cpu_and_memory(amounts: Amounts) -> Amounts:
    written = amounts.as_written()
    if not (kept := written.keys() & RESOURCES):
        return NO_AMOUNTS  # the encoder leaves out a field that is its default itself
    return amounts if len(kept) == len(written) else Amounts.parse({r: written[r] for r in sorted(kept)})


def submitted_resources(pod: Pod, container: Container) -> Resources:
    """One container of `as_submitted`, at a fraction of the cost."""
    originals = read_originals(pod)
    recorded = originals.containers.get(container.name) if originals else None
    return recorded or read_boost_annotation(pod, container.name) or container.resources


def submitted_sizes(pods: Iterable[Pod]) -> Iterator[tuple[str, Resources]]:
    """By container, for each template behind these pods. Upstream does not record what it replaced."""
    seen: set[object] = set()
    for pod in pods:
        text = pod.metadata.annotations.get(ORIGINALS_ANNOTATION)
        if (kind := text or pod.spec.containers + pod.spec.init_containers) in seen:
            continue
        seen.add(kind)
        if not was_sized_by_upstream(pod):
            yield from ((c.name, submitted_resources(pod, c)) for c in pod.long_running)


def was_sized_by_upstream(pod: Pod) -> bool:
    annotations = pod.metadata.annotations
    if originals := read_originals(pod):
        return not originals.given and UPDATES in annotations
    return UPDATES in annotations or IN_PLACE_UPDATED in annotations


def as_submitted(pod: Pod) -> Pod:
    """The pod with the CPU and memory that it had on reaching the webhook."""
    if not pod.metadata.annotations:
        return pod
    originals = read_originals(pod)
    recorded = {POD: originals.pod} if originals and originals.pod else {}
    for container in pod.long_running:
        resources = originals.containers.get(container.name) if originals else None
        if resources := resources or read_boost_annotation(pod, container.name):
            recorded[container.name] = resources
    return with_resources(pod, recorded, _restored)


def _restored(present: Resources, recorded: Resources) -> Resources:
    def merged(now: Amounts, then: Amounts) -> Amounts:
        others = {name: text for name, text in now.as_written().items() if name not in RESOURCES}
        return Amounts.parse(_only_cpu_and_memory(then).as_written() | others)

    return Resources(merged(present.requests, recorded.requests), merged(present.limits, recorded.limits))


def as_running(pod: Pod) -> Pod:
    """The pod with the resources that its containers really have, as near as a resize can say it."""
    sizes: dict[str, Layout] = {resource: {} for resource in RESOURCES}
    for container in pod.long_running:
        for resource in RESOURCES:
            spec = size_in(container.resources, resource)
            request, limit = size_in(pod.effective_resources(container), resource)
            # A resize can remove neither a request nor a limit.
            if request is None and spec.request is not None:
                request = min(spec.request, STEP[resource])
            sizes[resource][container.name] = Size(request, spec.limit if limit is None else limit)
    return with_sizes(pod, sizes)


def observed_names(pod: Pod) -> frozenset[str] | None:
    """The containers that the webhook saw; None if the pod does not say, or not legibly."""
    text = pod.metadata.annotations.get(OBSERVED_CONTAINERS)
    return None if text is None else _split_names(text)


@lru_cache(maxsize=1024)
def _split_names(text: str) -> frozenset[str] | None:
    names = text.split(", ") if text else []
    return frozenset(names) if all(map(_CONTAINER_NAME.fullmatch, names)) else None


def observed_containers(pod: Pod, options: SizingOptions) -> tuple[Container, ...]:
    containers = pod.long_running if options.native_sidecars else pod.spec.containers
    names = observed_names(pod)
    return containers if names is None else tuple(c for c in containers if c.name in names)


def managed_containers(pod: Pod, vpa: Vpa, options: SizingOptions) -> tuple[Container, ...]:
    return tuple(c for c in observed_containers(pod, options) if not vpa.policy_for(c.name).is_off)
