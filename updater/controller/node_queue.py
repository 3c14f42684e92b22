"""Since when each pod has waited for room on its node. Of two equal claims, the older goes first."""

from updater.plan.actions import Plan
from updater.plan.reasons import Reason
from vpa_core.api.pod import Pod
from vpa_core.cluster.caches import Cluster


class NodeQueue:
    def __init__(self, cluster: Cluster) -> None:
        self.since: dict[str, float] = {}
        """By UID."""
        cluster.pods.subscribe(self._on_pod)

    def follow(self, plan: Plan, now: float) -> None:
        for step in plan.steps:
            if step.reason is Reason.NODE_CONTENDED:
                self.since.setdefault(step.pod.metadata.uid, now)
            elif step.reason in (Reason.SETTLED, Reason.LEARNING):
                self.remove(step.pod)

    def remove(self, pod: Pod) -> None:
        self.since.pop(pod.metadata.uid, None)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and new is None:
            self.remove(old)
