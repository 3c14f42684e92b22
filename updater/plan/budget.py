"""How many of a workload's pods may be disturbed at once."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from updater.plan.actions import Wait
from updater.plan.observed.progress import outstanding_changes
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.snapshot import Backoff, Snapshot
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
    """Spent as a plan is drawn up, so that the plan as a whole stays within it."""

    def __init__(self, snapshot: Snapshot, policy: Policy, now: float) -> None:
        self._min_replicas = snapshot.vpa.spec.update_policy.min_replicas or policy.min_replicas
        self._tolerance = policy.tolerance
        self._now = now
        # An owner that names no number wants what it has, counting pods that are on their way out.
        present = Counter(pod.metadata.controller for pod in snapshot.pods if not pod.is_finished)
        self._by_owner = {
            owner: _Group(str(owner), snapshot.replicas.get(owner, count)) for owner, count in present.items()
        }
        # In a rollout each ReplicaSet could keep to its own tolerance, and the workload still lose too many.
        wanted = min(snapshot.wanted or 0, sum(group.wanted for group in self._by_owner.values()))
        self._whole = _Group(str(snapshot.vpa.target), wanted)
        for pod in snapshot.pods:
            if pod.is_live:
                self._count(pod, snapshot.backoffs.get(pod.metadata.uid))

    def is_serving(self, pod: Pod) -> bool:
        return pod.metadata.uid in self._whole.serving

    def refusal(self, pod: Pod, *, evicts: bool) -> Wait | None:
        """A pod that waits for room holds back its siblings' resizes, but not their evictions."""
        own = self._by_owner[pod.metadata.controller]
        if own.wanted == 0:
            return Wait(pod, Reason.SIBLINGS_SETTLING, f"{own.name} is scaling to zero")
        if max(own.live, own.wanted) < self._min_replicas:
            message = f"{own.name} has fewer than minReplicas ({self._min_replicas}) pods"
            return Wait(pod, Reason.MIN_REPLICAS, message)
        if own.live < self._min_replicas:
            return Wait(pod, Reason.SIBLINGS_SETTLING, f"{own.name} is waiting for pods to be created")
        for group in self._groups_of(pod) if pod.status.phase != "Pending" else ():
            if not self._allows(group, group.serving if evicts else group.settled, pod):
                return self._exhausted(group, pod)
        return None

    def spend(self, pod: Pod, *, disrupts: bool) -> None:
        for group in self._groups_of(pod):
            group.settled.discard(pod.metadata.uid)
            group.last_unsettled = _JUST_NOW
            if disrupts:
                group.serving.discard(pod.metadata.uid)

    def _groups_of(self, pod: Pod) -> tuple[_Group, _Group]:
        return self._by_owner[pod.metadata.controller], self._whole

    def _allows(self, group: _Group, healthy: Collection[str], pod: Pod) -> bool:
        others = len(healthy) - (pod.metadata.uid in healthy)
        return others >= group.wanted - max(int(group.wanted * self._tolerance), 1)

    def _exhausted(self, group: _Group, pod: Pod) -> Wait:
        message = f"{group.name} has as many pods unready or resizing as the tolerance allows"
        if group.last_unsettled in (0, _JUST_NOW):
            return Wait(pod, Reason.SIBLINGS_SETTLING, message)
        if self._now < (stalls := group.last_unsettled + _STALLED_SECONDS):
            return Wait(pod, Reason.SIBLINGS_SETTLING, message, stalls)
        return Wait(pod, Reason.SIBLINGS_UNAVAILABLE, message)

    def _count(self, pod: Pod, backoff: Backoff | None) -> None:
        ready, waiting = pod.condition("Ready"), pod.resize_condition("PodResizePending")
        resizing = waiting or pod.resize_condition("PodResizeInProgress")
        is_up = pod.is_ready and not (backoff and backoff.may_be_disrupted)
        is_settled = is_up and not resizing and not outstanding_changes(pod)
        is_serving = is_settled or (is_up and (waiting or not restarted_containers(as_running(pod), pod)))
        trouble = resizing if pod.is_ready else ready or pod.condition("PodScheduled")
        for group in self._groups_of(pod):
            group.live += 1
            if is_serving:
                group.serving.add(pod.metadata.uid)
            if is_settled:
                group.settled.add(pod.metadata.uid)
            else:
                group.last_unsettled = max(group.last_unsettled, trouble.since if trouble else _JUST_NOW)
