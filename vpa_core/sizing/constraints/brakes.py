"""What the state of the whole fleet means for one size."""

from vpa_core.sizing.constraints.types import Desired, Subject
from vpa_core.sizing.result import Reason


def hold_back_shrinks(subject: Subject, size: Desired) -> None:
    if why := subject.facts.shrink_pause:
        size.keep(subject.present, Reason.SHRINKS_PAUSED, why)
    elif subject.facts.awaits_turn:
        size.keep(subject.present, Reason.SHRINK_QUEUED, "workloads take turns to shrink for the first time")
