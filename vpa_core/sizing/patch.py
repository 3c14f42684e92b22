"""The JSON Patch between two sizes of one pod."""

from collections.abc import Iterator
from typing import Any

from vpa_core.api.pod import Pod, Resources
from vpa_core.api.quantity import RESOURCES, Amounts

Operation = dict[str, Any]


def resource_operations(before: Pod, after: Pod) -> list[Operation]:
    """Touches only the values that differ, so claims and other resources stay."""
    operations: list[Operation] = []
    for field, old, new in (
        ("containers", before.spec.containers, after.spec.containers),
        ("initContainers", before.spec.init_containers, after.spec.init_containers),
    ):
        for index, (was, now) in enumerate(zip(old, new, strict=True)):
            # The API server always writes a container's `resources`, if only as `{}`.
            operations += _changes(f"/spec/{field}/{index}/resources", was.resources, now.resources)
    if before.spec.resources and after.spec.resources:
        operations += _changes("/spec/resources", before.spec.resources, after.spec.resources)
    return operations


def _changes(path: str, before: Resources, after: Resources) -> Iterator[Operation]:
    if before is not after:
        yield from _amount_changes(f"{path}/requests", before.requests, after.requests)
        yield from _amount_changes(f"{path}/limits", before.limits, after.limits)


def _amount_changes(path: str, before: Amounts, after: Amounts) -> Iterator[Operation]:
    written = after.as_written()
    if written and not before:
        yield {"op": "add", "path": path, "value": written}
        return
    for resource in RESOURCES:
        if before.exact(resource) == after.exact(resource):
            continue
        if resource in written:
            yield {"op": "add", "path": f"{path}/{resource}", "value": written[resource]}
        else:
            yield {"op": "remove", "path": f"{path}/{resource}"}
