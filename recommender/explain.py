"""How the recommender arrives at a target, and what it reads for that.

Commands import nothing else of the recommender, except `replay.py`.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from recommender.controller.registry import container_names
from recommender.controller.status import LOW_CONFIDENCE
from recommender.estimators.adaptive.condition import ADAPTIVE
from recommender.estimators.percentile import estimate
from recommender.estimators.protocol import Cap
from recommender.history import checkpoint
from recommender.history.aggregate import History
from recommender.history.histogram import Histogram
from recommender.history.tuning import MAX_AMOUNT, Rules
from recommender.policy import Defaults
from recommender.published import NAME, Published
from recommender.settings import Settings
from recommender.sources.cadvisor import PastUsage, SeriesNames, discover, read_requests, read_usage
from recommender.storage.checkpoint_objects import Checkpoint
from recommender.storage.past_pods import is_named_after
from vpa_core.api.meta import api_time
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.vpa import Vpa
from vpa_core.failure import Fatal
from vpa_core.prometheus import PrometheusError
from vpa_core.runtime.flags import read_flags

__all__ = [
    "ADAPTIVE",
    "LOW_CONFIDENCE",
    "MAX_AMOUNT",
    "NAME",
    "Calculation",
    "Cap",
    "Checkpoint",
    "History",
    "Published",
    "Rules",
    "calculate",
    "is_named_after",
    "load_histories",
    "read_past_usage",
    "rules_of",
]


class _Data(Struct, frozen=True, rename="camel", kw_only=True):
    """Printed by `podfit explain -o json`, so scripts rely on the names of its fields."""


class Bucket(_Data, frozen=True):
    start: int
    end: int
    share: float


class OomKill(_Data, frozen=True):
    time: datetime
    limit: int
    floor: int


class Calculation(_Data, frozen=True):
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


def rules_of(vpa: Vpa, pods: Iterable[Pod], settings: Published | None) -> dict[str, Rules]:
    """For each container that gets a recommendation. Without `settings`, the default flags are assumed."""
    defaults = settings.defaults if settings else Defaults()
    names = [name for pod in pods for name in container_names(pod, sidecars=defaults.sidecars)]
    published = [entry.container_name for entry in vpa.status.recommendation.container_recommendations]
    return defaults.rules(vpa, dict.fromkeys(names or published))


def load_histories(
    vpa: Vpa, checkpoints: Iterable[Checkpoint], rules: Mapping[str, Rules]
) -> tuple[dict[str, History], list[str]]:
    """The VPA's histories by container, and a sentence about each checkpoint of its that is unreadable."""
    histories, problems = {}, []
    for stored in checkpoints:
        name = stored.spec.container_name
        if stored.vpa == vpa.key and name in rules:
            try:
                histories[name] = checkpoint.load(stored.status, stored.extras, rules[name].tuning)
            except checkpoint.BadCheckpoint as error:
                problems.append(f"Checkpoint {stored.metadata.name} is of no use: {error}")
    return histories, problems


async def read_past_usage(
    flags: Sequence[str], namespace: str, start: float, end: float, step: int
) -> tuple[dict[tuple[str, str], PastUsage], dict[tuple[str, str], PastUsage]]:
    """Usage and requests, by pod and container. `flags` are the recommender's. Raises Fatal."""
    # The recommender's variables give the credentials, which keeps them off the command line.
    settings = read_flags(Settings, flags)
    try:
        async with settings.prometheus_client(settings.prometheus_query_timeout) as client:
            names = await discover(client, SeriesNames(matchers=settings.prometheus_matchers), start, end)
            usage = await read_usage(client, names, namespace, start, end, step)
            return usage, await read_requests(client, names, namespace, start, end, step)
    except PrometheusError as error:
        raise Fatal(str(error)) from error


def calculate(history: History, resource: str, rules: Rules, containers: int) -> Calculation | None:
    """The steps of the percentile estimator. None if the history has no samples of the resource."""
    result = estimate(history, resource, rules, containers)
    if not result.measured:
        return None
    tuning = rules.tuning.of(resource)
    floor = history.floor if resource == MEMORY else None
    kill = OomKill(time=api_time(floor.killed_at), limit=floor.limit, floor=floor.amount) if floor else None
    return Calculation(
        history_seconds=int((history.last_sample or 0) - (history.first_sample or history.last_sample or 0)),
        samples=history.samples,
        last_sample=api_time(history.last_sample) if history.last_sample else None,
        half_life_seconds=int(tuning.half_life),
        histogram=_buckets(history.cpu if resource == CPU else history.memory),
        percentile=tuning.target_percentile,
        at_percentile=result.percentile,
        margin=rules.tuning.margin,
        with_margin=result.with_margin,
        minimum=result.minimum,
        oom_kill=kill,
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
