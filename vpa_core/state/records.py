"""The annotations in which the updater records its resizes and evictions, so that they outlive it."""

from typing import Any, Final

from msgspec import field

from vpa_core.api.codec import decode_or_none, encode
from vpa_core.api.meta import Metadata, View, Whole, unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import NO_AMOUNTS, Amounts, check_not_negative
from vpa_core.api.vpa import Vpa
from vpa_core.state.manual_resize import GIVEN_ANNOTATION, MANUAL_ANNOTATION, GivenSize, ManualResize
from vpa_core.state.overrides import OVERRIDES_ANNOTATION, Override
from vpa_core.state.rescues import RESCUES_ANNOTATION, Rescue
from vpa_core.state.shrinks import EARNED_ANNOTATION, EarnedCpu
from vpa_core.state.sizes import Sizes

RESIZE_ANNOTATION: Final = "podfit/last-resize"
FAILURE_ANNOTATION: Final = "podfit/failed-resize"
READY_ANNOTATION: Final = "podfit/first-ready"
EVICTION_ANNOTATION: Final = "podfit/last-eviction"
REBOOST_ANNOTATION: Final = "podfit/reboost"


class LastResize(View, frozen=True):
    """On a pod. It is written before the resize, and means nothing while the spec still equals `before`."""

    at: Whole
    before: Sizes
    watched: bool = False
    """The pod was Ready, so harm that follows is blamed on the resize."""
    restarts_at_oom_resize: dict[str, Whole] = field(default_factory=dict, name="restartsAtRescue")
    """Each container's restart count when its memory was first raised in the present run of OOM kills."""
    reason: str = ""
    """Set if the resize did not come from the target, as for a rescue."""
    spares_a_limit: bool = False
    """A memory limit was left higher than wanted, because of the working set or for want of it."""

    def __post_init__(self) -> None:
        self.before.check()


class Reboost(View, frozen=True):
    """On a pod: when it was last boosted after a restart, and how many times in a row."""

    at: Whole
    count: Whole


class FailedResize(View, frozen=True):
    """On a pod: a size that it could not be given in place."""

    at: Whole
    reason: str
    message: str
    requests: Amounts = NO_AMOUNTS
    """The pod's total, for the resources to blame."""

    def __post_init__(self) -> None:
        check_not_negative(self.requests)


class LastEviction(View, frozen=True):
    """On a VPA. It is written before the eviction, and means nothing while that pod still lives."""

    at: Whole
    pod: str
    """Its UID."""
    sizes: Sizes
    newest: Whole
    """The latest creation time among the pods that existed then."""
    peers: tuple[str, ...] = ()
    """How the UIDs of the pods created in that second begin."""
    strikes: Whole = 0
    """How many evictions before this one, in a row, did not help."""
    same_size_helps: bool = False
    is_confirmed: bool = False
    """A changed replacement has come. What happens to the workload later is not blamed on this eviction."""
    gone_at: Whole = 0
    """When the pod was first seen to have gone with no replacement."""
    unsized: Sizes | None = None
    """What a new pod gets if the webhook misses it, unless that is the size it is meant to get."""
    webhook_sees_pods: bool = False
    """Some of the pods had been through the webhook."""

    def __post_init__(self) -> None:
        self.sizes.check()
        if self.unsized:
            self.unsized.check()


def last_resize(pod: Pod) -> LastResize | None:
    record = decode_or_none(pod.metadata.annotations.get(RESIZE_ANNOTATION), LastResize)
    return record if record and record.before != Sizes.of(pod) else None


def unchanged_since(pod: Pod, now: float) -> float:
    record = last_resize(pod)
    return record.at if record else unix_time(pod.status.start_time) or now


def failed_resize(pod: Pod) -> FailedResize | None:
    return decode_or_none(pod.metadata.annotations.get(FAILURE_ANNOTATION), FailedResize)


def first_ready(pod: Pod) -> int | None:
    return decode_or_none(pod.metadata.annotations.get(READY_ANNOTATION), Whole)


def last_reboost(pod: Pod) -> Reboost | None:
    return decode_or_none(pod.metadata.annotations.get(REBOOST_ANNOTATION), Reboost)


def last_eviction(vpa: Vpa) -> LastEviction | None:
    return decode_or_none(vpa.metadata.annotations.get(EVICTION_ANNOTATION), LastEviction)


def format_record(record: View) -> str:
    return encode(record).decode()


def unreadable_records(metadata: Metadata) -> list[str]:
    """The annotations that are there but do not decode. They count as absent."""
    models: dict[str, Any] = {
        RESIZE_ANNOTATION: LastResize,
        FAILURE_ANNOTATION: FailedResize,
        READY_ANNOTATION: Whole,
        EVICTION_ANNOTATION: LastEviction,
        GIVEN_ANNOTATION: GivenSize,
        MANUAL_ANNOTATION: ManualResize,
        OVERRIDES_ANNOTATION: tuple[Override, ...],
        RESCUES_ANNOTATION: tuple[Rescue, ...],
        REBOOST_ANNOTATION: Reboost,
        EARNED_ANNOTATION: EarnedCpu,
    }
    return [
        key
        for key, text in metadata.annotations.items()
        if key in models and decode_or_none(text, models[key]) is None
    ]
