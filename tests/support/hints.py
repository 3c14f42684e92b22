"""VPAs with the sizing hints that a recommender would have written."""

from msgspec.structs import replace

from vpa_core.api.quantity import RESOURCES
from vpa_core.state.hints import Hint, hints_condition

ADAPTIVE = Hint(in_place_only=True, skips_budget=True, limit_covers_upper_bound=True)


def hinted(vpa, hint, resources=RESOURCES, containers=None):
    """Without `containers`, the hint is about all that have a recommendation."""
    targets = {e.container_name: e.target for e in vpa.status.recommendation.container_recommendations}
    hints = {name: dict.fromkeys(resources, hint) for name in containers or targets}
    conditions = (*vpa.status.conditions, hints_condition(hints, targets))
    return replace(vpa, status=replace(vpa.status, conditions=conditions))
