"""How many of a workload's pods may be disturbed at once, and how many of them a plan has used up."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from updater.plan.actions import Wait
from updater.plan.context import PlanContext
from updater.plan.observed.progress import outstanding_changes
from updater.plan.proposals import EvictionProposal, ResizeProposal
from updater.plan.reasons import Reason
from updater.plan.sizes import growth_of
from vpa_core.api.meta import Ref
from vpa_core.api.pod import Pod
from vpa_core.sizing.originals import as_running
from vpa_core.sizing.platform import restarted_containers

# Siblings that have been unready or resizing for this long are no longer just settling.
_STALLED_SECONDS = 600.0
# For a change that no condition dates yet. Its answer will bring a new plan, so it needs no timer.
_JUST_NOW = math.inf


@dataclass(slots=True)
class _Group:
    """Pods by UID."""

    name: str
    wanted: int
    live: int = 0
    serving: set[str] = field(default_factory=set)
    """Ready, and not being restarted."""
    settled: set[str] = field(default_factory=set)
    """Serving, with no resize under way or waiting."""
    last_unsettled: float = 0.0
    """The latest moment at which one of the others stopped being so."""


class Budget:
    """Only the planner's loop spends it. The pods are counted on first use, as most plans have no action."""

    def __init__(self, context: PlanContext) -> None:
        self._context = context
        self.evictions: list[Pod] = []
        self.disrupted: list[Pod] = []
        """Evicted or restarted."""
        self.growth: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By node and resource, what the admitted resizes add to the requests."""
        self.has_canary = False
        """A pod is getting a lower limit."""

    def spend(self, proposal: ResizeProposal | EvictionProposal) -> None:
        pod, disrupts = proposal.candidate.pod, True
        if isinstance(proposal, ResizeProposal):
            disrupts = proposal.disrupts
            self.has_canary |= bool(proposal.lowered_limits)
            self.growth[pod.spec.node_name].update(growth_of(pod, proposal.sizing.pod))
        else:
            self.evictions.append(pod)
        if disrupts:
            self.disrupted.append(pod)
        for group in self._groups[pod.metadata.controller]:
            group.settled.discard(pod.metadata.uid)
            group.last_unsettled = _JUST_NOW
            if disrupts:
                group.serving.discard(pod.metadata.uid)

    @property
    def may_have_evicted(self) -> bool:
        """In this plan, or by an earlier request that has had no answer."""
        backoffs = self._context.snapshot.backoffs.values()
        return bool(self.evictions) or any(backoff.may_be_disrupted for backoff in backoffs)

    def is_serving(self, pod: Pod) -> bool:
        return pod.metadata.uid in self._groups[pod.metadata.controller][0].serving

    def refusal(self, pod: Pod, *, evicts: bool) -> Wait | None:
        """A pod that waits for room holds back its siblings' resizes, but not their evictions."""
        policy, (own, whole) = self._context.policy, self._groups[pod.metadata.controller]
        fewest = self._context.snapshot.vpa.spec.update_policy.min_replicas or policy.min_replicas
        if own.wanted == 0:
            return Wait(pod, Reason.SIBLINGS_SETTLING, f"{own.name} is scaling to zero")
        if max(own.live, own.wanted) < fewest:
            return Wait(pod, Reason.MIN_REPLICAS, f"{own.name} has fewer than minReplicas ({fewest}) pods")
        if own.live < fewest:
            return Wait(pod, Reason.SIBLINGS_SETTLING, f"{own.name} is waiting for pods to be created")
        if pod.status.phase == "Pending":
            return None
        for group in own, whole:
            healthy = group.serving if evicts else group.settled
            others = len(healthy) - (pod.metadata.uid in healthy)
            if others < group.wanted - max(int(group.wanted * policy.tolerance), 1):
                return _exhausted(group, pod, self._context.now)
        return None

    @cached_property
    def _groups(self) -> dict[Ref | None, tuple[_Group, _Group]]:
        """By direct owner: its own pods, and those of the whole workload."""
        snapshot = self._context.snapshot
        # An owner that names no number wants what it has, counting pods that are on their way out.
        present = Counter(pod.metadata.controller for pod in snapshot.pods if not pod.is_finished)
        by_owner = {
            owner: _Group(str(owner), snapshot.replicas.get(owner, n)) for owner, n in present.items()
        }
        # In a rollout each ReplicaSet could keep to its own tolerance, and the workload still lose too many.
        wanted = min(snapshot.wanted or 0, sum(group.wanted for group in by_owner.values()))
        whole = _Group(str(snapshot.vpa.target), wanted)
        groups = {owner: (own, whole) for owner, own in by_owner.items()}
        for pod in self._context.live:
            backoff = snapshot.backoffs.get(pod.metadata.uid)
            is_in_doubt = bool(backoff and backoff.may_be_disrupted)
            _count(pod, groups[pod.metadata.controller], is_in_doubt=is_in_doubt)
        return groups


def allows_resize(proposal: ResizeProposal, spent: Budget) -> Wait | None:
    candidate = proposal.candidate
    may_skip = candidate.context.policy.skip_budget or any(diff.skips_budget for diff in candidate.diffs)
    is_harmless = not proposal.disrupts and (may_skip or not candidate.pod.is_ready)
    if proposal.is_emergency or is_harmless or not proposal.changes:
        return None
    return spent.refusal(candidate.pod, evicts=False)


def allows_eviction(proposal: EvictionProposal, spent: Budget) -> Wait | None:
    return None if proposal.candidate.is_crash_looping else spent.refusal(proposal.candidate.pod, evicts=True)


def _exhausted(group: _Group, pod: Pod, now: float) -> Wait:
    message = f"{group.name} has as many pods unready or resizing as the tolerance allows"
    if group.last_unsettled in (0, _JUST_NOW):
        return Wait(pod, Reason.SIBLINGS_SETTLING, message)
    if now < (stalls := group.last_unsettled + _STALLED_SECONDS):
        return Wait(pod, Reason.SIBLINGS_SETTLING, message, stalls)
    return Wait(pod, Reason.SIBLINGS_UNAVAILABLE, message)


def _count(pod: Pod, groups: tuple[_Group, _Group], *, is_in_doubt: bool) -> None:
    ready, waiting = pod.condition("Ready"), pod.resize_condition("PodResizePending")
    resizing = waiting or pod.resize_condition("PodResizeInProgress")
    is_up = pod.is_ready and not is_in_doubt
    is_settled = is_up and not resizing and not outstanding_changes(pod)
    is_serving = is_settled or (is_up and (waiting or not restarted_containers(as_running(pod), pod)))
    trouble = resizing if pod.is_ready else ready or pod.condition("PodScheduled")
    for group in groups:
        group.live += 1
        if is_serving:
            group.serving.add(pod.metadata.uid)
        if is_settled:
            group.settled.add(pod.metadata.uid)
        else:
            group.last_unsettled = max(group.last_unsettled, trouble.since if trouble else _JUST_NOW)
