"""Working out a resize, and whether it is worth sending."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from updater.plan.context import Candidate
from updater.plan.drift import assess, distance
from updater.plan.observed.failures import still_applies
from updater.plan.proposals import ResizeProposal
from updater.plan.reasons import Reason
from updater.plan.sizes import Change, changes_between, diffs_toward, with_more_memory
from vpa_core.api.neighbours import Hpa
from vpa_core.api.pod import Pod
from vpa_core.sizing.constraints.types import TOLERANCE_PERCENT
from vpa_core.sizing.hpa import scaled_metrics
from vpa_core.sizing.result import Adjustment, Sizing
from vpa_core.sizing.result import Reason as SizingReason
from vpa_core.sizing.running_pod import size_running_pod
from vpa_core.state.records import FailedResize, failed_resize

_SYSTEM_CRITICAL = 2_000_000_000


def size_in_place(candidate: Candidate, *, free_room_only: bool = False, may_restart: bool = True) -> Sizing:
    """A request that an HPA reads grows only into free room: the HPA would count a Deferred one as given."""
    sizing = _size(candidate, free_room_only, may_restart)
    if free_room_only or not (hpa := misled_hpa(candidate, sizing.pod)):
        return sizing
    fitted = _size(candidate, True, may_restart)
    if fitted.obstacle or fitted.pod.spec == sizing.pod.spec:
        return fitted
    message = (
        f"node {candidate.pod.spec.node_name} lacks the room, and {hpa} would count a Deferred resize as done"
    )
    return structs.replace(fitted, obstacle=Adjustment(SizingReason.NODE_FREE_ROOM, message))


def misled_hpa(candidate: Candidate, goal: Pod) -> Hpa | None:
    """One that would see more in this spec than the pod has."""
    metrics = scaled_metrics(candidate.context.snapshot.sizing_context.hpas)
    return next((m.hpa for m in metrics if m.request_of(goal) > m.request_of(candidate.running)), None)


def _size(candidate: Candidate, free_room_only: bool, may_restart: bool) -> Sizing:
    pod, context = candidate.pod, candidate.context
    growth = context.settings.growth
    # To admit a critical pod's resize, the kubelet ends other pods.
    would_displace = pod.spec.priority >= _SYSTEM_CRITICAL and growth != "any"
    return size_running_pod(
        pod,
        candidate.vpa,
        context.sizing_context(pod),
        context.policy.sizing,
        working_set=context.snapshot.working_sets.get(pod.metadata.name),
        free_room_only=free_room_only or would_displace or growth == "free-room",
        oom_killed=candidate.killed,
        may_restart=may_restart and not candidate.in_place_only,
    )


def known_failure(candidate: Candidate, goal: Pod) -> FailedResize | None:
    """The pod's last failed resize, if one to this size would fail in the same way."""
    context, failure = candidate.context, failed_resize(candidate.pod)
    node = context.node_of(candidate.pod)
    return failure if failure and still_applies(failure, candidate.running, goal, node, context.now) else None


def resizes_toward(
    candidate: Candidate, sizing: Sizing, *, is_worth_waiting_for: bool = True, free_room_only: bool = False
) -> Iterator[ResizeProposal]:
    """The whole resize, and if that restarts a container, the part of it that does not."""
    if not _is_worth_a_resize(candidate, sizing):
        return
    whole = ResizeProposal(candidate, sizing, is_worth_waiting_for, keeps_failure=free_room_only)
    if not whole.disrupts:
        yield whole
        return
    # A target that is timed by the recommender does not wait for a restart that another resource needs.
    is_timed = candidate.priority is not None and any(diff.in_place_only for diff in candidate.diffs)
    yield replace(whole, is_worth_waiting_for=is_worth_waiting_for and not is_timed)
    if is_timed and candidate.priority:
        candidate = replace(candidate, priority=replace(candidate.priority, reason=Reason.TARGET_MOVED))
    part = size_in_place(candidate, free_room_only=free_room_only, may_restart=False)
    if _is_worth_a_resize(candidate, part) and not known_failure(candidate, part.pod):
        yield replace(whole, candidate=candidate, sizing=part)


def _is_worth_a_resize(candidate: Candidate, sizing: Sizing) -> bool:
    """A size that a quota or a node trims can creep, and each little step would be a resize."""
    policy, changed = candidate.context.policy, changes_between(candidate.pod, sizing.pod)
    if not changed:
        return False
    if candidate.pod is not candidate.running:
        return True  # any better size beats the one that is pending
    if any(_regains_a_limit(candidate, change) for change in changed):
        return True
    if candidate.harm or with_more_memory(changed) & candidate.killed:
        return any(not change.is_shrink for change in changed)
    reachable = diffs_toward(candidate.diffs, sizing.pod)
    if candidate.in_place_only:
        arrives = any(diff in candidate.diffs and diff.request != diff.target for diff in reachable)
        return arrives or distance(reachable) >= policy.update_threshold
    is_out_of_range = candidate.priority and candidate.priority.reason is Reason.OUT_OF_RANGE
    age = 0.0 if is_out_of_range else policy.drift_after
    return assess(reachable, age, policy, quick_oom=bool(candidate.killed)) is not None


def _regains_a_limit(candidate: Candidate, change: Change) -> bool:
    lacking = ((diff.container, diff.resource) for diff in candidate.diffs if diff.lacks_limit)
    is_a_step = (change.new or 0) * 100 >= (change.old or 0) * (100 + TOLERANCE_PERCENT)
    return change.field == "limit" and is_a_step and (change.container, change.resource) in lacking
