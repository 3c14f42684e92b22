"""How much room the nodes have for a pod. Every search stops at the first node that will do."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from vpa_core.api.footprint import reserved, total_requests
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES, Amount
from vpa_core.api.sizing_context import NodeInfo, SizingContext
from vpa_core.sizing.fit.problem import Ceiling
from vpa_core.sizing.layout import REQUEST, describe
from vpa_core.sizing.originals import as_running
from vpa_core.sizing.result import Reason

_HOSTNAME = "kubernetes.io/hostname"


def fits_some_node(pod: Pod, context: SizingContext, *, now: bool) -> bool:
    """Whether a new pod of this size has a node: in its free room `now`, or else once it is emptied.

    What the pod of this name reserves at present counts as free.
    """
    if not context.nodes:
        return True
    existing = next((other for other in context.pods if other.key == pod.key), None) or as_running(pod)
    return Placement(pod, context, [existing], node_name="").fits(total_requests(pod), now=now)


def is_bound_to_a_node(pod: Pod) -> bool:
    """For a pod as it is submitted."""
    return bool(pod.spec.node_name or pinned_node(pod)) or _HOSTNAME in pod.spec.node_selector


class Placement:
    """The nodes that a pod could be on. What the `leaving` pods reserve counts as room."""

    def __init__(self, pod: Pod, context: SizingContext, leaving: Sequence[Pod], node_name: str) -> None:
        self._pod = pod
        self._nodes = context.nodes
        self._leaving = leaving
        self._named = node_name or pinned_node(pod)

    def fits(self, wanted: Mapping[str, Amount], *, now: bool) -> bool:
        return next(self._fitting(wanted, now), None) is not None

    def has_room_for(self, count: int, wanted: Mapping[str, Amount]) -> bool:
        """Whether this many such pods fit the free room at once."""
        for room in self._fitting(wanted, now=True):
            count -= min((room[r] // wanted[r] for r in RESOURCES if wanted[r]), default=count)
            if count <= 0:
                return True
        return False

    def could_preempt(self) -> bool:
        priority = self._pod.spec.priority
        return self._pod.spec.preemption_policy != "Never" and any(
            node.lowest_priority is not None and node.lowest_priority < priority and self.is_eligible(node)
            for node in self.candidates()
        )

    def ceilings(self, wanted: Mapping[str, Amount], *, now: bool) -> dict[str, Ceiling] | None:
        """Bounds for what is short on the node that comes nearest; None if no node is eligible."""
        best, best_score, best_room = None, (-1.0, -1.0), (-math.inf, -math.inf)
        for node, room in self._rooms(now):
            if room[CPU] <= best_room[0] and room[MEMORY] <= best_room[1]:
                continue
            shares = [min(max(room[r], 0) / float(wanted[r]), 1.0) if wanted[r] else 1.0 for r in RESOURCES]
            score = min(shares), max(shares)
            if score > best_score and self.is_eligible(node):
                # More than is wanted is no better than enough.
                cpu, memory = (math.inf if room[r] >= wanted[r] else room[r] for r in RESOURCES)
                best, best_score, best_room = node, score, (cpu, memory)
                if cpu == memory == math.inf:
                    break
        if best is None:
            return None
        left = {resource: max(amount, 0) for resource, amount in zip(RESOURCES, best_room, strict=True)}
        return {
            r: self._ceiling(best, r, int(amount), now) for r, amount in left.items() if amount < wanted[r]
        }

    def candidates(self) -> Iterable[NodeInfo]:
        if not self._named:
            return self._nodes.values()
        node = self._nodes.get(self._named)
        return (node,) if node else ()

    def is_eligible(self, node: NodeInfo) -> bool:
        return bool(self._named) or node.node.is_eligible_for(self._pod)

    def _fitting(self, wanted: Mapping[str, Amount], now: bool) -> Iterator[Mapping[str, int]]:
        # A node that is overdrawn in one resource still takes a pod that asks for none of it.
        cpu, memory = wanted[CPU] or -math.inf, wanted[MEMORY] or -math.inf
        for node, room in self._rooms(now):
            if room[CPU] >= cpu and room[MEMORY] >= memory and self.is_eligible(node):
                yield room

    def _rooms(self, now: bool) -> Iterator[tuple[NodeInfo, Mapping[str, int]]]:
        vacated: dict[str, dict[str, int]] = {}
        for pod in self._leaving:
            owner, node = pod.metadata.controller, self._nodes.get(pod.spec.node_name)
            # Only a DaemonSet's pod has been taken off a node's usable room.
            if node and (now or (owner and owner.kind == "DaemonSet")):
                more = vacated.setdefault(pod.spec.node_name, dict(node.free if now else node.usable))
                more.update({resource: more[resource] + reserved(pod, resource) for resource in RESOURCES})
        for node in self.candidates():
            room = node.free if now else node.usable
            yield node, vacated.get(node.node.metadata.name, room) if vacated else room

    def _ceiling(self, node: NodeInfo, resource: str, amount: int, now: bool) -> Ceiling:
        reason, what = (Reason.NODE_FREE_ROOM, "free room") if now else (Reason.NODE_CAPACITY, "capacity")
        source = f"the {what} of node {node.node.metadata.name} ({describe(resource, amount)})"
        return Ceiling(REQUEST, amount - (self._pod.spec.overhead.exact(resource) or 0), reason, source)


def pinned_node(pod: Pod) -> str:
    """The node that a DaemonSet pod is tied to by its affinity."""
    required = pod.spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
    if required is None:
        return ""
    names: set[str] = set()
    for term in required.node_selector_terms:
        fields = (f for f in term.match_fields if f.key == "metadata.name" and f.operator == "In")
        names.update(next((field.values for field in fields), ("",)))
    return names.pop() if len(names) == 1 else ""
