"""The controller of VPAs. It queues one on a change that concerns it, at a deadline, and in a slow resync."""

import asyncio
import itertools
from collections.abc import Iterable

from updater.clock import Clock
from updater.controller.reconciler import Reconciler, ReconcileResult
from updater.plan.observed.oom import recent_kills
from vpa_core.api.keda import ScaledObject
from vpa_core.api.meta import Key, Object, Ref
from vpa_core.api.neighbours import Hpa
from vpa_core.api.node import Node
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.queue import WorkQueue
from vpa_core.pacing import paced

_WORKERS, _URGENT_WORKERS = 16, 4
_INTERVALS_PER_RESYNC = 60
# Nodes, quotas and PDBs change in bursts, and one reconcile afterwards serves the whole burst.
_BURST_SECONDS = 0.25
# A plan covers all of a workload's pods, and among many, one or another is always changing.
_MANY_PODS, _PAUSE_PER_POD, _LONGEST_PAUSE = 50, 0.0005, 0.5


class Watches:
    """A VPA with a pod that is OOM-killed or under pressure is urgent, and never waits behind other VPAs."""

    def __init__(self, cluster: Cluster, reconciler: Reconciler, clock: Clock) -> None:
        self._cluster = cluster
        self._reconciler = reconciler
        self._clock = clock
        self.queue = WorkQueue[Key]("workloads")
        self._urgent: set[Key] = set()
        self._pressed: set[Key] = set()
        self._blocked: dict[str, dict[Key, frozenset[str]]] = {}
        """By namespace, each with the nodes that it waits for."""
        self._waiting_on_node: dict[str, set[Key]] = {}
        cluster.vpas.subscribe(self._on_vpa)
        cluster.pods.subscribe(self._on_pod)
        cluster.owners.subscribe(self._on_owner)
        cluster.hpas.subscribe(self._on_hpa)
        cluster.scaled_objects.subscribe(self._on_hpa)
        cluster.node_load.subscribe(lambda node: self._add_soon(self._waiting_on_node.get(node, ())))
        for store in (cluster.limit_ranges, cluster.quotas, cluster.pdbs, cluster.pod_groups):
            store.subscribe(self._on_namespace_rule)
        cluster.nodes.subscribe(self._on_node)

    def requeue_blocked(self) -> None:
        self._add_soon(key for keys in self._blocked.values() for key in keys)

    def on_pressure(self, key: Key) -> None:
        self._pressed.add(key)
        self.queue.add(key, urgent=True)

    async def run(self, interval: float) -> None:
        async for pod in paced(self._cluster.pods):
            if recent_kills(pod, self._clock()):
                self._urgent.update(vpa.key for vpa in self._cluster.pods.vpas_of(pod))
        async for vpa in paced(self._cluster.vpas):
            self._add(vpa.key)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(
                self.queue.run(
                    self._reconcile, _WORKERS, urgent_work=self._reconcile_urgent, reserved=_URGENT_WORKERS
                )
            )
            for turn in itertools.cycle(range(_INTERVALS_PER_RESYNC)):
                await asyncio.sleep(interval)
                self.requeue_blocked()
                for vpa in itertools.islice(self._cluster.vpas, turn, None, _INTERVALS_PER_RESYNC):
                    self._add(vpa.key)

    async def _reconcile(self, key: Key) -> None:
        result = await self._reconciler.reconcile(key)
        self._index_blocked(key, result)
        if result.requeue_after is not None:
            self.queue.add_after(key, result.requeue_after)

    async def _reconcile_urgent(self, key: Key) -> None:
        """Takes the urgent steps, and leaves the rest to the VPA's ordinary turn."""
        vpa, now = self._cluster.vpas.get(key), self._clock()
        if vpa is None or not any(recent_kills(pod, now) for pod in self._cluster.pods.pods_of(vpa)):
            self._urgent.discard(key)
            if key not in self._pressed:
                return
        self._pressed.discard(key)
        # Queued first, so that the ordinary turn also makes up for a failure of this one.
        self.queue.add(key)
        result = await self._reconciler.reconcile(key, urgent_only=True)
        if result.requeue_after is not None:
            self.queue.add_after(key, result.requeue_after, urgent=True)

    def _add(self, key: Key) -> None:
        if key in self._urgent:
            self.queue.add(key, urgent=True)
        self.queue.add(key)

    def _add_soon(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.queue.add_after(key, _BURST_SECONDS)

    def _index_blocked(self, key: Key, result: ReconcileResult) -> None:
        blocked = self._blocked.setdefault(key.namespace, {})
        for node in blocked.pop(key, ()):
            self._waiting_on_node[node].discard(key)
            if not self._waiting_on_node[node]:
                del self._waiting_on_node[node]
        if result.is_blocked:
            blocked[key] = result.nodes
            for node in result.nodes:
                self._waiting_on_node.setdefault(node, set()).add(key)
        if not blocked:
            del self._blocked[key.namespace]

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        is_killed = bool(new and recent_kills(new, self._clock()))
        if pod := new or old:
            for vpa in self._cluster.pods.vpas_of(pod):
                if is_killed:
                    self._urgent.add(vpa.key)
                pods = len(self._cluster.pods.pods_of(vpa))
                if is_killed or pods < _MANY_PODS:
                    self._add(vpa.key)
                else:
                    self.queue.add_after(vpa.key, min(pods * _PAUSE_PER_POD, _LONGEST_PAUSE))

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

    def _on_hpa(self, old: Hpa | ScaledObject | None, new: Hpa | ScaledObject | None) -> None:
        hpa = new or old
        if hpa and not (
            old and new and (old.spec, old.metadata.annotations) == (new.spec, new.metadata.annotations)
        ):
            self._add_soon(vpa.key for vpa in self._cluster.vpas.in_namespace(hpa.metadata.namespace))

    def _on_namespace_rule(self, old: Object | None, new: Object | None) -> None:
        if changed := new or old:
            self._add_soon(self._blocked.get(changed.metadata.namespace, ()))

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if not (old and new and (old.spec, old.status) == (new.spec, new.status)):
            self.requeue_blocked()
