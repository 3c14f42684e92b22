"""Live usage from metrics.k8s.io.

Unlike `vpa_core.usage`, it reads the time of each sample, and is tuned for reading every pod in each round.
"""

from datetime import datetime
from functools import lru_cache

from recommender.metrics import Metrics
from recommender.sources.outage import Outage
from recommender.sources.usage import Sample, Usage, read_amount
from vpa_core.api.codec import Malformed, decode
from vpa_core.api.duration import parse_duration
from vpa_core.api.meta import Key, View
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.cluster.caches import Cluster
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient, Page
from vpa_core.kube.errors import ApiError
from vpa_core.log import get_logger
from vpa_core.pacing import paced

log = get_logger(__name__)

# The pods of a node were measured together, and share their window.
_parse_window = lru_cache(maxsize=8192)(parse_duration)


class _Name(View, frozen=True):
    namespace: str
    name: str


class _ContainerUsage(View, frozen=True):
    name: str
    usage: dict[str, str | int | float] | None = None


class _PodUsage(View, frozen=True):
    metadata: _Name
    timestamp: datetime
    window: str = ""
    containers: tuple[_ContainerUsage, ...] | None = None


class MetricsApi:
    def __init__(self, *, client: KubeClient, cluster: Cluster, metrics: Metrics) -> None:
        self._client = client.urgent()
        self._pods = cluster.pods
        self._path = kinds.POD_METRICS.path(cluster.scope.only)
        self._metrics = metrics
        self._outage = Outage(
            "metrics.k8s.io", "Install metrics-server, or check `kubectl top pods`.", metrics.upstream
        )

    async def read(self) -> Usage:
        try:
            page = await self._client.get(self._path, Page)
        except ApiError as error:
            self._outage.failed(error)
            return {}
        self._outage.succeeded()
        usage: Usage = {}
        async for item in paced(page.items or ()):
            try:
                pod = decode(item, _PodUsage)
                key = Key(pod.metadata.namespace, pod.metadata.name)
                if self._pods.get(key):
                    # Unlike a Key or a list, plain tuples drop out of the garbage collector's searches.
                    usage[key.namespace, key.name] = tuple(_samples(pod))
            except (Malformed, ValueError) as error:
                self._metrics.skipped_samples.labels("Malformed").inc()
                log.warning("Skipping an unreadable item of metrics.k8s.io", error=error)
        return usage


def _samples(pod: _PodUsage) -> list[Sample]:
    time = pod.timestamp.timestamp()
    window = _parse_window(pod.window or "0")
    samples = []
    for container in pod.containers or ():
        used = container.usage or {}
        cpu, memory = read_amount(CPU, used.get(CPU)), read_amount(MEMORY, used.get(MEMORY))
        samples.append(Sample(container.name, time, window, cpu, memory))
    return samples
