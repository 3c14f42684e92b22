"""Where history outlives the process: in checkpoints, or in Prometheus."""

from typing import Protocol

from vpa_core.api.meta import Key


class Storage(Protocol):
    """A store of histories. It calls its `on_restored` with a VPA's key once that VPA's are in place."""

    async def run(self) -> None: ...

    async def settle(self) -> None:
        """Returns once history has been looked for, for every VPA asked for so far."""

    def restore(self, key: Key) -> None:
        """Have a newly tracked VPA's history loaded."""

    async def save_kills(self, key: Key) -> None:
        """Make a VPA's new OOM kills durable. Returns within about a second, whatever happens."""

    def save_soon(self, key: Key, container: str) -> None:
        """Queue a write of this history, whether or not it is due."""

    async def save_due(self) -> None:
        """Start this round's share of writes."""

    async def save_all(self) -> None: ...
