"""A pod as it was submitted and as it really runs, and which of its containers podfit sizes."""

from collections.abc import Iterable, Iterator

from vpa_core.api.annotations import IN_PLACE_UPDATED, UPDATES
from vpa_core.api.pod import Container, Pod, Resources
from vpa_core.api.quantity import RESOURCES, Amounts
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.layout import (
    LIMIT,
    NO_SIZE,
    POD,
    REQUEST,
    STEP,
    Layout,
    Size,
    container_total,
    layout_of,
    size_in,
    with_resources,
    with_sizes,
)
from vpa_core.sizing.options import SizingOptions
from vpa_core.state.originals import (
    ORIGINALS_ANNOTATION,
    Originals,
    format_originals,
    observed_names,
    only_cpu_and_memory,
    read_boost_annotation,
    read_originals,
)


def originals_to_record(pod: Pod) -> dict[str, str]:
    """The annotation that a running pod needs before its first resize."""
    return {} if read_originals(pod) else {ORIGINALS_ANNOTATION: format_originals(as_submitted(pod))}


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
    submitted = with_resources(pod, recorded, _restored)
    return _with_late_defaults(submitted, pod, originals) if originals and originals.pod else submitted


def _with_late_defaults(submitted: Pod, pod: Pod, originals: Originals) -> Pod:
    """The pod-level values that the server added after the webhook, as they would have been without it."""
    sizes: dict[str, Layout] = {}
    for resource in RESOURCES:
        layout, present = layout_of(submitted, resource), layout_of(pod, resource).get(POD, NO_SIZE)
        request, limit = layout.get(POD, NO_SIZE)
        if request is None and present.request is not None:
            # A request that was the whole limit stays so, whatever is injected later.
            asked = any(size.requests.get(resource) for size in originals.containers.values())
            is_whole = not asked and present.request == limit
            request = limit if is_whole else container_total(pod, layout, REQUEST) or limit
        if limit is None and present.limit is not None:
            limit = max(request or 0, container_total(pod, layout, LIMIT))
        sizes[resource] = {POD: Size(request, limit)}
    return with_sizes(submitted, sizes)


def _restored(present: Resources, recorded: Resources) -> Resources:
    def merged(now: Amounts, then: Amounts) -> Amounts:
        others = {name: text for name, text in now.as_written().items() if name not in RESOURCES}
        return Amounts.parse(only_cpu_and_memory(then).as_written() | others)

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


def observed_containers(pod: Pod, options: SizingOptions) -> tuple[Container, ...]:
    containers = pod.long_running if options.native_sidecars else pod.spec.containers
    names = observed_names(pod)
    return containers if names is None else tuple(c for c in containers if c.name in names)


def managed_containers(pod: Pod, vpa: Vpa, options: SizingOptions) -> tuple[Container, ...]:
    return tuple(c for c in observed_containers(pod, options) if not vpa.policy_for(c.name).is_off)
