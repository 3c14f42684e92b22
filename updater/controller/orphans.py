"""The controller of pods that wait for a node at a size of ours, and whose VPA has gone."""

from updater.clock import Clock
from updater.controller.executor import Executor
from updater.controller.expectations import Expectations
from updater.plan.strategies.unschedulable import is_unschedulable, step_without_a_vpa
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.queue import WorkQueue
from vpa_core.pacing import paced

# A VPA that is being replaced, or whose custom target has yet to be read, is missing only for a moment.
_GRACE_SECONDS = 3.0


class Orphans:
    def __init__(
        self, cluster: Cluster, expectations: Expectations, executor: Executor, clock: Clock
    ) -> None:
        self._cluster = cluster
        self._expectations = expectations
        self._executor = executor
        self._clock = clock
        self.queue = WorkQueue[Key]("orphans")
        cluster.pods.subscribe(self._on_pod)

    async def run(self) -> None:
        async for pod in paced(self._cluster.pods):
            self._on_pod(None, pod)
        await self.queue.run(self._reconcile, workers=2)

    def _on_pod(self, _: Pod | None, pod: Pod | None) -> None:
        if pod and self._is_orphan(pod):
            self.queue.add_after(pod.key, _GRACE_SECONDS)

    def _is_orphan(self, pod: Pod) -> bool:
        return is_unschedulable(pod) and pod.is_live and not self._cluster.pods.vpas_of(pod)

    async def _reconcile(self, key: Key) -> None:
        cached = self._cluster.pods.get(key)
        if cached and self._is_orphan(pod := self._expectations.pod(cached)):
            context = self._cluster.sizing_context(pod, None)
            if step := step_without_a_vpa(pod, context, self._clock()):
                await self._executor.resize_alone(None, step)
