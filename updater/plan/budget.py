"""How many of a workload's pods may be disturbed at once."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from updater.plan.progress import outstanding_changes
from updater.plan.reasons import Reason
from updater.plan.snapshot import Setback
from updater.plan.steps import Wait
from vpa_core.api.meta import Ref
from vpa_core.api.pod import Pod
from vpa_core.sizing.originals import as_running
from vpa_core.sizing.running_pod import restarted_containers


@dataclass(slots=True)
class _Group:
    """The pods of one direct owner, by UID."""

    wanted: int
    live: int = 0
    serving: set[str] = field(default_factory=set)
    """Ready, and not being restarted."""
    settled: set[str] = field(default_factory=set)
    """Serving, with no resize under way or waiting."""


class Budget:
    """Spent as a plan is drawn up, so that the plan as a whole stays within it."""

    def __init__(
        self,
        pods: Sequence[Pod],
        replicas: Mapping[Ref | None, int],
        setbacks: Mapping[str, Setback],
        *,
        min_replicas: int,
        tolerance: float,
    ) -> None:
        self._min_replicas = min_replicas
        self._tolerance = tolerance
        # An owner that names no number wants what it has, counting pods that are on their way out.
        present = Counter(pod.metadata.controller for pod in pods if not pod.is_finished)
        self._groups = {owner: _Group(replicas.get(owner, count)) for owner, count in present.items()}
        for pod in pods:
            if pod.is_live:
                self._count(pod, setbacks.get(pod.metadata.uid))

    def is_serving(self, pod: Pod) -> bool:
        return pod.metadata.uid in self._groups[pod.metadata.controller].serving

    def refusal(self, pod: Pod, *, evicts: bool) -> Wait | None:
        """A pod that waits for room holds back its siblings' resizes, but not their evictions."""
        group, owner = self._groups[pod.metadata.controller], pod.metadata.controller
        if group.wanted == 0:
            return Wait(pod, Reason.SIBLINGS_SETTLING, f"{owner} is scaling to zero")
        if max(group.live, group.wanted) < self._min_replicas:
            message = f"{owner} has fewer than minReplicas ({self._min_replicas}) pods"
            return Wait(pod, Reason.MIN_REPLICAS, message)
        if group.live < self._min_replicas:
            return Wait(pod, Reason.SIBLINGS_SETTLING, f"{owner} is waiting for pods to be created")
        if pod.status.phase == "Pending" or self._allows(
            group, group.serving if evicts else group.settled, pod
        ):
            return None
        message = f"{owner} has as many pods unready or resizing as the tolerance allows"
        return Wait(pod, Reason.SIBLINGS_SETTLING, message)

    def spend(self, pod: Pod, *, disrupts: bool) -> None:
        group = self._groups[pod.metadata.controller]
        group.settled.discard(pod.metadata.uid)
        if disrupts:
            group.serving.discard(pod.metadata.uid)

    def _allows(self, group: _Group, healthy: set[str], pod: Pod) -> bool:
        others = len(healthy) - (pod.metadata.uid in healthy)
        return others >= group.wanted - max(int(group.wanted * self._tolerance), 1)

    def _count(self, pod: Pod, setback: Setback | None) -> None:
        group = self._groups[pod.metadata.controller]
        group.live += 1
        if not pod.is_ready or (setback and setback.may_be_disrupted):
            return
        is_waiting = pod.resize_condition("PodResizePending") is not None
        is_resizing = is_waiting or bool(
            pod.resize_condition("PodResizeInProgress") or outstanding_changes(pod)
        )
        if not is_resizing:
            group.settled.add(pod.metadata.uid)
        if not is_resizing or is_waiting or not restarted_containers(as_running(pod), pod):
            group.serving.add(pod.metadata.uid)
