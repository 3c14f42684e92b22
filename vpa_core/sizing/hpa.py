"""Which requests an HPA divides usage by, and the annotation that says what podfit does about it."""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from msgspec import Struct

from vpa_core.api.neighbours import UTILIZATION, Hpa
from vpa_core.api.pod import Container, Pod
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.policy.fields import HPA_CONFLICT
from vpa_core.policy.resolve import resolve
from vpa_core.state.retarget import Retarget, read_retargets

COOPERATE: Final = "cooperate"
RETARGET: Final = "retarget"
YIELD: Final = "yield"
REPORT: Final = "report"
ALL_CONTAINERS: Final = ""

# A template that has fallen about as far as podfit raised the target has taken over podfit's request.
_ADOPTED_WITHIN = 1.1


class Scaled(Struct, frozen=True):
    """One metric that divides usage by a request."""

    hpa: Hpa
    container: str
    resource: str
    target: int
    """The utilization that pods are to be sized for, in percent."""
    retarget: Retarget | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.container, self.resource

    def covers(self, container: str, resource: str) -> bool:
        return resource == self.resource and self.container in (container, ALL_CONTAINERS)

    def members(self, pod: Pod) -> list[Container]:
        return [c for c in pod.long_running if self.container in (c.name, ALL_CONTAINERS)]

    def request_of(self, pod: Pod) -> int:
        """From the spec, as the HPA reads it."""
        if self.reads_pod_level(pod) and pod.spec.resources:
            return pod.spec.resources.requests[self.resource]
        return sum(c.resources.requests.get(self.resource, 0) for c in self.members(pod))

    def reads_pod_level(self, pod: Pod) -> bool:
        own = pod.spec.resources
        return self.container == ALL_CONTAINERS and own is not None and self.resource in own.requests

    def target_for(self, submitted: int) -> int:
        """The target that the workload's owner chose for pods with this request."""
        record = self.retarget
        if record is None:
            return self.target
        is_adopted = submitted * record.target <= record.submitted * record.original * _ADOPTED_WITHIN
        return record.target if is_adopted and submitted < record.submitted else record.original

    def __str__(self) -> str:
        whose = f" of {self.container}" if self.container else ""
        return f"{self.hpa} scales on {self.resource} utilization{whose}"


class HpaConflict(NamedTuple):
    resource: str
    message: str


def scaled_metrics(hpas: Sequence[Hpa]) -> list[Scaled]:
    return [metric for hpa in hpas for metric in _metrics_of(hpa)]


def scaled_on(hpas: Sequence[Hpa]) -> frozenset[tuple[str, str]]:
    """The (container, resource) pairs whose request an HPA reads. The container may be `ALL_CONTAINERS`."""
    return frozenset(metric.key for metric in scaled_metrics(hpas))


def yielded(vpa: Vpa, hpas: Sequence[Hpa]) -> frozenset[tuple[str, str]]:
    """Those of `scaled_on` that podfit does not touch at all."""
    return scaled_on(hpas) if hpas and resolve(vpa).hpa_conflict == YIELD else frozenset()


def is_scaled(hpas: Sequence[Hpa], container: str, resource: str) -> bool:
    return any(metric.covers(container, resource) for metric in scaled_metrics(hpas))


def hpa_conflicts(vpa: Vpa, hpas: Sequence[Hpa]) -> tuple[HpaConflict, ...]:
    """`hpas` scale the VPA's workload. Only a VPA that changes pods and ignores the HPA has a conflict."""
    if not hpas or resolve(vpa).hpa_conflict != REPORT or vpa.mode is UpdateMode.OFF:
        return ()
    contested = {(str(metric.hpa), metric.resource) for metric in shared_metrics(vpa, hpas)}
    return tuple(HpaConflict(resource, _message(name, resource)) for name, resource in sorted(contested))


def shared_metrics(vpa: Vpa, hpas: Sequence[Hpa]) -> list[Scaled]:
    """Those about a request that the VPA controls."""
    return [metric for metric in scaled_metrics(hpas) if _controls(vpa, *metric.key)]


def _metrics_of(hpa: Hpa) -> Iterator[Scaled]:
    """An HPA lags its ScaledObject. Until it has caught up, pods are sized for the target that it has."""
    records, live = read_retargets(hpa), _utilization_targets(hpa)
    declared = _utilization_targets(hpa.made_from) if hpa.made_from else {}
    in_force = {
        (record.container, record.resource): record
        for record in records
        if any(metric and record.is_in_force(metric) for metric in hpa.source.resource_metrics)
    }
    targets = declared | {key: record.target for key, record in in_force.items()} | live
    return (Scaled(hpa, *key, target, in_force.get(key)) for key, target in targets.items())


def _utilization_targets(hpa: Hpa) -> dict[tuple[str, str], int]:
    """Of two for the same request, the lower one decides."""
    targets: dict[tuple[str, str], int] = {}
    for metric in hpa.resource_metrics:
        if (
            metric
            and metric.target.type == UTILIZATION
            and (percent := metric.target.average_utilization) > 0
        ):
            key = metric.container, metric.name
            targets[key] = min(percent, targets.get(key, percent))
    return targets


def _controls(vpa: Vpa, container: str, resource: str) -> bool:
    if container != ALL_CONTAINERS:
        return resource in vpa.policy_for(container).controlled
    # Until a recommendation names the containers, the policies are the best guess at them.
    names = [entry.container_name for entry in vpa.status.recommendation.container_recommendations]
    names = names or [policy.container_name for policy in vpa.spec.resource_policy.container_policies]
    return any(resource in vpa.policy_for(name).controlled for name in names or ["*"])


def _message(hpa: str, resource: str) -> str:
    return (
        f"{hpa} scales on {resource} utilization, which moves whenever this VPA changes the {resource} "
        f"request. Remove {HPA_CONFLICT.annotation}={REPORT} from the VPA, to size it for the HPA"
    )
