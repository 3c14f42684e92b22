"""Raising a pod that is under pressure, and taking that back once the need has passed."""

from collections.abc import Iterator

from updater.plan.actions import Resize
from updater.plan.context import Candidate
from updater.plan.observed.oom import restarts_at_oom_resize
from updater.plan.observed.progress import outstanding_changes
from updater.plan.proposals import Option, ResizeProposal
from updater.plan.reasons import Reason
from updater.plan.rescue import describe_shortage
from updater.plan.sizes import changes_between, describe
from updater.plan.strategies.resize import known_failure, size_in_place
from vpa_core.api.annotations import IN_PLACE_UPDATED
from vpa_core.state.records import RESIZE_ANNOTATION, LastResize, format_record, unchanged_since
from vpa_core.state.sizes import Sizes


def raise_limits(candidate: Candidate) -> Iterator[Option]:
    """It restarts nothing and takes only free room, so it passes no gate."""
    pod, now = candidate.pod, candidate.context.now
    attempt = candidate.context.rescue_attempts.get(pod.metadata.uid)
    if attempt is None or (sizing := attempt.sizing) is None:
        return
    shortages = [shortage for shortage in attempt.shortages if shortage.pressure.is_imminent]
    reason, restarts = shortages[0].pressure.reason, restarts_at_oom_resize(pod, set(), now)
    record = LastResize(int(now), Sizes.of(candidate.running), restarts_at_oom_resize=restarts, reason=reason)
    annotations = {**sizing.annotations, RESIZE_ANNOTATION: format_record(record), IN_PLACE_UPDATED: "true"}
    changed = describe(changes_between(candidate.running, sizing.pod))
    message = f"{', '.join(map(describe_shortage, shortages))}; {changed}"
    yield Resize(
        pod, reason, message, sizing.pod, annotations, is_urgent=True, adjustments=sizing.adjustments
    )


def give_back(candidate: Candidate) -> Iterator[Option]:
    """A raised limit beside a request that is in range would otherwise stay until the pod next drifts."""
    pod, context = candidate.pod, candidate.context
    ended = [rescue for rescue in context.rescues if unchanged_since(pod, context.now) < rescue.ended_at]
    if not ended or not context.resizes or candidate.is_urgent or outstanding_changes(pod):
        return
    sizing = size_in_place(candidate, may_restart=False)
    raised = {(rescue.container, rescue.resource): rescue.before for rescue in ended}
    if not known_failure(candidate, sizing.pod) and any(
        change.lowers_a_limit
        and (change.old or 0) > raised.get((change.container, change.resource), change.old or 0)
        for change in changes_between(pod, sizing.pod)
    ):
        yield ResizeProposal(candidate, sizing, reason=Reason.RESCUE_OVER)
