"""Since when each pod has waited for room on its node. Of two equal claims, the older goes first."""

from collections.abc import Mapping

from updater.plan.actions import Plan
from updater.plan.reasons import Reason
from vpa_core.api.pod import Pod
from vpa_core.cluster.caches import Cluster


class NodeQueue:
    def __init__(self, cluster: Cluster) -> None:
        self._since: dict[str, float] = {}
        cluster.pods.subscribe(self._on_pod)

    @property
    def since(self) -> Mapping[str, float]:
        """By UID."""
        return self._since

    def follow(self, plan: Plan, now: float) -> None:
        for step in plan.steps:
            if step.reason is Reason.NODE_CONTENDED:
                self._since.setdefault(step.pod.metadata.uid, now)
            elif step.reason in (Reason.SETTLED, Reason.LEARNING):
                self.remove(step.pod)

    def remove(self, pod: Pod) -> None:
        self._since.pop(pod.metadata.uid, None)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and new is None:
            self.remove(old)
