"""An explanation as lines for a terminal."""

import math
from collections.abc import Iterator
from datetime import datetime
from functools import partial

from rich.text import Text

from podfit.explain.explanation import Derivation, Explanation, PodPlan
from podfit.kubectl.output import (
    amount,
    columns,
    counted,
    request_and_limit,
    rough_duration,
    text,
    time_between,
)
from podfit.survey.pod_state import NO_UPDATER, STATE_STYLES
from podfit.survey.rules import learning_left
from recommender.explain import MAX_AMOUNT, Calculation, Cap
from vpa_core.api.quantity import CPU, RESOURCES, describe_amount

_MOST_BARS = 10
_LONGEST_BAR = 36
_CAPS: dict[str, str] = {
    Cap.MIN_ALLOWED: "raised to the VPA's minAllowed",
    Cap.MAX_ALLOWED: "lowered to the VPA's maxAllowed",
    Cap.GLOBAL_MAX: "lowered to the recommender's --container-recommendation-max-allowed-*",
    Cap.DAILY_GROWTH: "lowered to a day's growth after an OOM kill (--oom-max-daily-growth)",
}
_AT_THE_DEADLINE = {
    "deferred": "counts as failed in",
    "resizing": "counts as failed in",
    "boosted": "the boost ends in at most",
    "settled": "moves in",
}


def lines(explanation: Explanation) -> Iterator[Text]:
    name = f"{explanation.namespace}/{explanation.name}"
    yield text(f"VPA {name}: {explanation.workload}, mode {explanation.mode}", "bold")
    for condition in explanation.conditions:
        yield text("  ") + text(condition.reason, "yellow") + text(f": {condition.message}")
    if evicted := explanation.last_eviction:
        yield text(f"  A pod was last evicted {time_between(evicted, explanation.time)} ago.")
    if explanation.settings:
        yield from (Text(), text("Settings", "bold"))
        rows = [
            [
                text(f"  {one.key}"),
                text(one.value, "cyan"),
                text("; ".join(filter(None, (f"from {one.source}", one.remark)))),
            ]
            for one in explanation.settings
        ]
        yield from columns(rows)
    for derivation in explanation.targets:
        yield Text()
        yield _heading(derivation)
        for part in (_sizes, _derivation):
            yield from (text("  ") + line for line in part(derivation, explanation.time))
    yield Text()
    yield text("Pods" if explanation.pods else "It controls no pods.", "bold")
    for pod in explanation.pods:
        yield from _pod(pod, explanation.time)


def _heading(derivation: Derivation) -> Text:
    heading = text(f"Container {derivation.container}, {derivation.resource}: ", "bold")
    if derivation.target is not None:
        what = "mean target" if derivation.spread else "target"
        return heading + text(f"{what} {amount(derivation.resource, derivation.target)}", "bold cyan")
    return heading + text("no target yet" if derivation.recommended is None else "not sized")


def _sizes(derivation: Derivation, now: datetime) -> Iterator[Text]:
    """What it came with, has and is recommended, and the rules between that and the target."""
    size = partial(amount, derivation.resource)
    rows = [
        [label, f"request {size(request) if request else 'none'}, limit {size(limit) if limit else 'none'}"]
        for label, request, limit in (
            ("submitted", derivation.submitted_request, derivation.submitted_limit),
            ("now", derivation.request, derivation.limit),
        )
        if request or limit
    ]
    if derivation.recommended is not None:
        lower, upper = derivation.lower_bound or 0, derivation.upper_bound
        bounds = f"{size(lower)} to {size(upper) if upper and upper < MAX_AMOUNT else 'any'}"
        rows.append(["recommended", f"{size(derivation.recommended)}, range {bounds}"])
    if derivation.spread:
        rows.append(["by pod", derivation.spread.describe(derivation.resource)])
    if since := derivation.history_since:
        until = derivation.learning_until
        learning = f"; learning, {learning_left(until, now)}" if until else ""
        rows.append(["history", f"{time_between(since, now)}{learning}"])
    yield from columns([[text(label, "dim"), text(value)] for label, value in rows])
    for rule in derivation.rules:
        yield text(rule.reason, "yellow") + text(f": {rule.message}")


