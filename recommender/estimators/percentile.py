"""The percentile estimator. It keeps each step of the calculation, so that it can be explained."""

import math
from collections.abc import Mapping, Sequence

from recommender.estimators.protocol import Cap, Estimate, NewSamples, Recommendation, Workload
from recommender.history.aggregate import History
from recommender.history.tuning import MAX_AMOUNT, ResourceTuning, Rules, amount, with_margin
from vpa_core.api.meta import Condition
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.vpa import AllowedRange


class PercentileEstimator:
    """Upstream's algorithm, which users know as `classic`. The histograms are all that it needs."""

    def observe(self, workload: Workload, samples: Mapping[str, NewSamples], now: float) -> bool:
        # What another estimator left would be out of date if the VPA went back to it.
        for history in workload.histories.values():
            history.estimator_state = None
        return False

    def recommend(self, workload: Workload, now: float) -> tuple[Recommendation, Sequence[Condition]]:
        return recommend(workload.histories, workload.rules), ()


def recommend(histories: Mapping[str, History], rules: Mapping[str, Rules]) -> Recommendation:
    """What to publish for a pod whose autoscaled containers are the keys of `rules`."""
    recommendation: Recommendation = {}
    for name, container_rules in rules.items():
        history = histories.get(name)
        if history is None:
            continue
        for resource in container_rules.resources:
            result = estimate(history, resource, container_rules, len(rules))
            if result.measured:
                recommendation.setdefault(name, {})[resource] = result
    return recommendation


def estimate(history: History, resource: str, rules: Rules, containers: int = 1) -> Estimate:
    """One resource of a container that shares the pod minimum with `containers` - 1 others."""
    tuning, own = rules.tuning, rules.tuning.of(resource)
    histogram = history.cpu if resource == CPU else history.memory
    fractions = (own.lower_percentile, own.target_percentile, own.upper_percentile)
    low, middle, high = histogram.percentiles(fractions)
    confidence = _confidence(history, own.confidence_interval)
    lower, upper = _widen(with_margin(low, tuning.margin), with_margin(high, tuning.margin), confidence)
    padded = with_margin(middle, tuning.margin)

    floor = history.floor if resource == MEMORY else None
    oom_floor = floor.amount if floor else 0
    minimum = _minimum(own, containers)
    least = max(minimum, oom_floor)
    values = [max(lower, least), max(padded, least), max(upper, least)]
    lower, target, upper = _rounded(values, resource, rules)

    result = Estimate(
        measured=middle > 0 or oom_floor > 0,
        confidence=confidence,
        percentile=middle,
        with_margin=padded,
        minimum=minimum,
        oom_floor=oom_floor,
        uncapped_target=target,
        cap=None,
        lower=lower,
        target=target,
        upper=upper,
    )
    # A leak also raises the percentile, so the day's ceiling has to hold the whole target.
    if floor and floor.ceiling and target > floor.ceiling:
        result = result.clamped(AllowedRange(0, floor.ceiling), Cap.DAILY_GROWTH)
    return apply_policy(result, resource, rules)


def apply_policy(result: Estimate, resource: str, rules: Rules) -> Estimate:
    maximum = Cap.MAX_ALLOWED if rules.max_allowed.get(resource) else Cap.GLOBAL_MAX
    return result.clamped(rules.allowed(resource), maximum)


def as_uncapped_target(value: int, resource: str, rules: Rules, containers: int) -> int:
    """Raise to the container's share of the pod minimum, and round, as `estimate` does."""
    minimum = _minimum(rules.tuning.of(resource), containers)
    return _rounded([max(value, minimum)], resource, rules)[0]


def _minimum(resource_tuning: ResourceTuning, containers: int) -> int:
    return amount(resource_tuning.pod_minimum * (1 / containers))


def _confidence(history: History, interval: float) -> float:
    if history.first_sample is None or history.last_sample is None:
        return 0.0
    by_span = (history.last_sample - history.first_sample) / interval
    return min(by_span, history.samples / (interval / 60))


def _widen(lower: int, upper: int, confidence: float) -> tuple[int, int]:
    """The less history there is, the further apart the bounds are."""
    if confidence <= 0:
        return 0, MAX_AMOUNT if upper else 0
    doubt = 1 + 0.001 / confidence
    return amount(lower * (1 / (doubt * doubt))), amount(upper * (1 + 1 / confidence))


def _rounded(values: list[int], resource: str, rules: Rules) -> list[int]:
    if (multiple := rules.tuning.of(resource).round_to) > 1:
        values = [_round_up(value, multiple) for value in values]
    if resource == CPU and rules.whole_cores:
        return [_round_up(value, 1000) for value in values]
    if resource == MEMORY and rules.tuning.humanize_memory:
        return [_humanize(value) for value in values]
    return values


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _humanize(size: int) -> int:
    """Round to two decimals of the largest binary unit that fits."""
    for unit in (2**40, 2**30, 2**20, 2**10):
        if size >= unit:
            return math.ceil(round(size / unit, 2) * unit)
    return size
