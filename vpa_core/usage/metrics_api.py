"""Reads PodMetrics from metrics.k8s.io."""

import contextlib
from collections.abc import Mapping

from vpa_core.api.codec import Malformed, decode
from vpa_core.api.meta import Key, Object, View
from vpa_core.api.quantity import MEMORY, NO_AMOUNTS, Amounts
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient

PodUsage = Mapping[str, Amounts]
"""By container."""


class _ContainerMetrics(View, frozen=True):
    name: str
    usage: Amounts = NO_AMOUNTS


class PodMetrics(Object, frozen=True):
    containers: tuple[_ContainerMetrics, ...] | None = None

    @property
    def usage(self) -> PodUsage:
        return {container.name: container.usage for container in self.containers or ()}


async def read_pod_usage(client: KubeClient, pod: Key) -> PodUsage:
    """Empty if the API has nothing on the pod."""
    metrics = await client.find(kinds.POD_METRICS.path(*pod), PodMetrics)
    return metrics.usage if metrics else {}


async def list_pod_usage(client: KubeClient, namespace: str) -> dict[Key, PodUsage]:
    """Of all namespaces if none is given. An unreadable item is left out."""
    usage = {}
    async for page in client.pages(kinds.POD_METRICS.path(namespace)):
        for item in page.items or ():
            with contextlib.suppress(Malformed):
                metrics = decode(item, PodMetrics)
                usage[metrics.key] = metrics.usage
    return usage


def working_set(usage: PodUsage) -> dict[str, int]:
    """Bytes of memory, by container."""
    return {container: used[MEMORY] for container, used in usage.items() if MEMORY in used}
