"""Where history outlives the process: in checkpoints, or in Prometheus."""

from collections.abc import Callable
from dataclasses import dataclass

from recommender.controller.registry import VpaRegistry
from recommender.metrics import Metrics
from recommender.policy import Defaults
from recommender.settings import Settings
from recommender.writer import Writer
from vpa_core.api.meta import Key
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.client import KubeClient


@dataclass(kw_only=True)
class Storage:
    """A store of histories. One that is only read from leaves the `save` methods as they are."""

    settings: Settings
    defaults: Defaults
    client: KubeClient
    writer: Writer
    cluster: Cluster
    registry: VpaRegistry
    metrics: Metrics
    on_restored: Callable[[Key], None]
    """Gets a VPA's key once its histories are in place."""

    async def run(self) -> None:
        raise NotImplementedError

    async def settle(self) -> None:
        """Returns once history has been looked for, for every VPA asked for so far."""
        raise NotImplementedError

    def restore(self, key: Key) -> None:
        """Have a newly tracked VPA's history loaded."""
        raise NotImplementedError

    async def save_kills(self, key: Key) -> None:
        """Make a VPA's new OOM kills durable. Returns within about a second, whatever happens."""

    def save_soon(self, key: Key, container: str) -> None:
        """Queue a write of this history, whether or not it is due."""

    async def save_due(self) -> None:
        """Start this round's share of writes."""

    async def save_all(self) -> None:
        """Write all that is unsaved, and wait for it."""
