"""The controller of startup boosts. It works pod by pod, and to end one needs neither a VPA nor a budget."""

import math
from collections.abc import Collection

from updater.clock import Clock
from updater.controller.executor import Executor
from updater.controller.expectations import Expectations
from updater.controller.result import Workload
from updater.plan.actions import Unboost, Wait
from updater.plan.boost import boost_ends, boosted_at, plan_unboost, ready_since
from updater.plan.policy import Policy
from updater.plan.reboost import plan_reboost
from updater.status.metrics import Boost
from vpa_core.api.meta import Key, Object
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa, controlling_vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.queue import WorkQueue
from vpa_core.pacing import paced
from vpa_core.state.records import READY_ANNOTATION

LEAST_WORKERS = 8


class Unbooster:
    def __init__(
        self, cluster: Cluster, policy: Policy, expectations: Expectations, executor: Executor, clock: Clock
    ) -> None:
        self._cluster = cluster
        self._policy = policy
        self._expectations = expectations
        self._executor = executor
        self._clock = clock
        self.queue = WorkQueue[Key]("boosts")
        self._boosts: dict[Key, Boost] = {}
        self._first_ready: dict[str, float] = {}
        cluster.pods.subscribe(self._on_pod)
        cluster.vpas.subscribe(self._on_vpa)
        cluster.limit_ranges.subscribe(lambda old, new: self._review_namespace_of(new or old))

    @property
    def boosts(self) -> Collection[Boost]:
        return self._boosts.values()

    async def run(self, workers: int) -> None:
        async for pod in paced(self._cluster.pods):
            if pod.is_boosted or _has_restarted(pod):
                self._on_pod(None, self._cluster.pods.get(pod.key))
        await self.queue.run(self._reconcile, max(workers, LEAST_WORKERS))

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.is_boosted and new.is_live:
            if (since := ready_since(new)) is not None:
                self._first_ready.setdefault(new.metadata.uid, since)
            self.queue.add(new.key)
            return
        if old:
            self._first_ready.pop(old.metadata.uid, None)
            self._boosts.pop(old.key, None)
        if new and _has_restarted(new):
            self.queue.add(new.key)

    def _on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        if not (old and new and old.spec == new.spec):
            self._review_namespace_of(new or old)

    def _review_namespace_of(self, changed: Object | None) -> None:
        for key in self._boosts:
            if changed and key.namespace == changed.metadata.namespace:
                self.queue.add(key)

    async def _reconcile(self, key: Key) -> None:
        cached = self._cluster.pods.get(key)
        pod = cached and self._expectations.pod(cached)
        if pod is None or not pod.is_live:
            return
        vpa, now = controlling_vpa(self._cluster.pods.vpas_of(pod)), self._clock()
        if pod.is_boosted:
            await self._end_when_due(pod, vpa, now)
        elif vpa and vpa.has_boost:
            context = self._cluster.sizing_context(pod, vpa)
            if step := plan_reboost(pod, vpa, context, self._policy, now):
                await self._executor.resize_alone(Workload(vpa, len(context.pods)), step)

    async def _end_when_due(self, pod: Pod, vpa: Vpa | None, now: float) -> None:
        key = pod.key
        context = self._cluster.sizing_context(pod, vpa)
        ready_at = self._first_ready.get(pod.metadata.uid)
        due, _ = min(boost_ends(pod, vpa, context, self._policy, ready_at).values(), default=(now, None))
        step = plan_unboost(pod, vpa, context, self._policy, ready_at, now)
        if isinstance(step, Wait) and step.until is None:
            due = math.inf
        self._boosts[key] = Boost(boosted_at(pod), due)
        if isinstance(step, Unboost):
            await self._executor.unboost(Workload(vpa, len(context.pods)) if vpa else None, step)
            return
        if step.until is not None:
            self.queue.add_after(key, step.until - now)
        if ready_at is not None and ready_since(pod) != ready_at:
            # Readiness has flapped, so the pod no longer tells a restarted updater when it first came.
            await self._executor.annotate(pod, {READY_ANNOTATION: str(int(ready_at))})


def _has_restarted(pod: Pod) -> bool:
    statuses = pod.status.container_statuses + pod.status.init_container_statuses
    return any(status.last_state.terminated for status in statuses)
