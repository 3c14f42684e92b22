"""A pod's quality-of-service class, which no resize may change."""

from typing import Final

from vpa_core.api.pod import Pod, Resources
from vpa_core.api.quantity import RESOURCES

GUARANTEED: Final = "Guaranteed"
BURSTABLE: Final = "Burstable"
BEST_EFFORT: Final = "BestEffort"


def qos_class(pod: Pod) -> str:
    """Pod-level resources decide alone; otherwise every container counts, init containers too."""
    deciding = pod_level_resources(pod)
    parts = [deciding] if deciding else [c.resources for c in pod.spec.containers + pod.spec.init_containers]
    any_set, all_equal = False, True
    for part in parts:
        for resource in RESOURCES:
            request, limit = part.requests.exact(resource), part.limits.exact(resource)
            any_set = any_set or bool(request or limit)
            all_equal = all_equal and bool(limit) and request == limit
            if any_set and not all_equal:
                return BURSTABLE
    return GUARANTEED if any_set else BEST_EFFORT


def pod_level_resources(pod: Pod) -> Resources | None:
    resources = pod.spec.resources
    return resources if resources and (resources.requests or resources.limits) else None
