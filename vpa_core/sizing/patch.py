"""The JSON Patch between two sizes of one pod."""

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
        for index, was in enumerate(old):
            # The API server always writes a container's `resources`, if only as `{}`.
            operations += _changes(f"/spec/{field}/{index}/resources", was.resources, new[index].resources)
    if before.spec.resources and after.spec.resources:
        operations += _changes("/spec/resources", before.spec.resources, after.spec.resources)
    return operations


def _changes(path: str, before: Resources, after: Resources) -> list[Operation]:
    requests = _amount_changes(f"{path}/requests", before.requests, after.requests)
    return requests + _amount_changes(f"{path}/limits", before.limits, after.limits)


def _amount_changes(path: str, before: Amounts, after: Amounts) -> list[Operation]:
    if before is after:
        return []
    written = after.as_written()
    if written and not before:
        return [{"op": "add", "path": path, "value": written}]
    operations: list[Operation] = []
    for resource in RESOURCES:
        if before.exact(resource) == after.exact(resource):
            continue
        if resource in written:
            operations.append({"op": "add", "path": f"{path}/{resource}", "value": written[resource]})
        else:
            operations.append({"op": "remove", "path": f"{path}/{resource}"})
    return operations
