"""How each target came about: the recommender's own calculation, repeated on its checkpoints."""

from collections.abc import Mapping

from msgspec.structs import asdict

from podfit.survey.cluster_view import Assessment
from podfit.survey.sizes import Sizes
from recommender.explain import Calculation, History, Rules, calculate
from vpa_core.state.hints import Hint, read_hints


class Derivation(Sizes, frozen=True, kw_only=True):
    """The bounds and the calculation are those of the recommendation."""

    container: str
    resource: str
    lower_bound: int | None
    upper_bound: int | None
    is_adaptive: bool
    calculation: Calculation | None


def derive(
    assessment: Assessment, histories: Mapping[str, History], rules: Mapping[str, Rules]
) -> list[Derivation]:
    vpa, derivations = assessment.vpa, []
    hints = read_hints(vpa)
    for container, own_rules in rules.items():
        entry, history = vpa.recommendation_for(container), histories.get(container)
        derivations += [
            Derivation(
                container=container,
                resource=resource,
                **asdict(assessment.goals.sizes(container, resource)),
                lower_bound=entry.lower_bound.get(resource) if entry else None,
                upper_bound=entry.upper_bound.get(resource) if entry else None,
                is_adaptive=hints.get(container, {}).get(resource, Hint()).in_place_only,
                calculation=calculate(history, resource, own_rules, len(rules)) if history else None,
            )
            for resource in own_rules.resources
        ]
    return derivations
