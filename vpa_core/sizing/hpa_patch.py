"""A new target as a JSON patch, for an HPA or a ScaledObject. The updater and `podfit export` share it."""

from collections.abc import Iterator
from typing import NamedTuple

from vpa_core.api.neighbours import AVERAGE_VALUE, UTILIZATION, Hpa
from vpa_core.api.quantity import describe_amount, format_amount

Operation = dict[str, object]


class MetricChange(NamedTuple):
    container: str
    resource: str
    percent: int
    usage: int
    """If set, the target is this AverageValue."""

    def __str__(self) -> str:
        target = f"{describe_amount(self.resource, self.usage)} a pod" if self.usage else f"{self.percent}%"
        return f"{f'{self.container} ' if self.container else ''}{self.resource} target {target}"


def target_operations(hpa: Hpa, change: MetricChange) -> Iterator[Operation]:
    """Metrics have only a position, so each change first tests that it has the right one."""
    kind = AVERAGE_VALUE if change.usage else UTILIZATION
    usage = format_amount(change.resource, change.usage)
    for index, metric in enumerate(hpa.resource_metrics):
        if metric is None or (metric.container, metric.name) != (change.container, change.resource):
            continue
        if hpa.is_scaled_object:
            path = f"/spec/triggers/{index}"
            yield {"op": "test", "path": f"{path}/type", "value": metric.name}
            yield set_value(f"{path}/{'metadata/type' if metric.has_older_form else 'metricType'}", kind)
            yield set_value(f"{path}/metadata/value", usage if change.usage else str(change.percent))
        else:
            path = f"/spec/metrics/{index}/{'containerResource' if metric.container else 'resource'}"
            value = {"averageValue": usage} if change.usage else {"averageUtilization": change.percent}
            yield {"op": "test", "path": f"{path}/name", "value": metric.name}
            yield set_value(f"{path}/target", {"type": kind, **value})


def set_value(path: str, value: object) -> Operation:
    return {"op": "add", "path": path, "value": value}
