"""What every pod reserves on its node, and so how much room each node has."""

import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple

from vpa_core.api.footprint import reserved
from vpa_core.api.meta import Key, unix_time
from vpa_core.api.node import Node
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.sizing_context import NodeInfo
from vpa_core.kube.store import Store

_VICTIMS_KEPT = 8


class _Reservation(NamedTuple):
    node: str
    cpu: int
    memory: int
    priority: int
    is_permanent: bool
    """A DaemonSet's or a static pod: it stays whatever else has to go."""
    preempted_until: float


class NodeLoad:
    def __init__(self, nodes: Store[Node]) -> None:
        self._nodes = nodes
        self._node_of: dict[Key, str] = {}
        self._reservations: dict[str, dict[Key, _Reservation]] = {}
        self._departed_victims: dict[str, list[_Reservation]] = {}
        self._rooms: dict[str, NodeInfo] = {}
        self._outdated: set[str] = set()
        self._subscribers: list[Callable[[str], None]] = []
        nodes.subscribe(self._on_node)

    def subscribe(self, subscriber: Callable[[str], None]) -> None:
        """Called with a node's name when it or its room changes."""
        self._subscribers.append(subscriber)

    def rooms(self) -> Mapping[str, NodeInfo]:
        """By node name. The mapping is live, so it is valid only until the next await."""
        while self._outdated:
            name = self._outdated.pop()
            if node := self._nodes.get(Key("", name)):
                reservations = list(self._reservations.get(name, {}).values())
                self._rooms[name] = _measure(node, reservations, self._departed_victims.get(name, []))
        return self._rooms

    def pods_on(self, node: str) -> list[Key]:
        return list(self._reservations.get(node, ()))

    def known_keys(self) -> set[Key]:
        return set(self._node_of)

    def put(self, pod: Pod) -> None:
        key = Key(sys.intern(pod.metadata.namespace), pod.metadata.name)
        reservation = _reservation(pod) if pod.spec.node_name and not pod.is_finished else None
        if reservation and reservation == self._reservations.get(reservation.node, {}).get(key):
            return
        self.drop(key)
        if reservation:
            self._node_of[key] = reservation.node
            self._reservations.setdefault(reservation.node, {})[key] = reservation
            self._touch(reservation.node)

    def drop(self, key: Key) -> None:
        if node := self._node_of.pop(key, None):
            reservation = self._reservations[node].pop(key)
            if reservation.preempted_until and self._nodes.get(Key("", node)):
                # The room that a victim leaves is not used at once, so its deadline outlives it.
                earlier = self._departed_victims.get(node, [])[-_VICTIMS_KEPT:]
                self._departed_victims[node] = [*earlier, reservation]
            if not self._reservations[node]:
                del self._reservations[node]
            self._touch(node)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old and new and _capacity(old) == _capacity(new):
            return
        if node := new or old:
            self._rooms.pop(node.metadata.name, None)
            self._outdated.discard(node.metadata.name)
            self._departed_victims.pop(node.metadata.name, None)
            self._touch(node.metadata.name)

    def _touch(self, node: str) -> None:
        if self._nodes.get(Key("", node)):
            self._outdated.add(node)
        for subscriber in self._subscribers:
            subscriber(node)


def _capacity(node: Node) -> object:
    return node.spec, node.status, node.metadata.labels


def _reservation(pod: Pod) -> _Reservation:
    owner, disruption = pod.metadata.controller, pod.condition("DisruptionTarget")
    is_victim = disruption is not None and disruption.is_true and disruption.reason == "PreemptionByScheduler"
    return _Reservation(
        node=sys.intern(pod.spec.node_name),
        cpu=reserved(pod, CPU),
        memory=reserved(pod, MEMORY),
        priority=pod.spec.priority,
        is_permanent=owner is not None and owner.kind in ("DaemonSet", "Node"),
        # The API server sets deletionTimestamp to the end of the grace period.
        preempted_until=unix_time(pod.metadata.deletion_timestamp) if is_victim else 0.0,
    )


def _measure(node: Node, reservations: list[_Reservation], departed_victims: list[_Reservation]) -> NodeInfo:
    def left_by(present: list[_Reservation]) -> dict[str, int]:
        allocatable = node.status.allocatable
        cpu = allocatable.get(CPU, 0) - sum(reservation.cpu for reservation in present)
        memory = allocatable.get(MEMORY, 0) - sum(reservation.memory for reservation in present)
        return {CPU: cpu, MEMORY: memory}

    return NodeInfo(
        node=node,
        free=left_by(reservations),
        usable=left_by([reservation for reservation in reservations if reservation.is_permanent]),
        lowest_priority=min((reservation.priority for reservation in reservations), default=None),
        victims=tuple(
            (reservation.priority, reservation.preempted_until)
            for reservation in reservations + departed_victims
            if reservation.preempted_until
        ),
    )
