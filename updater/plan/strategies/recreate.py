"""The modes that update a pod by evicting it."""

from collections.abc import Iterator

from updater.plan.context import Candidate
from updater.plan.proposals import EvictionProposal, Option
from updater.plan.reasons import Reason
from updater.plan.strategies import in_place

_MESSAGES = {
    Reason.OUT_OF_RANGE: "its requests are outside the recommended range",
    Reason.DRIFT: "its requests have long been off the target",
    Reason.OOM_KILLED: "it was OOM-killed",
    Reason.SHRINK_UNDONE: "it came to harm at less than its submitted size",
}


def update(candidate: Candidate) -> Iterator[Option]:
    if candidate.is_resized:
        return
    yield from in_place.replace_if_more_memory_did_not_help(candidate)
    if candidate.priority and not candidate.in_place_only:
        yield EvictionProposal(candidate, candidate.priority.reason, _MESSAGES[candidate.priority.reason])
    if candidate.harm:
        # What forbids an eviction is no reason to leave the pod at a size that harms it.
        yield from in_place.resize_options(candidate)
