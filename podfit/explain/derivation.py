"""How each target came about: the recommender's own calculation, repeated on its checkpoints."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import asdict

from podfit.kubectl.output import Data
from podfit.survey.cluster_view import Assessment
from podfit.survey.sizes import Sizes
from recommender.estimators.percentile import estimate
from recommender.history.aggregate import History
from recommender.history.histogram import Histogram
from recommender.history.tuning import Rules
from vpa_core.api.meta import api_time
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.state.hints import Hint, read_hints


class Bucket(Data, frozen=True):
    start: int
    end: int
    share: float


class OomKill(Data, frozen=True):
    time: datetime
    limit: int
    floor: int


class Calculation(Data, frozen=True):
    """Amounts are millicores or bytes."""

    history_seconds: int
    samples: int
    last_sample: datetime | None
    half_life_seconds: int
    histogram: list[Bucket]
    percentile: float
    at_percentile: int
    margin: float
    with_margin: int
    minimum: int
    oom_kill: OomKill | None
    uncapped_target: int
    cap: str | None
    target: int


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
                calculation=_calculate(history, resource, own_rules, len(rules)) if history else None,
            )
            for resource in own_rules.resources
        ]
    return derivations


def _calculate(history: History, resource: str, rules: Rules, containers: int) -> Calculation | None:
    result = estimate(history, resource, rules, containers)
    if not result.measured:
        return None
    tuning = rules.tuning
    histogram, knobs = (history.cpu, tuning.cpu) if resource == CPU else (history.memory, tuning.memory)
    floor = history.floor if resource == MEMORY else None
    return Calculation(
        history_seconds=int((history.last_sample or 0) - (history.first_sample or history.last_sample or 0)),
        samples=history.samples,
        last_sample=api_time(history.last_sample) if history.last_sample else None,
        half_life_seconds=int(knobs.half_life),
        histogram=_buckets(histogram),
        percentile=knobs.target_percentile,
        at_percentile=result.percentile,
        margin=tuning.margin,
        with_margin=result.with_margin,
        minimum=result.minimum,
        oom_kill=OomKill(time=api_time(floor.killed_at), limit=floor.limit, floor=floor.amount)
        if floor
        else None,
        uncapped_target=result.uncapped_target,
        cap=result.cap,
        target=result.target,
    )


def _buckets(histogram: Histogram) -> list[Bucket]:
    low, high = histogram.live_range()
    weights: list[float] = histogram.weights[low:high].tolist()
    scale, total = histogram.scale, sum(weights)
    return [
        Bucket(start=scale.starts[index], end=scale.ends[index], share=round(weight / total, 6))
        for index, weight in enumerate(weights, low)
    ]
