"""A memory limit that a resize left high. Its request is at the target, so nothing else would come back."""

from collections.abc import Iterator

from updater.plan.actions import Wait
from updater.plan.context import Candidate
from updater.plan.observed.progress import outstanding_changes
from updater.plan.proposals import Option, ResizeProposal
from updater.plan.reasons import Reason
from updater.plan.sizes import Change, changes_between
from updater.plan.strategies.resize import known_failure, size_in_place
from vpa_core.api.quantity import MEMORY
from vpa_core.sizing.result import Reason as SizingReason
from vpa_core.state.records import last_resize

# The working set moves all the time, and a limit that crept after it would cost a resize for each move.
_LEAST_STEP = 0.1


def lower(candidate: Candidate) -> Iterator[Option]:
    pod, record = candidate.pod, last_resize(candidate.pod)
    if not (record and record.spares_a_limit and candidate.context.resizes) or outstanding_changes(pod):
        return
    sizing = size_in_place(candidate, may_restart=False)
    if any(map(_is_a_step, changes_between(pod, sizing.pod))) and not known_failure(candidate, sizing.pod):
        yield ResizeProposal(candidate, sizing, reason=Reason.LIMIT_TOO_HIGH)
    elif spared := tuple(note for note in sizing.adjustments if note.reason == SizingReason.WORKING_SET):
        yield Wait(pod, Reason.TRIMMED, spared[0].message, adjustments=spared)


def _is_a_step(change: Change) -> bool:
    is_lower = change.lowers_a_limit and change.resource == MEMORY
    return is_lower and (change.new or 0) <= (change.old or 0) * (1 - _LEAST_STEP)
