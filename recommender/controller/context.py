"""What the parts of a running recommender share."""

from dataclasses import dataclass

from recommender.controller.registry import VpaRegistry
from recommender.metrics import Metrics
from recommender.policy import Defaults
from recommender.settings import Settings
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.client import KubeClient
from vpa_core.kube.events import EventRecorder
from vpa_core.runtime.component import Heartbeat


@dataclass(frozen=True, slots=True)
class Context:
    settings: Settings
    defaults: Defaults
    client: KubeClient
    cluster: Cluster
    events: EventRecorder
    heartbeat: Heartbeat
    metrics: Metrics
    registry: VpaRegistry
