"""Noticing that someone else has resized a pod. Their size is its floor for a day."""

from updater.plan.actions import Annotate
from updater.plan.reasons import Reason
from vpa_core.api.annotations import IN_PLACE_UPDATED
from vpa_core.api.pod import Pod
from vpa_core.state.manual_resize import (
    MANUAL_ANNOTATION,
    ManualResize,
    generation_of,
    given_size,
    given_size_to_record,
    manual_resize,
    size_checksum,
)
from vpa_core.state.originals import is_sized_already
from vpa_core.state.records import RESIZE_ANNOTATION, format_record
from vpa_core.state.sizes import Sizes

_FLOOR_SECONDS = 86400


def follow_manual_resize(pod: Pod, now: float) -> Annotate | None:
    # A boosted pod is looked at when its boost ends, since that would undo the other resize.
    if not pod.is_boosted and (noted := note_manual_resize(pod, now)):
        return noted
    if (ends := manual_floor_ends(pod)) and now >= ends:
        message = "a day has passed since someone else resized the pod"
        return Annotate(pod, Reason.MANUAL_RESIZE, message, {MANUAL_ANNOTATION: None})
    return None


def note_manual_resize(pod: Pod, now: float) -> Annotate | None:
    if not _was_resized_by_others(pod):
        return None
    record = format_record(ManualResize(int(now), Sizes.of(pod).containers))
    # Our last resize no longer says what the pod had before its present size.
    annotations = {MANUAL_ANNOTATION: record, RESIZE_ANNOTATION: None, **given_size_to_record(pod, pod)}
    message = "someone else resized the pod, so for a day it gets no less"
    return Annotate(pod, Reason.MANUAL_RESIZE, message, annotations)


def manual_floor_ends(pod: Pod) -> float | None:
    record = manual_resize(pod)
    return record.at + _FLOOR_SECONDS if record else None


def _was_resized_by_others(pod: Pod) -> bool:
    """Where no record tells, any change of the spec counts: a day's floor does no harm."""
    if generation_of(pod) <= 1:
        return False
    if given := given_size(pod):
        return generation_of(pod) > given.generation and size_checksum(pod) != given.checksum
    # Upstream's updater leaves no record of the size that it gave.
    was_updated = any(key in pod.metadata.annotations for key in (IN_PLACE_UPDATED, RESIZE_ANNOTATION))
    return not was_updated and not is_sized_already(pod)
