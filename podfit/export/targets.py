"""The HPAs of an exported workload, and for `retarget` the change to their targets."""

from collections.abc import Sequence

from msgspec.structs import replace

from podfit.kubectl.session import Session
from vpa_core.api.keda import ScaledObject, with_scaled_objects
from vpa_core.api.neighbours import Hpa
from vpa_core.api.pod import Pod
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import TargetRef, Vpa
from vpa_core.kube import kinds
from vpa_core.kube.errors import suppress_status
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.hpa import RETARGET, Scaled, shared_metrics
from vpa_core.sizing.hpa_patch import MetricChange, Operation, target_operations
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.retarget import best_pairing, may_retarget, with_targets
from vpa_core.sizing.steady import NewPod


async def read_hpas(session: Session) -> list[Hpa] | None:
    """None if the user may not list them."""
    scaled: list[ScaledObject] = []
    with suppress_status(403, 404):
        scaled += await session.read_all(kinds.SCALED_OBJECT, ScaledObject, session.namespace)
    with suppress_status(403):
        hpas = await session.read_all(kinds.HPA, Hpa, session.namespace)
        return [
            hpa
            for namespace in {item.metadata.namespace for item in (*hpas, *scaled)}
            for hpa in with_scaled_objects(
                hpas.in_namespace(namespace), (s for s in scaled if s.metadata.namespace == namespace)
            )
        ]
    return None


def scaling(hpas: Sequence[Hpa], vpa: Vpa) -> list[Hpa]:
    target = TargetRef(vpa.target.kind, vpa.target.name)
    ours = (hpa for hpa in hpas if hpa.metadata.namespace == vpa.metadata.namespace)
    return [hpa for hpa in ours if replace(hpa.spec.scale_target_ref, api_version="") == target]


def retargeted(
    template: Pod, vpa: Vpa, context: SizingContext
) -> tuple[SizingContext, list[Operation], list[str]]:
    """The context once the targets have changed, the JSON patch that changes them, and remarks.

    The patch also names a target that stays, which it does once the last export has been shipped.
    """
    if resolve(vpa).hpa_conflict != RETARGET:
        return context, [], []
    new_pod = NewPod(template, template.long_running, context, is_template=True)
    targets, remarks = {}, []
    operations: list[Operation] = []
    for metric in shared_metrics(vpa, context.hpas):
        if not may_retarget(metric, context.hpas):
            remarks.append(f"{metric}, and keeps its target: something else reads or owns the same metric")
            continue
        if _counts_injected_containers(metric, template, vpa):
            remarks.append(f"{metric}, and keeps its target: it counts a container that the template lacks")
            target = metric.target_for(metric.request_of(template))
        else:
            target = best_pairing(metric, new_pod, vpa, SizingOptions()).target
        targets[metric.key] = target
        operations += target_operations(metric.hpa.source, MetricChange(*metric.key, target, usage=0))
    return with_targets(context, targets, template) if targets else context, operations, remarks


def _counts_injected_containers(metric: Scaled, template: Pod, vpa: Vpa) -> bool:
    names = {container.name for container in template.long_running}
    entries = vpa.status.recommendation.container_recommendations
    return any(
        e.container_name not in names and metric.covers(e.container_name, metric.resource) for e in entries
    )
