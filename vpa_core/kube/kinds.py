"""The API resources that podfit uses, and their URLs."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True, slots=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        within = ("namespaces", namespace) if namespace and self.namespaced else ()
        parts = (quote(part, safe="") for part in (*within, self.plural, name, subresource) if part)
        return f"{discovery_path(self.api_version)}/{'/'.join(parts)}"

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


def discovery_path(api_version: str) -> str:
    group, _, version = api_version.rpartition("/")
    version = quote(version, safe="")
    return f"/apis/{quote(group, safe='')}/{version}" if group else f"/api/{version}"


POD = Kind("v1", "Pod", "pods")
NODE = Kind("v1", "Node", "nodes", namespaced=False)
NAMESPACE = Kind("v1", "Namespace", "namespaces", namespaced=False)
EVENT = Kind("v1", "Event", "events")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
SECRET = Kind("v1", "Secret", "secrets")
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
REPLICATION_CONTROLLER = Kind("v1", "ReplicationController", "replicationcontrollers")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets")
JOB = Kind("batch/v1", "Job", "jobs")
CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs")
PDB = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
HPA = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
SCALED_OBJECT = Kind("keda.sh/v1alpha1", "ScaledObject", "scaledobjects")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
POD_METRICS = Kind("metrics.k8s.io/v1beta1", "PodMetrics", "pods")
VPA = Kind("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "verticalpodautoscalers")
CHECKPOINT = Kind(
    "autoscaling.k8s.io/v1", "VerticalPodAutoscalerCheckpoint", "verticalpodautoscalercheckpoints"
)
WEBHOOK_CONFIGURATION = Kind(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
    namespaced=False,
)

WORKLOAD_KINDS = {
    kind.name: kind
    for kind in (DEPLOYMENT, REPLICA_SET, STATEFUL_SET, DAEMON_SET, REPLICATION_CONTROLLER, JOB, CRON_JOB)
}
