"""A snapshot of everything outside a pod and its VPA that bounds the pod's size."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from vpa_core.api.namespace_limits import LimitRange, ResourceQuota
from vpa_core.api.neighbours import Hpa, PodGroup
from vpa_core.api.node import Node
from vpa_core.api.pod import Pod


class NodeInfo(Struct, frozen=True):
    node: Node
    free: Mapping[str, int]
    """Allocatable, less what its pods reserve."""
    usable: Mapping[str, int]
    """Allocatable, less what its DaemonSet and static pods reserve."""
    lowest_priority: int | None = None
    """Among its pods; None on an empty node."""
    victims: Sequence[tuple[int, float]] = ()
    """Priority and end of the grace period, for each pod that the scheduler is preempting."""


class SizingContext(Struct, frozen=True, kw_only=True):
    limit_ranges: Sequence[LimitRange] = ()
    quotas: Sequence[ResourceQuota] = ()
    nodes: Mapping[str, NodeInfo] = field(default_factory=dict)
    """Empty when nodes cannot be read, which is not the same as having no room."""
    hpas: Sequence[Hpa] = ()
    """Those that scale the pod's workload."""
    pod_group: PodGroup | None = None
    replicas: int = 1
    """How many pods the workload wants."""
    surge: int = 0
    """How many more a rollout may add."""
    pods: Sequence[Pod] = ()
    """The workload's pods that exist now. A new pod is not among them; a running one is."""
    server_version: tuple[int, int] = (1, 34)
    now: float = 0.0
    """Tells whether a pause has ended."""
    shrink_pause: str = ""
    """Why nothing may shrink, if only this process knows."""
    awaits_turn: bool = False
    """The workload's first shrink has to wait for those of others."""
