"""The patch that gives a new pod its size and its annotations."""

from admission.rules.review import Operation, annotation_operations, remove_annotation
from vpa_core.api.annotations import BOOST_PREFIX
from vpa_core.api.pod import Pod
from vpa_core.sizing.patch import resource_operations
from vpa_core.sizing.result import Adjustment, Sizing
from vpa_core.state.adjustments import ADJUSTMENTS_ANNOTATION, format_adjustments


def patch_for(pod: Pod, sizing: Sizing) -> list[Operation]:
    annotations = dict(sizing.annotations)
    if adjustments := distinct_adjustments(sizing):
        annotations[ADJUSTMENTS_ANNOTATION] = format_adjustments(adjustments)
    patch = [*resource_operations(pod, sizing.pod), *annotation_operations(pod.metadata, annotations)]
    for name in pod.metadata.annotations:
        # Left by an earlier review of this pod, or by the pod that it was copied from.
        if name not in annotations and (name == ADJUSTMENTS_ANNOTATION or name.startswith(BOOST_PREFIX)):
            patch.append(remove_annotation(name))
    return patch


def distinct_adjustments(sizing: Sizing) -> list[Adjustment]:
    """One for each reason."""
    return list({item.reason: item for item in sizing.adjustments}.values()) if sizing.adjustments else []
