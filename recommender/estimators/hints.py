"""From a history to the hints that keep sizing safe: how long to learn, and how far a limit may fall."""

from collections.abc import Iterable, Mapping
from typing import Final

from recommender.estimators.percentile import as_uncapped_target
from recommender.estimators.protocol import Cap, Estimate, Recommendation
from recommender.history.aggregate import History
from recommender.history.peaks import PEAK_DAYS, highest
from recommender.history.tuning import DAY, Rules, amount
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.sizing.originals import submitted_sizes
from vpa_core.state.hints import ContainerHints, Hint

LIMIT_MARGIN: Final = 1.15

# A hint is published a little high and then left alone, as each change of it is a write.
_HEADROOM, _STALE_BELOW = 1.03, 0.85
_ESTIMATE_ERROR = 0.1
_GAP_WORTH, _LONGEST_SAMPLE = 1 / 8, 3600
_NO_HINT = Hint()

Templates = Mapping[tuple[str, str], tuple[int, int]]
"""By container and resource: the largest request and limit that pods were submitted with."""


def templates_of(pods: Iterable[Pod]) -> Templates:
    largest: dict[tuple[str, str], tuple[int, int]] = {}
    for name, resources in submitted_sizes(pods):
        for resource in (CPU, MEMORY):
            request, limit = largest.get((name, resource), (0, 0))
            largest[name, resource] = (
                max(request, resources.requests.get(resource, 0)),
                max(limit, resources.limits.get(resource, 0)),
            )
    return largest


def plan_hints(
    recommendation: Recommendation,
    histories: Mapping[str, History],
    rules: Mapping[str, Rules],
    templates: Templates,
    previous: ContainerHints,
    learning_period: float,
    now: float,
) -> ContainerHints:
    hints: dict[str, dict[str, Hint]] = {}
    for name, estimates in recommendation.items():
        history = histories[name]
        for resource, result in estimates.items():
            before = previous.get(name, {}).get(resource, _NO_HINT)
            template = templates.get((name, resource), before.template)
            is_raised = template and before.is_raised_by(*template)
            raised_at = int(now) if is_raised else min(before.raised_at, int(now))
            relearning = raised_at + learning_period - max(history.last_sample or 0, raised_at)
            is_relearning = raised_at > 0 and relearning > 0
            left = max(learning_period - observed_seconds(history), relearning if is_relearning else 0)
            enough = _enough(history, resource, result, rules[name], len(rules))
            lowest = _lowest_limit(history, resource, template, learning_period)
            hints.setdefault(name, {})[resource] = Hint(
                since=int(history.first_sample or 0),
                learning_until=_end_of_learning(before.learning_until, left, learning_period, now),
                lowest_limit=_steadied(before.lowest_limit, lowest),
                enough=_steadied(before.enough, enough),
                is_capped=result.cap in (Cap.MAX_ALLOWED, Cap.GLOBAL_MAX),
                template=template,
                raised_at=raised_at if is_relearning else 0,
                is_oom_floor=result.is_oom_floor,
                in_place_only=result.in_place_only,
                skips_budget=result.skips_budget,
                limit_covers_upper_bound=result.limit_covers_upper_bound,
            )
    return hints


def observed_seconds(history: History) -> float:
    """How much history there is. A sample counts for a minute, or the whole span for an eighth if more.

    The second rule lets a job that runs only at night finish learning too.
    """
    if history.first_sample is None or history.last_sample is None:
        return 0.0
    span = history.last_sample - history.first_sample
    sparse = min(span * _GAP_WORTH, history.samples * _LONGEST_SAMPLE)
    return min(span, max(history.samples * 60, sparse))


def limit_margin(observed: float, learning_period: float) -> float:
    """What the peak is multiplied by. It narrows as history grows: 2.3 after a day, and 1.31 after a week.

    Whoever shortens the learning period trusts a short history, so the margin narrows that much sooner.
    """
    unit = min(learning_period, DAY)
    return LIMIT_MARGIN * (1 + unit / min(max(observed, unit, 1), PEAK_DAYS * DAY))


def _lowest_limit(
    history: History, resource: str, template: tuple[int, int] | None, learning_period: float
) -> int:
    peak = highest(history.cpu_peaks if resource == CPU else history.memory_peaks)
    lowest = amount(peak * limit_margin(observed_seconds(history), learning_period))
    if resource == MEMORY and history.floor and template:
        # No sample shows how much a killed container wanted, and the updater can miss a Job's pod.
        return max(lowest, template[1])
    return max(lowest, 1)


def _enough(history: History, resource: str, result: Estimate, rules: Rules, containers: int) -> int:
    is_minimum = result.uncapped_target <= as_uncapped_target(0, resource, rules, containers)
    if not is_minimum or max(result.with_margin, result.oom_floor) >= result.minimum:
        return 0
    histogram, peaks = (
        (history.cpu, history.cpu_peaks) if resource == CPU else (history.memory, history.memory_peaks)
    )
    # A percentile is the upper edge of its bucket, and the lowest bucket is as wide as a small request.
    bucket = histogram.scale.bucket(max(result.percentile - 1, 0))
    used = min((histogram.scale.starts[bucket] + result.percentile) // 2, highest(peaks))
    return max(rules.tuning.with_margin(used), result.oom_floor, 1)


def _end_of_learning(published: int, left: float, period: float, now: float) -> int:
    if left <= 0:
        return 0
    is_close = published > now and abs(now + left - published) <= max(period * _ESTIMATE_ERROR, 60)
    return published if is_close else int(now + left) + 1


def _steadied(published: int, value: int) -> int:
    return published if published * _STALE_BELOW <= value <= published else amount(value * _HEADROOM)
