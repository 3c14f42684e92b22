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


class _Tenant(NamedTuple):
    node: str
    cpu: int
    memory: int
    priority: int
    is_fixture: bool
    """A DaemonSet's or a static pod: it stays whatever else has to go."""
    preempted_until: float


class NodeLoad:
    def __init__(self, nodes: Store[Node]) -> None:
        self._nodes = nodes
        self._node_of: dict[Key, str] = {}
        self._tenants: dict[str, dict[Key, _Tenant]] = {}
        self._departed_victims: dict[str, list[_Tenant]] = {}
        self._rooms: dict[str, NodeInfo] = {}
        self._outdated: set[str] = set()
        self._subscribers: list[Callable[[str], None]] = []
        nodes.subscribe(self._on_node)

    def subscribe(self, subscriber: Callable[[str], None]) -> None:
        """Called with a node's name when it or its room changes."""
        self._subscribers.append(subscriber)

    def rooms(self) -> Mapping[str, NodeInfo]:
        """Good until the next await."""
        while self._outdated:
            name = self._outdated.pop()
            if node := self._nodes.get(Key("", name)):
                tenants = list(self._tenants.get(name, {}).values())
                self._rooms[name] = _measure(node, tenants, self._departed_victims.get(name, []))
        return self._rooms

    def pods_on(self, node: str) -> list[Key]:
        return list(self._tenants.get(node, ()))

    def known_keys(self) -> set[Key]:
        return set(self._node_of)

    def put(self, pod: Pod) -> None:
        key = Key(sys.intern(pod.metadata.namespace), pod.metadata.name)
        tenant = _tenant(pod) if pod.spec.node_name and not pod.is_finished else None
        if tenant and tenant == self._tenants.get(tenant.node, {}).get(key):
            return
        self.drop(key)
        if tenant:
            self._node_of[key] = tenant.node
            self._tenants.setdefault(tenant.node, {})[key] = tenant
            self._touch(tenant.node)

    def drop(self, key: Key) -> None:
        if node := self._node_of.pop(key, None):
            tenant = self._tenants[node].pop(key)
            if tenant.preempted_until and self._nodes.get(Key("", node)):
                # The room that a victim leaves is not used at once, so its deadline outlives it.
                self._departed_victims[node] = [
                    *self._departed_victims.get(node, [])[-_VICTIMS_KEPT:],
                    tenant,
                ]
            if not self._tenants[node]:
                del self._tenants[node]
            self._touch(node)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old and new and _capacity(old) == _capacity(new):
            return
        if node := new or old:
            self._rooms.pop(node.metadata.name, None)
            self._departed_victims.pop(node.metadata.name, None)
            self._touch(node.metadata.name)

    def _touch(self, node: str) -> None:
        if self._nodes.get(Key("", node)):
            self._outdated.add(node)
        for subscriber in self._subscribers:
            subscriber(node)


def _capacity(node: Node) -> object:
    return node.spec, node.status, node.metadata.labels


def _tenant(pod: Pod) -> _Tenant:
    owner, disruption = pod.metadata.controller, pod.condition("DisruptionTarget")
    is_victim = disruption is not None and disruption.is_true and disruption.reason == "PreemptionByScheduler"
    return _Tenant(
        node=sys.intern(pod.spec.node_name),
        cpu=reserved(pod, CPU),
        memory=reserved(pod, MEMORY),
        priority=pod.spec.priority,
        is_fixture=owner is not None and owner.kind in ("DaemonSet", "Node"),
        # The API server sets deletionTimestamp to the end of the grace period.
        preempted_until=unix_time(pod.metadata.deletion_timestamp) if is_victim else 0.0,
    )


def _measure(node: Node, tenants: list[_Tenant], departed_victims: list[_Tenant]) -> NodeInfo:
    def left_by(present: list[_Tenant]) -> dict[str, int]:
        return {
            CPU: node.status.allocatable.get(CPU, 0) - sum(tenant.cpu for tenant in present),
            MEMORY: node.status.allocatable.get(MEMORY, 0) - sum(tenant.memory for tenant in present),
        }

    return NodeInfo(
        node=node,
        free=left_by(tenants),
        usable=left_by([tenant for tenant in tenants if tenant.is_fixture]),
        lowest_priority=min((tenant.priority for tenant in tenants), default=None),
        victims=tuple(
            (tenant.priority, tenant.preempted_until)
            for tenant in tenants + departed_victims
            if tenant.preempted_until
        ),
    )
