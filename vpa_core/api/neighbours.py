"""Views of PodDisruptionBudgets, HPAs and PodGroups."""

from typing import Any

from vpa_core.api.meta import Object, View
from vpa_core.api.selector import Selector
from vpa_core.api.vpa import TargetRef


class PdbSpec(View, frozen=True):
    selector: Selector | None = None
    unhealthy_pod_eviction_policy: str = ""


class PdbStatus(View, frozen=True):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


class Pdb(Object, frozen=True):
    spec: PdbSpec = PdbSpec()
    status: PdbStatus = PdbStatus()


class MetricTarget(View, frozen=True):
    type: str = ""


class ResourceMetric(View, frozen=True):
    name: str = ""
    container: str = ""
    target: MetricTarget = MetricTarget()


class HpaMetric(View, frozen=True):
    resource: ResourceMetric | None = None
    container_resource: ResourceMetric | None = None


class HpaSpec(View, frozen=True):
    scale_target_ref: TargetRef = TargetRef()
    metrics: tuple[HpaMetric, ...] = ()


class Hpa(Object, frozen=True):
    spec: HpaSpec = HpaSpec()


class Gang(View, frozen=True):
    min_count: int = 0


class SchedulingPolicy(View, frozen=True):
    gang: Gang | None = None


class PodGroupSpec(View, frozen=True):
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()
    disruption_mode: str | dict[str, Any] | None = None


class PodGroup(Object, frozen=True):
    spec: PodGroupSpec = PodGroupSpec()

    @property
    def min_count(self) -> int:
        gang = self.spec.scheduling_policy.gang
        return gang.min_count if gang else 0

    @property
    def disrupted_together(self) -> bool:
        """The mode is a string in Kubernetes 1.36 and an object in 1.37."""
        mode = self.spec.disruption_mode
        return "all" in mode if isinstance(mode, dict) else mode == "PodGroup"
