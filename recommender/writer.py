"""The one way by which the recommender changes VPAs and checkpoints."""

from dataclasses import dataclass, replace
from typing import Self

from vpa_core.api.vpa import Vpa, VpaStatus
from vpa_core.kube.client import KubeClient
from vpa_core.kube.status import write_status


@dataclass(frozen=True, slots=True)
class Writer:
    """In a dry run it sends nothing. Each method returns whether it sent its request."""

    client: KubeClient
    dry_run: bool

    def urgent(self) -> Self:
        return replace(self, client=self.client.urgent())

    async def send(
        self, method: str, path: str, body: object, content_type: str = "application/json"
    ) -> bool:
        if not self.dry_run:
            await self.client.request(method, path, body, content_type)
        return not self.dry_run

    async def write_status(self, vpa: Vpa, status: VpaStatus) -> bool:
        if not self.dry_run:
            await write_status(self.client, vpa, status)
        return not self.dry_run
