"""Live usage from metrics.k8s.io."""

from recommender.metrics import Metrics
from recommender.sources.outage import Outage
from recommender.sources.usage import Usage
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.log import get_logger
from vpa_core.usage.metrics_api import list_readings

log = get_logger(__name__)


class MetricsApi:
    def __init__(self, *, client: KubeClient, cluster: Cluster, metrics: Metrics) -> None:
        self._client = client.urgent()
        self._cluster = cluster
        self._metrics = metrics
        self._outage = Outage(
            "metrics.k8s.io", "Install metrics-server, or check `kubectl top pods`.", metrics.upstream
        )

    async def read(self) -> Usage:
        cluster = self._cluster
        try:
            usage = await list_readings(self._client, cluster.scope.only, cluster.pods.get, self._skip)
        except ApiError as error:
            self._outage.failed(error)
            return {}
        self._outage.succeeded()
        return usage

    def _skip(self, error: Exception) -> None:
        self._metrics.skipped_samples.labels("Malformed").inc()
        log.warning("Skipping an unreadable item of metrics.k8s.io", error=error)
