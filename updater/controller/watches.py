"""When each VPA is looked at: on a change that concerns it, at a deadline, and slowly as a net."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterable

from updater.controller.reconciler import Reconciler, ReconcileResult
from updater.plan.observed.oom import recent_kills
from vpa_core.api.meta import Key, Object, Ref
from vpa_core.api.neighbours import Hpa
from vpa_core.api.node import Node
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.queue import WorkQueue
from vpa_core.pacing import paced

_WORKERS, _RESCUE_WORKERS = 16, 4
_INTERVALS_PER_RESYNC = 60
# Surroundings change in bursts, and one look afterwards serves the whole burst.
_BURST_SECONDS = 0.25
# A plan covers all of a workload's pods, and among many, one or another is always changing.
_MANY_PODS, _PAUSE_PER_POD, _LONGEST_PAUSE = 50, 0.0005, 0.5


class Watches:
    def __init__(self, cluster: Cluster, reconciler: Reconciler, forget: Callable[[Key], None]) -> None:
        self._cluster = cluster
        self._reconciler = reconciler
        self._forget = forget
        self._queue = WorkQueue[Key]("workloads")
        self._rescues = WorkQueue[Key]("rescues")
        """The same keys, for VPAs with OOM-killed pods, so that a rescue never waits behind a backlog."""
        self._distressed: set[Key] = set()
        self._troubled: dict[str, dict[Key, frozenset[str]]] = {}
        self._waiting_on_node: dict[str, set[Key]] = {}
        cluster.vpas.subscribe(self._on_vpa)
        cluster.pods.subscribe(self._on_pod)
        cluster.owners.subscribe(self._on_owner)
        cluster.hpas.subscribe(self._on_hpa)
        cluster.node_load.subscribe(lambda node: self._add_soon(self._waiting_on_node.get(node, ())))
        for store in (cluster.limit_ranges, cluster.quotas, cluster.pdbs, cluster.pod_groups):
            store.subscribe(self._on_surroundings)
        cluster.nodes.subscribe(self._on_node)

    def review_troubled(self) -> None:
        self._add_soon(key for keys in self._troubled.values() for key in keys)

    async def run(self, interval: float, beat: Callable[[float], None]) -> None:
        async for pod in paced(self._cluster.pods):
            self._note_distress(pod)
        async for vpa in paced(self._cluster.vpas):
            self._add(vpa.key)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run(self._reconcile, _WORKERS))
            tasks.create_task(self._rescues.run(self._rescue, _RESCUE_WORKERS))
            for turn in itertools.cycle(range(_INTERVALS_PER_RESYNC)):
                beat(interval)
                await asyncio.sleep(interval)
                self.review_troubled()
                for vpa in itertools.islice(self._cluster.vpas, turn, None, _INTERVALS_PER_RESYNC):
                    self._add(vpa.key)

    async def _reconcile(self, key: Key) -> None:
        result = await self._reconciler.reconcile(key)
        self._note_trouble(key, result)
        if self._cluster.vpas.get(key) is None:
            self._forget(key)
        if result.review_at is not None:
            self._queue.add_after(key, result.review_at - time.time())

    async def _rescue(self, key: Key) -> None:
        vpa, now = self._cluster.vpas.get(key), time.time()
        if vpa is None or not any(recent_kills(pod, now) for pod in self._cluster.pods.pods_of(vpa)):
            self._distressed.discard(key)
            return
        result = await self._reconciler.reconcile(key, urgent_only=True)
        self._queue.add(key)
        if result.review_at is not None:
            self._rescues.add_after(key, result.review_at - time.time())

    def _add(self, key: Key) -> None:
        self._queue.add(key)
        if key in self._distressed:
            self._rescues.add(key)

    def _add_soon(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._queue.add_after(key, _BURST_SECONDS)

    def _note_trouble(self, key: Key, result: ReconcileResult) -> None:
        troubled = self._troubled.setdefault(key.namespace, {})
        for node in troubled.pop(key, ()):
            self._waiting_on_node[node].discard(key)
            if not self._waiting_on_node[node]:
                del self._waiting_on_node[node]
        if result.is_troubled:
            troubled[key] = result.nodes
            for node in result.nodes:
                self._waiting_on_node.setdefault(node, set()).add(key)
        if not troubled:
            del self._troubled[key.namespace]

    def _note_distress(self, pod: Pod) -> None:
        if recent_kills(pod, time.time()):
            self._distressed.update(vpa.key for vpa in self._cluster.pods.vpas_of(pod))

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new:
            self._note_distress(new)
        if pod := new or old:
            for vpa in self._cluster.pods.vpas_of(pod):
                pods = len(self._cluster.pods.pods_of(vpa))
                if pods < _MANY_PODS or (new and recent_kills(new, time.time())):
                    self._add(vpa.key)
                else:
                    self._queue.add_after(vpa.key, min(pods * _PAUSE_PER_POD, _LONGEST_PAUSE))

    def _on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        if old and new and old.spec == new.spec:
            self._add(new.key)
            return
        # Which of a workload's VPAs controls it may have changed.
        for vpa in filter(None, (old, new)):
            self._add(vpa.key)
            self._on_owner(vpa.metadata.namespace, self._cluster.owners.target_of(vpa))

    def _on_owner(self, namespace: str, owner: Ref) -> None:
        for vpa in self._cluster.pods.vpas_above(namespace, owner):
            self._add(vpa.key)

    def _on_hpa(self, old: Hpa | None, new: Hpa | None) -> None:
        hpa = new or old
        if hpa and not (old and new and old.spec == new.spec):
            self._add_soon(vpa.key for vpa in self._cluster.vpas.in_namespace(hpa.metadata.namespace))

    def _on_surroundings(self, old: Object | None, new: Object | None) -> None:
        if changed := new or old:
            self._add_soon(self._troubled.get(changed.metadata.namespace, ()))

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if not (old and new and (old.spec, old.status) == (new.spec, new.status)):
            self.review_troubled()
