"""The modes that resize a pod. `OPTIONS` says what is tried in each phase of a resize."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Final, NamedTuple

from updater.plan.actions import CancelResize, Wait
from updater.plan.context import Candidate
from updater.plan.observed.failures import (
    describe_failure,
    failure_reason,
    is_recorded,
    retry_time,
    taken_back,
)
from updater.plan.observed.oom import still_killed_after_resize
from updater.plan.observed.progress import Progress, progress_of
from updater.plan.proposals import EvictionProposal, Option
from updater.plan.reasons import RESCUES, Reason
from updater.plan.strategies.resize import known_failure, misled_hpa, resizes_toward, size_in_place
from vpa_core.sizing.result import Reason as SizingReason
from vpa_core.sizing.result import Sizing
from vpa_core.state.records import FailedResize, failed_resize, last_resize
from vpa_core.state.sizes import Sizes


class Phase(Enum):
    NOT_SENT = auto()
    """The pod needs another size, and can be resized to it."""
    OUT_OF_REACH = auto()
    """Only a new pod can have all of that size."""
    UNDER_WAY = auto()
    DEFERRED_TOO_LONG = auto()
    FAILED = auto()
    """The kubelet has refused the resize, or has not completed it in time."""
    FAILED_BEFORE = auto()
    """The resize was taken back, and nothing has changed since."""
    NOT_OURS = auto()
    """An unboost or someone else's resize has failed, and the pod needs no other size."""


@dataclass(frozen=True)
class Situation:
    candidate: Candidate
    phase: Phase
    reason: Reason = Reason.SETTLED
    message: str = ""
    """Why the resize fails, if it does."""
    sizing: Sizing | None = None
    progress: Progress | None = None
    failure: FailedResize | None = None
    is_new_failure: bool = False


def update(candidate: Candidate) -> Iterator[Option]:
    if candidate.is_resized:
        yield from replace_if_more_memory_did_not_help(candidate)
        yield from resize_options(candidate)


def replace_if_more_memory_did_not_help(candidate: Candidate) -> Iterator[EvictionProposal | Wait]:
    if not (names := still_killed_after_resize(candidate.pod, candidate.context.now)):
        return
    message = (
        f"{', '.join(names)} keeps being OOM-killed although it was given more memory; only a new pod helps"
    )
    if candidate.context.mode.evicts:
        yield EvictionProposal(candidate, Reason.INEFFECTIVE, message, is_fallback=True, is_new_failure=True)
    else:
        yield Wait(candidate.pod, Reason.INEFFECTIVE, message)


def resize_options(candidate: Candidate) -> Iterator[Option]:
    if (situation := _situation_of(candidate)) is None:
        return
    row = OPTIONS[situation.phase]
    # A new pod would need the memory just as much, so a lower limit that is stuck is no cause to evict.
    if candidate.in_place_only or situation.reason is Reason.MEMORY_IN_USE:
        proposers = row.not_worth_an_eviction
    else:
        proposers = row.in_place_or_recreate if candidate.context.mode.evicts else row.in_place
    for propose in proposers:
        yield from propose(situation)


def _situation_of(candidate: Candidate) -> Situation | None:
    pod, context = candidate.pod, candidate.context
    if progress := progress_of(pod, context.node_of(pod), context.policy):
        return _situation_in(progress, candidate)
    if candidate.priority is None:
        return None
    sizing = size_in_place(candidate)
    if failure := known_failure(candidate, sizing.pod):
        reason = failure_reason(failure)
        return Situation(candidate, Phase.FAILED_BEFORE, reason, failure.message, failure=failure)
    if obstacle := sizing.obstacle:
        reason = _OBSTACLES.get(obstacle.reason, Reason.UNSUPPORTED)
        return Situation(candidate, Phase.OUT_OF_REACH, reason, obstacle.message, sizing, is_new_failure=True)
    return Situation(candidate, Phase.NOT_SENT, sizing=sizing)


def _situation_in(progress: Progress, candidate: Candidate) -> Situation:
    pod, context = candidate.pod, candidate.context
    reason, message = progress.failure, progress.failure_message
    if reason is Reason.DEFERRED_TIMEOUT and _is_ours(candidate) and (hpa := misled_hpa(candidate, pod)):
        message = f"node {pod.spec.node_name} has no room for the resize, and {hpa} counts it as done"
        failure = describe_failure(reason, message, candidate.running, pod, context.node_of(pod), context.now)
        is_new = not is_recorded(pod, failure)
        return Situation(candidate, Phase.FAILED, reason, message, None, progress, failure, is_new)
    if progress.deadline is None or context.now < progress.deadline:
        return Situation(candidate, Phase.UNDER_WAY, reason, message, progress=progress)
    if not _is_ours(candidate) and not _waits_on(candidate, progress):
        return Situation(candidate, Phase.NOT_OURS, reason, message)
    failure = describe_failure(reason, message, candidate.running, pod, context.node_of(pod), context.now)
    # Once the size has been taken back, the record says more about what failed than the spec does.
    is_new = not (failed_resize(pod) if candidate.running is pod else is_recorded(pod, failure))
    phase = Phase.DEFERRED_TOO_LONG if reason is Reason.DEFERRED_TIMEOUT else Phase.FAILED
    return Situation(candidate, phase, reason, message, None, progress, failure, is_new)


def _is_ours(candidate: Candidate) -> bool:
    return candidate.priority is not None or last_resize(candidate.pod) is not None


