"""KEDA's ScaledObject, read as the HPA that KEDA makes of it."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import field
from msgspec.structs import replace

from vpa_core.api.meta import Metadata, Object, View
from vpa_core.api.neighbours import (
    UTILIZATION,
    Behavior,
    Hpa,
    HpaMetric,
    HpaSpec,
    MetricTarget,
    ResourceMetric,
)
from vpa_core.api.quantity import RESOURCES, Quantity
from vpa_core.api.vpa import TargetRef


class _TriggerMetadata(View, frozen=True):
    type: str = ""
    """Where older versions of KEDA take the metric's type."""
    value: str = ""
    container_name: str = ""


class _Trigger(View, frozen=True):
    type: str = ""
    metric_type: str = ""
    metadata: _TriggerMetadata = _TriggerMetadata()

    @property
    def metric(self) -> HpaMetric:
        kind, container = self.metric_type or self.metadata.type, self.metadata.container_name
        with suppress(ValueError):
            if self.type in RESOURCES:
                if kind == UTILIZATION:
                    target = MetricTarget(kind, average_utilization=int(self.metadata.value))
                else:
                    target = MetricTarget(kind, average_value=Quantity(self.metadata.value))
                source = ResourceMetric(self.type, container, target, has_older_form=not self.metric_type)
                return HpaMetric(container_resource=source) if container else HpaMetric(source)
        return HpaMetric()


class _HpaConfig(View, frozen=True):
    behavior: Behavior = Behavior()


class _Advanced(View, frozen=True):
    hpa: _HpaConfig = field(default=_HpaConfig(), name="horizontalPodAutoscalerConfig")


class _Spec(View, frozen=True):
    scale_target_ref: TargetRef = TargetRef()
    min_replica_count: int = 0
    max_replica_count: int = 100
    advanced: _Advanced = _Advanced()
    triggers: tuple[_Trigger, ...] = ()


class ScaledObject(Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: _Spec = _Spec()

    @property
    def target(self) -> TargetRef:
        target = self.spec.scale_target_ref
        return replace(target, kind=target.kind or "Deployment", api_version=target.api_version or "apps/v1")

    def as_hpa(self) -> Hpa:
        """Its metrics have the positions of the triggers."""
        spec, metrics = self.spec, tuple(trigger.metric for trigger in self.spec.triggers)
        fewest, most = max(spec.min_replica_count, 1), spec.max_replica_count
        own = HpaSpec(self.target, metrics, fewest, most, spec.advanced.hpa.behavior)
        return Hpa(self.metadata, own, kind="ScaledObject")


def with_scaled_objects(hpas: Iterable[Hpa], scaled_objects: Iterable[ScaledObject]) -> list[Hpa]:
    """Each HPA with its ScaledObject. One whose HPA is gone, as during a pause, stands in for it."""
    unmatched = {scaled.metadata.name: scaled.as_hpa() for scaled in scaled_objects}
    joined = []
    for hpa in hpas:
        owner = hpa.metadata.controller
        made_from = unmatched.pop(owner.name, None) if owner and owner.kind == "ScaledObject" else None
        joined.append(replace(hpa, made_from=made_from) if made_from else hpa)
    return [*joined, *unmatched.values()]
