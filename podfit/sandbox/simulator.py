"""Plays the kubelet for every node that carries the simulated label."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from typing import Any

import msgspec

from podfit.sandbox.behaviour import SIMULATED_LABEL, Behaviour, read_behaviour
from podfit.sandbox.cadvisor import Measured, Meter
from podfit.sandbox.credentials import Credentials
from podfit.sandbox.kubelet import Room, SimulatedPod
from podfit.sandbox.kubelet_server import KubeletServers
from podfit.sandbox.metrics_api import PodUsage
from podfit.sandbox.objects import Json
from vpa_core.api.meta import Identity, Key, Object
from vpa_core.api.node import Node
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.informer import Informer
from vpa_core.kube.queue import WorkQueue
from vpa_core.kube.store import Store
from vpa_core.log import get_logger

log = get_logger(__name__)


class _Metadata(Identity, frozen=True):
    generation: int = 1
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None


class _Whole(Object, frozen=True):
    """Unlike podfit's slim views, a kubelet needs all of a pod."""

    metadata: _Metadata = _Metadata()
    spec: Json = msgspec.field(default_factory=dict)
    status: Json = msgspec.field(default_factory=dict)


class Simulator:
    def __init__(self, client: KubeClient, credentials: Credentials) -> None:
        self._client = client
        self._nodes = Store[Node]()
        self._kubelets = KubeletServers(client, credentials, self._nodes, self._measure)
        self._meters: defaultdict[str, dict[Key, Meter]] = defaultdict(dict)
        self._namespaces = Store[_Whole]()
        self._pods = Store[_Whole](keep=lambda pod: "nodeName" in pod.spec)
        self._queue = WorkQueue[Key]("simulator")
        self._running: dict[Key, SimulatedPod] = {}
        self._reserved: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._deferred: set[Key] = set()

    async def run(self) -> None:
        self._pods.subscribe(self._on_pod)
        self._nodes.subscribe(self._on_node)
        self._namespaces.subscribe(self._on_namespace)
        informers: list[Informer[Any]] = [
            Informer(self._client, kinds.NODE, Node, self._nodes, params={"labelSelector": SIMULATED_LABEL}),
            Informer(self._client, kinds.NAMESPACE, _Whole, self._namespaces),
            Informer(self._client, kinds.POD, _Whole, self._pods),
        ]
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._kubelets.run())
            for informer in informers:
                tasks.create_task(informer.run())
                await informer.synced.wait()
            await self._queue.run(self._sync, workers=16)

    async def usage(self) -> list[PodUsage]:
        now = time.time()
        return [
            PodUsage(*key, pod.metadata.labels, now, containers, simulated.behaviour.window_seconds)
            for key, simulated in self._running.items()
            if (containers := simulated.usage(now)) and (pod := self._pods.get(key))
        ]

    def _measure(self, node: str) -> list[Measured]:
        now = time.time()
        return [
            m for key, meter in self._meters[node].items() for m in meter.measure(self._running[key], now)
        ]

    def _on_pod(self, old: _Whole | None, new: _Whole | None) -> None:
        if new:
            self._queue.add(new.key)
        elif old and (simulated := self._running.pop(old.key, None)):
            self._reserved[old.spec["nodeName"]].subtract(simulated.reserved())
            self._meters[old.spec["nodeName"]].pop(old.key, None)
            self._deferred.discard(old.key)
            self._retry_deferred()

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        for pod in self._pods:
            if new and pod.spec["nodeName"] == new.metadata.name:
                self._queue.add(pod.key)

    def _on_namespace(self, old: _Whole | None, new: _Whole | None) -> None:
        if new:
            for pod in self._pods.in_namespace(new.metadata.name):
                self._queue.add(pod.key)

    def _retry_deferred(self) -> None:
        """In the kubelet's order: by priority, then Guaranteed first, then longest waiting."""
        pods = [pod for key in self._deferred if (pod := self._pods.get(key))]
        for pod in sorted(pods, key=_retry_order):
            self._queue.add(pod.key)

    async def _sync(self, key: Key) -> None:
        pod = self._pods.get(key)
        if pod is None:
            return
        try:
            if pod.status.get("phase") not in ("Succeeded", "Failed"):
                await self._write_status(pod, self._advance(pod))
            elif pod.metadata.deletion_grace_period_seconds and (key in self._running or self._node_of(pod)):
                await self._remove(pod)
        except ApiError as error:
            if not error.is_not_found:
                raise

    def _advance(self, pod: _Whole) -> Json:
        """Moves the simulation on to now, and returns the status to report. It never awaits, so no two
        pods are given the same room."""
        node, simulated = self._node_of(pod), self._running.get(pod.key)
        behaviour = self._behaviour_of(pod)
        if node is None and simulated is None:
            return {}
        now, manifest = time.time(), msgspec.to_builtins(pod)
        reserved = self._reserved[pod.spec["nodeName"]]
        before = simulated.reserved() if simulated else {}
        allocatable = node.status.allocatable if node else before
        free = {name: size - reserved[name] + before.get(name, 0) for name, size in allocatable.items()}
        room = Room(allocatable, free)
        simulated = self._running[pod.key] = simulated or SimulatedPod(manifest, room, now)
        self._meters[pod.spec["nodeName"]].setdefault(pod.key, Meter(pod.key, pod.metadata.uid))
        simulated.sync(manifest, behaviour, room, now)

        after = simulated.reserved()
        reserved.subtract(before)
        reserved.update(after)
        (self._deferred.add if simulated.deferred else self._deferred.discard)(pod.key)
        if before and before != after:
            self._retry_deferred()
        if behaviour.frozen and not pod.metadata.deletion_timestamp:
            return {}
        if (moment := simulated.next_change(now)) < math.inf:
            self._queue.add_after(pod.key, moment - now)
        return simulated.status(now)

    async def _write_status(self, pod: _Whole, status: Json) -> None:
        if any(pod.status.get(field) != value for field, value in status.items()):
            body = {"metadata": {"resourceVersion": pod.metadata.resource_version}, "status": status}
            await self._client.patch(kinds.POD.path(*pod.key, "status"), body, Object)

    async def _remove(self, pod: _Whole) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.metadata.uid}}
        await self._client.request("DELETE", kinds.POD.path(*pod.key), options)

    def _node_of(self, pod: _Whole) -> Node | None:
        return self._nodes.get(Key("", pod.spec["nodeName"]))

    def _behaviour_of(self, pod: _Whole) -> Behaviour:
        namespace = self._namespaces.get(Key("", pod.metadata.namespace))
        defaults = namespace.metadata.annotations if namespace else {}
        try:
            return read_behaviour(defaults | pod.metadata.annotations)
        except ValueError as error:
            log.warning("Ignoring a pod's sandbox annotations", pod=pod.key, error=error)
            return Behaviour()


def _retry_order(pod: _Whole) -> tuple[int, bool, str]:
    conditions = pod.status.get("conditions", [])
    since = next((c["lastTransitionTime"] for c in conditions if c["type"] == "PodResizePending"), "")
    return -pod.spec.get("priority", 0), pod.status.get("qosClass") != "Guaranteed", since