def _waits_on(candidate: Candidate, progress: Progress) -> bool:
    """Mode InPlace has nothing better to do about a Deferred resize than to wait for room."""
    gives_up = candidate.context.mode.evicts or candidate.in_place_only
    return progress.failure is Reason.DEFERRED_TIMEOUT and not gives_up


def _resize(situation: Situation) -> Iterator[Option]:
    """To the desired size, or to as much of it as can be had in place."""
    if sizing := situation.sizing:
        yield from resizes_toward(situation.candidate, sizing)
        why = "; ".join(adjustment.message for adjustment in sizing.adjustments)
        reason = Reason.TRIMMED if why else Reason.SETTLED
        message = why or "as near as it can be"
        yield Wait(situation.candidate.pod, reason, message, adjustments=sizing.adjustments)


def _retarget(situation: Situation) -> Iterator[Option]:
    """Replaces the resize by one to a new target. A rescue or an admitted resize is left to finish."""
    candidate, progress = situation.candidate, situation.progress
    record = last_resize(candidate.pod)
    is_left = (progress and progress.is_admitted) or (record and record.reason in RESCUES)
    if _is_ours(candidate) and (candidate.is_urgent or not is_left):
        yield from _to_another_size(candidate)


def _retarget_after_cancel(situation: Situation) -> Iterator[Option]:
    """An error can outlive all that can be taken back, and must not keep the pod from a new target."""
    if situation.candidate.priority:
        yield from _to_another_size(situation.candidate)


def _to_another_size(candidate: Candidate) -> Iterator[Option]:
    sizing = size_in_place(candidate)
    is_new = Sizes.of(sizing.pod).requests() != Sizes.of(candidate.pod).requests()
    if is_new and not known_failure(candidate, sizing.pod):
        yield from resizes_toward(candidate, sizing, is_worth_waiting_for=False)


def _take_free_room(situation: Situation) -> Iterator[Option]:
    """Whatever else does not fit, the part that does is better than none."""
    candidate = situation.candidate
    if candidate.is_urgent or candidate.in_place_only:
        sizing = size_in_place(candidate, free_room_only=True)
        if not known_failure(candidate, sizing.pod):
            yield from resizes_toward(candidate, sizing, free_room_only=True)


def _wait(situation: Situation) -> Iterator[Option]:
    if progress := situation.progress:
        candidate = situation.candidate
        until = None if _waits_on(candidate, progress) else progress.deadline
        yield Wait(candidate.pod, progress.waiting, progress.message, until)


def _evict(situation: Situation) -> Iterator[Option]:
    yield EvictionProposal(
        situation.candidate,
        situation.reason,
        situation.message,
        # A failed resize reserves room, so it is taken back even if the eviction is only a moment away.
        is_worth_waiting_for=situation.phase is Phase.OUT_OF_REACH,
        is_fallback=True,
        is_new_failure=situation.is_new_failure,
    )


def _cancel(situation: Situation) -> Iterator[Option]:
    candidate, pod = situation.candidate, situation.candidate.pod
    goal = taken_back(pod, candidate.running, candidate.context.snapshot.sizing_context)
    if situation.failure and (situation.is_new_failure or Sizes.of(goal) != Sizes.of(pod)):
        yield CancelResize(pod, situation.reason, situation.message, goal, situation.failure)


def _report(situation: Situation) -> Iterator[Option]:
    """The failure, as the reason why the pod is blocked."""
    candidate, until = situation.candidate, None
    if situation.failure and situation.phase is Phase.FAILED_BEFORE:
        until = retry_time(situation.failure, candidate.context.node_of(candidate.pod))
    yield Wait(candidate.pod, situation.reason, situation.message, until)


_Proposers = tuple[Callable[[Situation], Iterator[Option]], ...]


class _Row(NamedTuple):
    in_place_or_recreate: _Proposers
    in_place: _Proposers
    not_worth_an_eviction: _Proposers
    """In either mode."""


_EVICT_OR_CANCEL: Final = (_retarget, _evict, _cancel, _retarget_after_cancel)
_CANCEL: Final = (_retarget, _report, _cancel, _retarget_after_cancel)
_WAIT: Final = (_wait, _retarget)
_FREE_ROOM: Final = (_report, _take_free_room)

OPTIONS: Final = {
    Phase.NOT_SENT: _Row((_resize,), (_resize,), (_resize,)),
    Phase.OUT_OF_REACH: _Row((_evict, _resize), (_report, _resize), (_report, _resize)),
    Phase.UNDER_WAY: _Row(_WAIT, _WAIT, _WAIT),
    Phase.DEFERRED_TOO_LONG: _Row(_EVICT_OR_CANCEL, _WAIT, _CANCEL),
    Phase.FAILED: _Row(_EVICT_OR_CANCEL, _CANCEL, _CANCEL),
    Phase.FAILED_BEFORE: _Row((_evict, *_FREE_ROOM), _FREE_ROOM, _FREE_ROOM),
    Phase.NOT_OURS: _Row((_report,), (_report,), (_report,)),
}
"""What is proposed in each phase, the best first."""

_OBSTACLES: Final[dict[str, Reason]] = {
    SizingReason.QOS_CLASS_CHANGE: Reason.QOS_CHANGE,
    SizingReason.NODE_FREE_ROOM: Reason.NO_ROOM_BESIDE_HPA,
    SizingReason.LIMIT_RANGE: Reason.REFUSED,
    SizingReason.RESOURCE_QUOTA: Reason.REFUSED,
}
