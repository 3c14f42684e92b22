"""What it means when the API server does not accept a resize."""

import re

from updater.plan.reasons import Reason
from vpa_core.kube.errors import ApiError

# These answers carry no cause, so only their text tells them from an admission policy's.
_NAMESPACE_LIMIT = re.compile(
    r"(exceeded|failed) quota|status unknown for quota|(usage|ratio) per (Container|Pod)"
)


def failure_behind(error: ApiError) -> Reason | None:
    """The failure to record on the pod. None if the answer is no ground for an eviction."""
    if error.cause("NodeCapacity", "UnsupportedPlatform"):
        return Reason.INFEASIBLE
    is_definite = error.status in (400, 403, 404, 405, 422)
    # A quota or a LimitRange would refuse a new pod as well, and missing permissions say nothing of the pod.
    if not is_definite or error.is_unauthorized or _NAMESPACE_LIMIT.search(error.message):
        return None
    return Reason.REFUSED
