"""What a component is given, and what it must offer."""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Protocol

from prometheus_client import CollectorRegistry

from vpa_core.api.levels import Reach
from vpa_core.cluster.caches import Cluster, Extras
from vpa_core.kube.client import KubeClient
from vpa_core.kube.events import EventRecorder

_MISSED_BEATS = 5
_SHORTEST_STALL = 60


class Heartbeat:
    """Fails the health check when a loop that has started stops turning."""

    def __init__(self) -> None:
        self._stalled_at = math.inf

    def beat(self, interval: float) -> None:
        """Call at the start and after every pass, a failed one too: a restart does not mend an outage."""
        self._stalled_at = time.monotonic() + max(_MISSED_BEATS * interval, _SHORTEST_STALL)

    @property
    def is_alive(self) -> bool:
        return time.monotonic() < self._stalled_at


@dataclass(frozen=True)
class Dependencies:
    client: KubeClient
    """Refuses to write once the component's Lease is lost."""
    cluster: Cluster
    registry: CollectorRegistry
    events: EventRecorder
    heartbeat: Heartbeat
    followed_levels: Collection[Reach] = ()
    """Those of the cluster and the Namespace that this process may read."""


class Component(Protocol):
    """Built once the caches are full and its Lease is held, so it starts from what they already contain."""

    @property
    def is_ready(self) -> bool: ...

    async def run(self) -> None:
        """Works until cancelled."""

    async def drain(self) -> None:
        """Called on SIGTERM while `run` still runs. It is given `DRAIN_SECONDS`."""


DRAIN_SECONDS = 20.0


@dataclass(frozen=True)
class ComponentSpec:
    name: str
    build: Callable[[Any, Dependencies], Component]
    """Takes the component's own settings."""
    event_source: str
    extras: Extras = Extras.NONE
    lease_name: str = ""
    """Empty if any number of replicas work side by side."""
