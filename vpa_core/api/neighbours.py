"""Views of PodDisruptionBudgets, HPAs and PodGroups."""

from typing import Any, Final

from vpa_core.api.meta import Metadata, Object, View
from vpa_core.api.quantity import Quantity
from vpa_core.api.selector import Selector
from vpa_core.api.vpa import TargetRef

UTILIZATION: Final = "Utilization"
AVERAGE_VALUE: Final = "AverageValue"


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
    average_utilization: int = 0
    average_value: Quantity | None = None


class ResourceMetric(View, frozen=True):
    name: str = ""
    container: str = ""
    target: MetricTarget = MetricTarget()
    has_older_form: bool = False
    """It comes from a KEDA trigger that has its type in `metadata`."""


class HpaMetric(View, frozen=True):
    resource: ResourceMetric | None = None
    container_resource: ResourceMetric | None = None


class ScalingRules(View, frozen=True):
    tolerance: Quantity | None = None


class Behavior(View, frozen=True):
    scale_up: ScalingRules = ScalingRules()


class HpaSpec(View, frozen=True):
    scale_target_ref: TargetRef = TargetRef()
    metrics: tuple[HpaMetric, ...] = ()
    min_replicas: int = 1
    max_replicas: int = 1
    behavior: Behavior = Behavior()

    @property
    def tolerance(self) -> float:
        """How far above its target utilization may be before the HPA scales out."""
        own = self.behavior.scale_up.tolerance
        return float(own.value) if own and 0 <= own.value <= 100 else 0.1


class _Current(View, frozen=True):
    average_utilization: int | None = None


class Measured(View, frozen=True):
    name: str = ""
    container: str = ""
    current: _Current = _Current()


class MetricStatus(View, frozen=True):
    resource: Measured | None = None
    container_resource: Measured | None = None


class HpaStatus(View, frozen=True):
    desired_replicas: int = 0
    current_metrics: tuple[MetricStatus, ...] | None = None

    def went_by_usage(self, container: str, resource: str) -> bool:
        """Whether the controller's last answer for this metric ignored requests."""
        found = (status.resource or status.container_resource for status in self.current_metrics or ())
        return Measured(resource, container) in found


class Hpa(Object, frozen=True):
    """Also stands for a ScaledObject: see `keda.py`."""

    metadata: Metadata = Metadata()
    spec: HpaSpec = HpaSpec()
    status: HpaStatus = HpaStatus()
    kind: str = "HorizontalPodAutoscaler"
    made_from: "Hpa | None" = None

    @property
    def source(self) -> "Hpa":
        """The object in which a target has to be changed."""
        return self.made_from or self

    @property
    def is_scaled_object(self) -> bool:
        """Among a workload's HPAs, it means that KEDA is paused."""
        return self.kind == "ScaledObject"

    @property
    def resource_metrics(self) -> list[ResourceMetric | None]:
        """One for each metric; None for those of other types."""
        return [metric.resource or metric.container_resource for metric in self.spec.metrics]

    def __str__(self) -> str:
        return f"{self.source.kind} {self.source.metadata.name}"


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
