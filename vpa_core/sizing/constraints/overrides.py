"""Constraints that outrank the VPA's own policy: the updater's overrides, and a person's resize."""

from vpa_core.sizing.constraints.types import Desired, Subject, smaller
from vpa_core.sizing.layout import size_in
from vpa_core.sizing.result import Reason
from vpa_core.state.manual_resize import manual_resize


def ceilings(subject: Subject, size: Desired) -> None:
    """A ceiling stops growth. It is no reason to shrink a pod that has found room above it."""
    for override in subject.overrides("ceiling"):
        running = 0 if subject.facts.is_new else subject.present.request or 0
        most = max(override.requests[subject.resource], running)
        if override.is_refused:
            size.cap_request(most, Reason.REPLACEMENT_REFUSED, "a larger pod was not created")
        else:
            size.cap_request(most, Reason.UNSCHEDULABLE, "a larger pod found no node")


def floors(subject: Subject, size: Desired) -> None:
    for override in subject.overrides("floor"):
        least = override.requests[subject.resource]
        if override.is_refused:
            size.keep_request(least, Reason.REPLACEMENT_REFUSED, "a smaller pod was not created")
        elif override.is_submitted:
            size.keep(subject.submitted, Reason.SHRINK_UNDONE, "less than the submitted size did harm")
        else:
            size.keep_request(least, Reason.SHRINK_UNDONE, "a smaller size did harm")


def manual_resize_wins(subject: Subject, size: Desired) -> None:
    record = None if subject.facts.is_new else manual_resize(subject.facts.pod)
    if record and (resources := record.containers.get(subject.container.name)):
        theirs, spec = (size_in(r, subject.resource) for r in (resources, subject.container.resources))
        size.keep(smaller(theirs, spec), Reason.MANUAL_RESIZE, "someone resized this pod in the last day")
