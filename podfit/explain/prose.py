"""An explanation as lines for a terminal."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from rich.text import Text

from podfit.explain.chart import chart
from podfit.explain.derivation import Calculation, Derivation
from podfit.explain.explanation import Explanation, PodPlan
from podfit.kubectl.output import columns, counted, rough_duration, text, time_between
from podfit.survey.outlook import STATE_STYLES
from recommender.model.estimate import Cap
from recommender.model.tuning import MAX_AMOUNT
from vpa_core.api.quantity import CPU, describe_amount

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
    for finding in explanation.findings:
        yield text("  ") + text(finding.reason, "yellow") + text(f": {finding.message}")
    for derivation in explanation.targets:
        yield Text()
        yield _heading(derivation)
        yield from (text("  ") + line for line in _derivation(derivation, explanation.time))
    yield Text()
    yield text("Pods" if explanation.pods else "It controls no pods.", "bold")
    for pod in explanation.pods:
        yield from _pod(pod, explanation.time)


def _heading(derivation: Derivation) -> Text:
    size = partial(describe_amount, derivation.resource)
    heading = text(f"Container {derivation.container}, {derivation.resource}: ", "bold")
    if derivation.target is None:
        return heading + text("no target yet")
    upper = derivation.upper_bound
    bounds = (
        f"{size(derivation.lower_bound or 0)} to {size(upper) if upper and upper < MAX_AMOUNT else 'any'}"
    )
    return Text.assemble(heading, text(f"target {size(derivation.target)}", "bold cyan"), f", range {bounds}")


def _derivation(derivation: Derivation, now: datetime) -> Iterator[Text]:
    calculation, resource = derivation.calculation, derivation.resource
    if calculation is None:
        yield text("No checkpoint with its history was found, so the calculation cannot be shown.")
        return
    age = f", the last {time_between(calculation.last_sample, now)} ago" if calculation.last_sample else ""
    yield text(
        f"{rough_duration(calculation.history_seconds)} of history: {counted(calculation.samples, 'sample')}"
        f"{age}. Weights halve every {rough_duration(calculation.half_life_seconds)}."
    )
    yield from chart(calculation, resource)
    steps = _steps(calculation, resource, now)
    yield from columns(
        [[text(describe_amount(resource, amount), "cyan"), text(why)] for amount, why in steps]
    )
    if derivation.is_adaptive:
        yield text("That is the classic target. The adaptive algorithm replaces it, as told above.")
    elif derivation.target not in (None, calculation.target):
        yield text(
            "The published target differs: it rests on samples since this checkpoint, or on other flags.",
            "yellow",
        )


def _steps(calculation: Calculation, resource: str, now: datetime) -> Iterator[tuple[int, str]]:
    measure = "CPU use" if resource == CPU else "each replica's memory peaks"
    yield calculation.at_percentile, f"percentile {calculation.percentile * 100:g} of {measure}"
    yield calculation.with_margin, f"with a margin of {calculation.margin * 100:g}%"
    reached = calculation.with_margin
    if calculation.minimum > reached:
        reached = calculation.minimum
        yield reached, "raised to this container's share of the pod minimum"
    if kill := calculation.oom_kill:
        limit = describe_amount(resource, kill.limit)
        event = f"an OOM kill at a limit of {limit}, {time_between(kill.time, now)} ago"
        verb = "raised to" if kill.floor > reached else "already at or above"
        reached = max(reached, kill.floor)
        yield reached, f"{verb} the floor set by {event}"
    if calculation.uncapped_target != reached:
        yield calculation.uncapped_target, "rounded"
    yield calculation.target, _CAPS[calculation.cap] if calculation.cap else "no cap applies"


def _pod(pod: PodPlan, now: datetime) -> Iterator[Text]:
    sizes = "; ".join(
        f"{name}: {', '.join(f'{r} {describe_amount(r, size)}' for r, size in requests.items()) or 'none'}"
        for name, requests in pod.requests.items()
    )
    yield text(f"  {pod.name}{f' on {pod.node}' if pod.node else ''} ({sizes})")
    verdict = pod.state if pod.action == "wait" else f"{pod.action} now"
    when = ""
    if pod.until:
        phrase = _AT_THE_DEADLINE.get(pod.state, "looked at again in")
        when = f"; {phrase} {time_between(now, pod.until)} ({pod.until:%H:%M:%S} UTC)"
    yield (
        text("    ") + text(verdict, STATE_STYLES[pod.state]) + text(f" ({pod.reason}): {pod.message}{when}")
    )
    for trim in pod.trims:
        if trim.message not in pod.message:
            yield text("    ") + text("trimmed", "yellow") + text(f" ({trim.reason}): {trim.message}")
