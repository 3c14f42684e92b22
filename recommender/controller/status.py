"""What a VPA's status should say, and whether that is worth a write."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Final

from msgspec.structs import replace

from recommender.estimators import protocol
from recommender.estimators.adaptive.condition import ADAPTIVE
from recommender.estimators.protocol import Cap, Estimate
from recommender.history.aggregate import History
from vpa_core.api.conditions import merge_conditions
from vpa_core.api.meta import Condition, api_time
from vpa_core.api.quantity import MEMORY, Amounts, describe_amount, format_amount
from vpa_core.api.vpa import ContainerPolicy, ContainerRecommendation, Recommendation, Vpa, VpaStatus
from vpa_core.state.hints import SIZING_HINTS, ContainerHints, hints_condition
from vpa_core.state.loads import Load
from vpa_core.state.pod_sizes import POD_SIZES

PROVIDED: Final = "RecommendationProvided"
NO_PODS: Final = "NoPodsMatched"
UNSUPPORTED: Final = "ConfigUnsupported"
OOM_GROWTH_CAPPED: Final = "OOMGrowthCapped"
OOM_FLOOR: Final = "OOMFloor"
LOW_CONFIDENCE: Final = "LowConfidence"
_UPSTREAMS: Final = (PROVIDED, NO_PODS, UNSUPPORTED, LOW_CONFIDENCE, "ConfigDeprecated")
_OWNED: Final = frozenset((*_UPSTREAMS, OOM_GROWTH_CAPPED, OOM_FLOOR, ADAPTIVE, SIZING_HINTS, POD_SIZES))

_NO_PODS_MESSAGE: Final = "No pods match this VPA object"
_IS_PROVIDED: Final = Condition(PROVIDED, "True")
_OBSTACLES: Final = {
    Cap.MAX_ALLOWED: "maxAllowed",
    Cap.GLOBAL_MAX: "--container-recommendation-max-allowed-memory",
    Cap.DAILY_GROWTH: "--oom-max-daily-growth",
}


def basic_conditions(*, is_provided: bool, has_pods: bool, unsupported: str) -> Iterator[Condition]:
    """Upstream's conditions. `unsupported` says what is wrong with the target, if anything."""
    if is_provided:
        yield _IS_PROVIDED
    elif has_pods:
        yield Condition(PROVIDED, "False")
    else:
        yield Condition(PROVIDED, "False", NO_PODS, _NO_PODS_MESSAGE)
    if not has_pods:
        yield Condition(NO_PODS, "True", NO_PODS, _NO_PODS_MESSAGE)
    if unsupported:
        yield Condition(UNSUPPORTED, "True", message=unsupported)


def oom_conditions(
    recommendation: protocol.Recommendation, histories: Mapping[str, History]
) -> Iterator[Condition]:
    """OOMGrowthCapped names the first container that a cap holds back, and OOMFloor all sized by a kill."""
    memory = {name: own[MEMORY] for name, own in sorted(recommendation.items()) if MEMORY in own}
    for name, result in memory.items():
        floor = histories[name].floor
        # The ceiling lasts for the day of the kill, and so does this condition.
        if floor and floor.ceiling and result.cap in _OBSTACLES and result.target < floor.wanted:
            limit, target = (describe_amount(MEMORY, size) for size in (floor.limit, result.target))
            message = (
                f"Container {name} was OOM-killed at {limit}, and "
                f"{_OBSTACLES[result.cap]} holds its memory target at {target}"
            )
            yield Condition(OOM_GROWTH_CAPPED, "True", result.cap.value, message)
            break
    if names := ", ".join(name for name, result in memory.items() if result.is_oom_floor):
        yield Condition(OOM_FLOOR, "True", "OOMKilled", f"An OOM kill sets the memory target of: {names}")


def hint_conditions(
    recommendation: protocol.Recommendation,
    hints: ContainerHints,
    loads: Iterable[Load] = (),
    histories: Mapping[str, History] | None = None,
) -> Iterator[Condition]:
    """The hints for sizing, and for people what they say about learning."""
    if not hints:
        return
    targets = {name: {r: result.target for r, result in own.items()} for name, own in recommendation.items()}
    # Each new peak of usage would otherwise be a write.
    floors = {
        name: replace(own.floor, usage_peak=0) for name, own in sorted((histories or {}).items()) if own.floor
    }
    yield hints_condition(hints, targets, loads, floors)
    learning = [
        f"{name} {resource} until about {api_time(hint.learning_until):%Y-%m-%d %H:%M} UTC"
        for name in sorted(hints)
        for resource, hint in hints[name].items()
        if hint.learning_until
    ]
    if learning:
        yield Condition(LOW_CONFIDENCE, "True", "Learning", f"Not lowered yet: {', '.join(learning)}")


def plan_status(
    vpa: Vpa,
    recommendation: protocol.Recommendation,
    conditions: Iterable[Condition],
    tolerance: float,
    now: float,
) -> VpaStatus | None:
    """The status to write, or None if the stored one differs only by bounds within `tolerance`."""
    stored = vpa.status
    merged = merge_conditions(stored.conditions, _OWNED, conditions, now)
    if (
        stored.observed_generation == vpa.metadata.generation
        and merged == stored.conditions
        and _is_published(vpa, recommendation, tolerance)
    ):
        return None
    entries = (_entry(name, recommendation[name], vpa.policy_for(name)) for name in sorted(recommendation))
    return VpaStatus(Recommendation(tuple(entries)), merged, vpa.metadata.generation)


def _is_published(vpa: Vpa, recommendation: protocol.Recommendation, tolerance: float) -> bool:
    entries = vpa.status.recommendation.container_recommendations
    if {entry.container_name for entry in entries} != recommendation.keys():
        return False
    for entry in entries:
        results = recommendation[entry.container_name]
        if len(entry.target) != len(results):
            return False
        for resource, result in results.items():
            if not _is_close(entry, resource, result, tolerance):
                return False
    return True


def _is_close(entry: ContainerRecommendation, resource: str, result: Estimate, tolerance: float) -> bool:
    lower: int = entry.lower_bound.get(resource, -1)
    upper: int = entry.upper_bound.get(resource, -1)
    return (
        entry.target.get(resource) == result.target
        and entry.uncapped_target.get(resource) == result.uncapped_target
        and abs(lower - result.lower) <= tolerance * result.lower
        and abs(upper - result.upper) <= tolerance * result.upper
        # The lower bound is how the updater learns that an OOM kill has put a pod out of range.
        and lower >= min(result.oom_floor, result.lower)
    )


def _entry(name: str, results: Mapping[str, Estimate], policy: ContainerPolicy) -> ContainerRecommendation:
    def text(resource: str, amount: int) -> str:
        for bound in (policy.max_allowed, policy.min_allowed):
            if bound.get(resource) == amount:
                return bound.as_written()[resource]
        return format_amount(resource, amount)

    def amounts(field: str) -> Amounts:
        texts = {resource: text(resource, getattr(result, field)) for resource, result in results.items()}
        return Amounts.parse(texts)

    return ContainerRecommendation(
        container_name=name,
        target=amounts("target"),
        lower_bound=amounts("lower"),
        upper_bound=amounts("upper"),
        uncapped_target=amounts("uncapped_target"),
    )