def _derivation(derivation: Derivation, now: datetime) -> Iterator[Text]:
    calculation, resource = derivation.calculation, derivation.resource
    if calculation is None:
        yield text("No checkpoint with its history was found, so the calculation cannot be shown.")
        return
    age = f", the last {time_between(calculation.last_sample, now)} ago" if calculation.last_sample else ""
    yield text(
        f"The checkpoint has {rough_duration(calculation.history_seconds)} of history: "
        f"{counted(calculation.samples, 'sample')}{age}. "
        f"Weights halve every {rough_duration(calculation.half_life_seconds)}."
    )
    yield from chart(calculation, resource)
    steps = _steps(calculation, resource, now)
    yield from columns([[text(amount(resource, value), "cyan"), text(why)] for value, why in steps])
    if derivation.is_adaptive:
        yield text("That is the classic recommendation. The adaptive algorithm replaces it, as told above.")
    elif derivation.recommended not in (None, calculation.target):
        yield text(
            "The recommendation differs: it rests on samples since this checkpoint, or on other flags.",
            "yellow",
        )


def chart(calculation: Calculation, resource: str) -> list[Text]:
    """Neighbouring buckets share a bar. The percentile's bucket ends one, so that bar shows its value."""
    buckets = calculation.histogram
    if not buckets:
        return []
    size = math.ceil(len(buckets) / _MOST_BARS)
    split = sum(bucket.end <= calculation.at_percentile for bucket in buckets)
    starts = range(split % size - size, len(buckets), size)
    groups = [group for start in starts if (group := buckets[max(start, 0) : start + size])]
    shares = [sum(bucket.share for bucket in group) for group in groups]
    rows = []
    for group, share in zip(groups, shares, strict=True):
        edges = "-".join(describe_amount(resource, edge) for edge in (group[0].start, group[-1].end))
        bar = text("█" * math.ceil(share / max(shares) * _LONGEST_BAR), "blue")
        mark = f" < p{calculation.percentile * 100:g}" if group[-1].end == calculation.at_percentile else ""
        rows.append([text(f"  {edges}", "dim"), text(f"{share:6.1%}", "dim"), Text.assemble(bar, mark)])
    return columns(rows)


def _steps(calculation: Calculation, resource: str, now: datetime) -> Iterator[tuple[int, str]]:
    measure = "CPU use" if resource == CPU else "each replica's memory peaks"
    yield calculation.at_percentile, f"percentile {calculation.percentile * 100:g} of {measure}"
    yield calculation.with_margin, f"with a margin of {calculation.margin * 100:g}%"
    reached = calculation.with_margin
    if calculation.minimum > reached:
        reached = calculation.minimum
        yield reached, "raised to this container's share of the pod minimum"
    if kill := calculation.oom_kill:
        limit = amount(resource, kill.limit)
        event = f"an OOM kill at a limit of {limit}, {time_between(kill.time, now)} ago"
        verb = "raised to" if kill.floor > reached else "already at or above"
        reached = max(reached, kill.floor)
        yield reached, f"{verb} the floor set by {event}"
    if calculation.uncapped_target != reached:
        yield calculation.uncapped_target, "rounded"
    yield calculation.target, _CAPS[calculation.cap] if calculation.cap else "no cap applies"


def _pod(pod: PodPlan, now: datetime) -> Iterator[Text]:
    sizes = "; ".join(f"{name}: {_in_force(pod, name) or 'none'}" for name in pod.requests)
    yield text(f"  {pod.name}{f' on {pod.node}' if pod.node else ''} ({sizes})")
    verdict = pod.state if pod.action == "wait" or pod.reason == NO_UPDATER else f"{pod.action} now"
    when = ""
    if pod.until:
        phrase = _AT_THE_DEADLINE.get(pod.state, "looked at again in")
        when = f"; {phrase} {time_between(now, pod.until)} ({pod.until:%H:%M:%S} UTC)"
    yield _verdict(verdict, STATE_STYLES[pod.state], pod.reason, pod.message + when)
    for name, targets in pod.own_targets.items():
        own = ", ".join(f"{resource} {amount(resource, target)}" for resource, target in targets.items())
        yield text(f"    {name} has its own target: {own}")
    for adjustment in pod.adjustments:
        if adjustment.message not in pod.message:
            yield _verdict("trimmed", "yellow", adjustment.reason, adjustment.message)
    for name, restarts in pod.restarts.items():
        if restarts.count or restarts.last_time:
            ended = restarts.last_time
            last = f"; last ended {time_between(ended, now)} ago ({restarts.last_reason})" if ended else ""
            yield text(f"    {name}: {counted(restarts.count, 'restart')}{last}")
    for resize in pod.resizes:
        yield text(f"    {resize.kind} {time_between(resize.time, now)} ago: {resize.message}")


def _verdict(word: str, style: str, reason: str, message: str) -> Text:
    return text("    ") + text(word, style) + text(f" ({reason}): {message}")


def _in_force(pod: PodPlan, container: str) -> str:
    requests, limits = pod.requests[container], pod.limits[container]
    return ", ".join(
        f"{resource} {request_and_limit(resource, requests.get(resource), limits.get(resource))}"
        for resource in RESOURCES
        if resource in requests or resource in limits
    )
