"""A Guaranteed pod's CPU request is also its limit, so it falls in steps, while nothing is throttled."""

import math
from collections.abc import Iterator

from updater.plan.actions import Wait
from updater.plan.context import Candidate, PlanContext
from updater.plan.observed.harm import recent_shrink
from updater.plan.observed.pressure import is_fresh
from updater.plan.observed.progress import outstanding_changes
from updater.plan.proposals import Option, ResizeProposal
from updater.plan.reasons import Reason
from updater.plan.sizes import diffs_of
from updater.plan.strategies.resize import known_failure
from vpa_core.api.meta import annotated
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU
from vpa_core.api.signals import Signals
from vpa_core.sizing.originals import originals_to_record
from vpa_core.sizing.result import Sizing
from vpa_core.sizing.running_pod import with_requests
from vpa_core.state.records import unchanged_since
from vpa_core.state.shrinks import EARNED_ANNOTATION, earned_cpu, format_earned_cpu

_STEP = 0.75
_ABOVE_USE = 1.25
_CALM = 0.01
# How much of the time before a step has to be known to be calm, and how old that knowledge may be.
_EVIDENCE_SECONDS = 60.0
_LOOK_AGAIN_SECONDS = 45.0


def step_down(candidate: Candidate) -> Iterator[Option]:
    pod, context = candidate.pod, candidate.context
    if not (context.resizes and pod.is_ready) or outstanding_changes(pod):
        return
    if not any(diff.is_earnable for diff in candidate.diffs):
        return
    if not context.snapshot.signals(pod):
        yield _wait_for_calm(candidate)
    elif requests := _next_step(candidate):
        yield from _step_to(requests, candidate)


def _wait_for_calm(candidate: Candidate) -> Wait:
    message = "it is Guaranteed, so its CPU falls only while its kubelet shows that it is not throttled"
    return Wait(candidate.pod, Reason.EARNING, message, candidate.context.now + _LOOK_AGAIN_SECONDS)


def _step_to(requests: dict[str, int], candidate: Candidate) -> Iterator[Option]:
    pod, context = candidate.pod, candidate.context
    interval = context.policy.cpu_shrink_interval
    due = unchanged_since(pod, context.now) + interval
    if context.now < due:
        yield Wait(pod, Reason.EARNING, "its CPU falls in steps, and it has had this size only briefly", due)
        return
    if not all(_is_calm(context, pod, name) for name in requests) or not _trials_are_seen(context):
        yield _wait_for_calm(candidate)
        return
    goal = _with_cpu(requests, candidate)
    if goal is not pod and not known_failure(candidate, goal):
        earned = {EARNED_ANNOTATION: format_earned_cpu(earned_cpu(pod) | requests)}
        sizing = Sizing(goal, annotations=originals_to_record(pod) | earned)
        yield ResizeProposal(candidate, sizing, reason=Reason.EARNED_SHRINK, trial=interval)


def _next_step(candidate: Candidate) -> dict[str, int]:
    """By container, for those that only their class keeps from a lower target."""
    pod, context = candidate.pod, candidate.context
    signals = context.snapshot.signals(pod)
    limits = {
        container.name: container.resources.limits[CPU]
        for container in pod.long_running
        if _is_from_a_kubelet(signals.get(container.name)) and not container.restarts_on(CPU)
    }
    steps = {name: _lowest_step(limit, signals[name]) for name, limit in limits.items()}
    stepped = annotated(_with_cpu(steps, candidate), {EARNED_ANNOTATION: format_earned_cpu(steps)})
    targets = {
        diff.container: max(diff.target, steps[diff.container])
        for diff in diffs_of(stepped, candidate.vpa, context.sizing_context(pod), context.policy.sizing)
        if diff.resource == CPU and diff.container in steps
    }
    most = 1 - context.policy.update_threshold
    return {name: cpu for name, cpu in targets.items() if cpu < limits[name] and cpu <= limits[name] * most}


def _lowest_step(limit: int, signals: Signals) -> int:
    """The target may be older than the load, and a limit under the recent use is sure to throttle."""
    used = max(sample.cpu or 0 for sample in signals.samples)
    return min(math.ceil(max(limit * _STEP, used * _ABOVE_USE)), limit)


def _with_cpu(requests: dict[str, int], candidate: Candidate) -> Pod:
    wanted = {name: {CPU: cpu} for name, cpu in requests.items()}
    return with_requests(candidate.pod, wanted, candidate.context.sizing_context(candidate.pod))


def _is_from_a_kubelet(signals: Signals | None) -> bool:
    return bool(signals and signals.samples and signals.samples[-1].unreclaimable is not None)


def _is_calm(context: PlanContext, pod: Pod, container: str) -> bool:
    signals, interval = context.snapshot.signals(pod)[container], context.policy.cpu_shrink_interval
    recent = [
        seen for seen in signals.throttling if seen.at >= context.now - max(interval, _EVIDENCE_SECONDS)
    ]
    return (
        is_fresh(signals, context.now)
        and _has_been_seen(context, pod, container)
        and sum(seen.window for seen in recent) >= min(interval, _EVIDENCE_SECONDS)
        and all(seen.share < _CALM for seen in recent)
    )


def _trials_are_seen(context: PlanContext) -> bool:
    """A replica that went first proves nothing while its kubelet cannot be read."""
    return all(
        _has_been_seen(context, other, container)
        for other in context.live
        for container in earned_cpu(other)
        if recent_shrink(other, context.policy, context.now)
    )


def _has_been_seen(context: PlanContext, pod: Pod, container: str) -> bool:
    signals = context.snapshot.signals(pod).get(container)
    return bool(
        signals and signals.throttling and context.now - signals.throttling[-1].at <= _EVIDENCE_SECONDS
    )
