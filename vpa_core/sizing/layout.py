"""One resource of a pod as plain numbers, read from the pod and written back."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Final, NamedTuple, TypeVar

from msgspec.structs import replace

from vpa_core.api.footprint import sum_containers
from vpa_core.api.pod import Pod, Resources
from vpa_core.api.quantity import CPU, MEMORY, Amount, Amounts, describe_amount, format_amount

_T = TypeVar("_T")

REQUEST: Final = 0
LIMIT: Final = 1
POD: Final = ""
"""Stands for `spec.resources` among container names."""
STEP: Final = {CPU: 1, MEMORY: 2**20}
"""A request that is lowered to fit is a whole number of millicores and mebibytes."""


class Size(NamedTuple):
    request: Amount | None = None
    limit: Amount | None = None


Layout = dict[str, Size]
NO_SIZE: Final = Size()


def size_in(resources: Resources, resource: str) -> Size:
    return Size(resources.requests.exact(resource), resources.limits.exact(resource))


def layout_of(pod: Pod, resource: str) -> Layout:
    layout = {}
    for container in pod.spec.containers + pod.spec.init_containers:
        layout[container.name] = size_in(container.resources, resource)
    if pod.spec.resources:
        layout[POD] = size_in(pod.spec.resources, resource)
    return layout


def container_total(pod: Pod, layout: Layout, side: int) -> Amount:
    return sum_containers(pod, lambda container: layout[container.name][side] or 0)


def pod_total(pod: Pod, layout: Layout, side: int) -> Amount:
    pod_level = layout.get(POD, NO_SIZE)[side]
    return container_total(pod, layout, side) if pod_level is None else pod_level


def with_sizes(pod: Pod, sizes: Mapping[str, Layout]) -> Pod:
    """The pod with these sizes, by resource and then by container. What is not named stays as written."""
    changed: dict[str, dict[str, Size]] = {}
    for resource, layout in sizes.items():
        for name, size in layout.items():
            changed.setdefault(name, {})[resource] = size
    return with_resources(pod, changed, _resized)


def with_resources(pod: Pod, changes: Mapping[str, _T], apply: Callable[[Resources, _T], Resources]) -> Pod:
    """Applies each change to the resources of the container that it names."""
    if not changes:
        return pod
    ordinary, pod_level = len(pod.spec.containers), pod.spec.resources
    containers = [
        replace(c, resources=apply(c.resources, changes[c.name])) if c.name in changes else c
        for c in pod.spec.containers + pod.spec.init_containers
    ]
    spec = replace(
        pod.spec,
        containers=tuple(containers[:ordinary]),
        init_containers=tuple(containers[ordinary:]),
        resources=apply(pod_level, changes[POD]) if pod_level and POD in changes else pod_level,
    )
    return replace(pod, spec=spec)


def _resized(resources: Resources, sizes: Mapping[str, Size]) -> Resources:
    return Resources(_updated(resources.requests, sizes, REQUEST), _updated(resources.limits, sizes, LIMIT))


def _updated(amounts: Amounts, sizes: Mapping[str, Size], side: int) -> Amounts:
    written = None
    for resource, size in sizes.items():
        amount = size[side]
        if amount == amounts.exact(resource):
            continue
        written = amounts.as_written() if written is None else written
        if amount is None:
            del written[resource]
        else:
            written[resource] = _format(resource, amount)
    return amounts if written is None else Amounts.parse(written)


@lru_cache(maxsize=4096)
def _format(resource: str, amount: Amount) -> str:
    if amount.denominator > 1:
        return f"{int(amount * 1000)}m"
    return format_amount(resource, int(amount))


def describe(resource: str, amount: Amount | None) -> str:
    return "none" if amount is None else describe_amount(resource, int(amount))


def describe_bound(source: str, name: str, resource: str, got: Amount | None, wanted: Amount) -> str:
    """Says that `source` keeps a request from the wanted amount."""
    return f"{source} holds {name} at {resource} {describe(resource, got)}, not {describe(resource, wanted)}"
