"""Assessments at a fixed time, and the hints that podfit's recommender would add to a VPA."""

from msgspec.structs import replace

from podfit.survey.cluster_view import Assessment
from podfit.survey.liveness import Liveness
from podfit.survey.sizes import Goals
from tests.support.plans import NOW, plan
from vpa_core.api.sizing_context import SizingContext
from vpa_core.sizing.options import SizingOptions
from vpa_core.state.hints import hints_condition
from vpa_core.state.overrides import with_overrides

RUNNING = Liveness("running")


def hints_for(vpa, hint):
    """The condition that gives every target this hint."""
    targets = {e.container_name: e.target for e in vpa.status.recommendation.container_recommendations}
    return hints_condition({name: dict.fromkeys(own, hint) for name, own in targets.items()}, targets)


def hinted(vpa, hint):
    return replace(vpa, status=replace(vpa.status, conditions=(hints_for(vpa, hint),)))


def planned(vpa, *pods, updater=RUNNING, hpas=()):
    the_plan = plan(vpa, *pods)
    goals = Goals(
        with_overrides(vpa, the_plan.overrides), pods, SizingContext(hpas=hpas), SizingOptions(), NOW
    )
    return Assessment(vpa, list(pods), list(the_plan.steps), [], None, None, goals, updater)
