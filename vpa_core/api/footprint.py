"""How much of a node or a quota a pod takes."""

from collections.abc import Callable
from typing import TypeVar

from vpa_core.api.pod import Container, Pod
from vpa_core.api.quantity import Amount

_A = TypeVar("_A", int, Amount)


def sum_containers(pod: Pod, amount_of: Callable[[Container], _A]) -> _A:
    """Kubernetes' pod total: all that run together, or an init container plus the sidecars before it."""
    sidecars: _A = 0
    peak: _A = 0
    for container in pod.spec.init_containers:
        if container.restart_policy == "Always":
            sidecars += amount_of(container)
        else:
            peak = max(peak, sidecars + amount_of(container))
    return max(peak, sidecars + sum(map(amount_of, pod.spec.containers)))


def reserved(pod: Pod, resource: str) -> int:
    """The request that the scheduler counts: during a resize the larger size, unless it is Infeasible."""
    pending = pod.condition("PodResizePending")
    infeasible = pending is not None and pending.reason == "Infeasible"

    def held_by(container: Container) -> int:
        actual: int = pod.effective_resources(container).requests.get(resource, 0)
        return actual if infeasible else max(actual, container.resources.requests.get(resource, 0))

    pod_level = pod.spec.resources.requests.get(resource) if pod.spec.resources else None
    total: int = sum_containers(pod, held_by) if pod_level is None else pod_level
    overhead: int = pod.spec.overhead.get(resource, 0)
    return total + overhead
