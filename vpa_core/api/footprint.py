"""How much of a node or a quota a pod takes."""

import math
from collections.abc import Callable

from vpa_core.api.pod import Container, Pod, Resources
from vpa_core.api.quantity import RESOURCES, Amount


def sum_containers(pod: Pod, amount_of: Callable[[Container], Amount]) -> Amount:
    """Kubernetes' pod total: all that run together, or an init container plus the sidecars before it."""
    sidecars: Amount = 0
    peak: Amount = 0
    for container in pod.spec.init_containers:
        if container.restart_policy == "Always":
            sidecars += amount_of(container)
        else:
            peak = max(peak, sidecars + amount_of(container))
    return max(peak, sidecars + sum(map(amount_of, pod.spec.containers)))


def footprint(pod: Pod, resource: str, *, limits: bool = False, spec_only: bool = False) -> Amount:
    """The pod's total request, or limit: the pod-level value or else the containers' sum, plus overhead.

    During a resize a container counts with the larger of its two sizes, unless the resize is Infeasible.
    `spec_only` ignores the size that it runs with.
    """
    pending = None if spec_only else pod.condition("PodResizePending")
    is_infeasible = pending is not None and pending.reason == "Infeasible"

    def amount_in(resources: Resources) -> Amount | None:
        return (resources.limits if limits else resources.requests).exact(resource)

    def amount_of(container: Container) -> Amount:
        running = 0 if spec_only else amount_in(pod.effective_resources(container)) or 0
        return running if is_infeasible else max(running, amount_in(container.resources) or 0)

    pod_level = amount_in(pod.spec.resources) if pod.spec.resources else None
    total = sum_containers(pod, amount_of) if pod_level is None else pod_level
    if limits and not total:
        return 0  # overhead gives no limit to a pod that has none
    return total + (pod.spec.overhead.exact(resource) or 0)


def reserved(pod: Pod, resource: str) -> int:
    """What the scheduler counts for the pod on its node."""
    return math.ceil(footprint(pod, resource))


def total_requests(pod: Pod) -> dict[str, int]:
    """The CPU and memory that the scheduler must find for the pod's spec."""
    return {resource: math.ceil(footprint(pod, resource, spec_only=True)) for resource in RESOURCES}
