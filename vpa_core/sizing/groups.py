"""Which group of its workload a pod is in, for `podfit/scope`. The answer is the same before it exists."""

import base64
import hashlib
from functools import lru_cache
from typing import Final, NamedTuple

from vpa_core.api.node import Node
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.policy.fields import POD_SCOPE
from vpa_core.sizing.fit.nodes import pinned_node
from vpa_core.state.pod_sizes import PodSizes, last_pod_sizes

_INSTANCE_TYPE: Final = "node.kubernetes.io/instance-type"
_KEY_LENGTH: Final = 8


class Place(NamedTuple):
    """Where a pod's own sizes are."""

    sizes: PodSizes
    key: str
    position: int | None
    """That of its group, else that of its peers."""

    @property
    def why(self) -> str:
        if self.key not in self.sizes.positions:
            return "a newcomer starts as its peers on the same kind of node"
        by = "each pod" if self.sizes.scope == POD_SCOPE else f"the pods of each {self.sizes.scope}"
        return f"podfit/scope sizes {by} apart"


def place_of(pod: Pod, vpa: Vpa, context: SizingContext) -> Place | None:
    """None for a pod that is sized with its workload."""
    if (sizes := last_pod_sizes(vpa)) is None:
        return None
    room = context.nodes.get(node_name_of(pod))
    if not (key := group_key(group_of(pod, sizes.scope, room.node if room else None))):
        return None
    position = sizes.positions.get(key)
    if position is None and room and follows_nodes(pod, sizes.scope):
        position = sizes.positions.get(kind_key(room.node))
    return Place(sizes, key, position)


def node_name_of(pod: Pod) -> str:
    """A DaemonSet's pod is tied to its node by an affinity, from before it is scheduled."""
    return pod.spec.node_name or (pinned_node(pod) if _owner_kind(pod) == "DaemonSet" else "")


def group_of(pod: Pod, scope: str, node: Node | None) -> str:
    """Its ordinal, its node's name, or the value of the label. Empty if it has none, or none yet."""
    if scope != POD_SCOPE:
        return (node.metadata.labels if node else pod.spec.node_selector).get(scope, "")
    kind = _owner_kind(pod)
    if kind == "StatefulSet":
        ordinal = pod.metadata.name.rpartition("-")[2]
        return ordinal if ordinal.isdigit() else ""
    return node_name_of(pod) if kind == "DaemonSet" else ""


def follows_nodes(pod: Pod, scope: str) -> bool:
    """Only then are the groups on the same kind of node its peers."""
    return scope != POD_SCOPE or _owner_kind(pod) == "DaemonSet"


@lru_cache(maxsize=16384)
def group_key(group: str) -> str:
    """A long name is stored as a hash, so that what is stored does not depend on how nodes are named."""
    if len(group) <= _KEY_LENGTH:
        return group
    return base64.b64encode(hashlib.blake2b(group.encode(), digest_size=6).digest()).decode()


def kind_key(node: Node) -> str:
    """The same for nodes of one instance type and size. No name or label value begins as it does."""
    size = node.status.capacity or node.status.allocatable
    instance_type = node.metadata.labels.get(_INSTANCE_TYPE, "")
    # Machines of one type differ a little in the memory that they report.
    return _kind_key(instance_type, size.get(CPU, 0), round(size.get(MEMORY, 0) / 2**30))


@lru_cache(maxsize=1024)
def _kind_key(instance_type: str, millicores: int, gibibytes: int) -> str:
    return "~" + group_key(f"{instance_type}/{millicores}/{gibibytes}")


def _owner_kind(pod: Pod) -> str:
    for owner in pod.metadata.owner_references:
        if owner.controller:
            return owner.kind
    return ""
