"""Where an HPA and a VPA would chase each other, and the annotation that settles it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

from vpa_core.api.neighbours import Hpa
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.policy.fields import HPA_CONFLICT
from vpa_core.policy.resolve import resolve

YIELD: Final = "yield"
ALL_CONTAINERS: Final = ""


@dataclass(frozen=True, slots=True)
class HpaConflict:
    resource: str
    message: str


def hpa_conflicts(vpa: Vpa, hpas: Sequence[Hpa]) -> tuple[HpaConflict, ...]:
    """`hpas` scale the VPA's workload. A VPA that only recommends, or that yields, has no conflict."""
    if yields_to_hpas(vpa) or vpa.mode is UpdateMode.OFF:
        return ()
    contested = {
        (hpa.metadata.name, resource)
        for hpa in hpas
        for container, resource in _utilization_targets(hpa)
        if _controls(vpa, container, resource)
    }
    return tuple(HpaConflict(resource, _message(name, resource)) for name, resource in sorted(contested))


def scaled_on(hpas: Sequence[Hpa]) -> frozenset[tuple[str, str]]:
    """The (container, resource) pairs whose request an HPA reads. The container may be `ALL_CONTAINERS`."""
    return frozenset(target for hpa in hpas for target in _utilization_targets(hpa))


def yielded(vpa: Vpa, hpas: Sequence[Hpa]) -> frozenset[tuple[str, str]]:
    """Those of `scaled_on` that are left to the HPA."""
    return scaled_on(hpas) if hpas and yields_to_hpas(vpa) else frozenset()


def yields_to_hpas(vpa: Vpa) -> bool:
    return resolve(vpa).hpa_conflict == YIELD


def _utilization_targets(hpa: Hpa) -> Iterator[tuple[str, str]]:
    """Only utilization is measured against requests."""
    for metric in hpa.spec.metrics:
        source = metric.resource or metric.container_resource
        if source and source.target.type == "Utilization":
            yield source.container, source.name


def _controls(vpa: Vpa, container: str, resource: str) -> bool:
    if container != ALL_CONTAINERS:
        return resource in vpa.policy_for(container).controlled
    # Until a recommendation names the containers, the policies are the best guess at them.
    names = [entry.container_name for entry in vpa.status.recommendation.container_recommendations]
    names = names or [policy.container_name for policy in vpa.spec.resource_policy.container_policies]
    return any(resource in vpa.policy_for(name).controlled for name in names or ["*"])


def _message(hpa: str, resource: str) -> str:
    return (
        f"HorizontalPodAutoscaler {hpa} scales on {resource} utilization, which moves whenever this VPA "
        f"changes the {resource} request. Annotate the VPA with {HPA_CONFLICT.annotation}={YIELD}, "
        f"take {resource} out of controlledResources, or give the HPA an AverageValue target"
    )
