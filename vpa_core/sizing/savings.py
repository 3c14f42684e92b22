"""What sizing has saved, as the commands and the metrics both count it."""

from msgspec.structs import replace

from vpa_core.api.meta import Annotations, annotated
from vpa_core.api.pod import Container, Pod
from vpa_core.api.vpa import Vpa
from vpa_core.policy.pause import SHRINKS_PAUSED
from vpa_core.sizing.originals import submitted_resources
from vpa_core.state.hints import read_hints
from vpa_core.state.originals import read_originals


def saved(pod: Pod, container: Container, resource: str) -> int:
    """The submitted request less the one in force, so growth and boosts count against it."""
    if not pod.spec.node_name:
        return 0  # it would hold no room at its submitted size either
    if pod.spec.resources and resource in pod.spec.resources.requests:
        # The scheduler counts only the pod-level request, which is booked to the first container.
        originals = read_originals(pod)
        if container.name != pod.spec.containers[0].name or not (originals and originals.pod):
            return 0
        before, now = originals.pod, pod.spec.resources
    else:
        before, now = submitted_resources(pod, container), pod.effective_resources(container)
    difference: int = before.requests.get(resource, 0) - now.requests.get(resource, 0)
    return difference


def without_shrink_pause(vpa: Vpa) -> Vpa:
    """A pause puts a saving off, and leaves it possible."""
    key = SHRINKS_PAUSED.key
    if not any(key in level.annotations for level in vpa.levels):
        return vpa
    inherited = tuple(
        level._replace(annotations=Annotations({**level.annotations, key: "false"}))
        for level in vpa.inherited
    )
    return replace(annotated(vpa, {key: None}), inherited=inherited)


def is_learning(vpa: Vpa) -> bool:
    """Such a workload may grow but not shrink, so its figures say little about money."""
    hints = (hint for by_resource in read_hints(vpa).values() for hint in by_resource.values())
    has_targets = bool(vpa.status.recommendation.container_recommendations)
    return not has_targets or any(hint.learning_until or hint.raised_at for hint in hints)
