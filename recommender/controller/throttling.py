"""CPU use that was measured under throttling is only a lower bound of what the container needs."""

from collections.abc import Sequence

from recommender.sources.usage import Sample
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU
from vpa_core.state.rescues import Rescue, is_pinned, rescue_of

_HIDDEN_NEED = 1.25


def cpu_needed(pod: Pod, sample: Sample, rescues: Sequence[Rescue]) -> int:
    """The recommender sees use at the limit for itself. Of other throttling, the updater's records tell."""
    used, status = sample.cpu or 0, pod.status_of(sample.container)
    limit = status.resources.limits.get(CPU, 0) if status and status.resources else 0
    if not limit:
        return used
    rescue = rescue_of(rescues, sample.container, CPU) if rescues else None
    is_throttled = is_pinned(used, limit) or (rescue is not None and sample.time < rescue.throttled_until)
    return int(used * _HIDDEN_NEED) if is_throttled else used
