"""The objects of the benchmarks' clusters. A pod is about 5.7 KB as the API server serves it."""

import random
import time
import uuid
from dataclasses import dataclass, field
from functools import cache, lru_cache

import msgspec

from podfit.sandbox import objects
from podfit.sandbox.container import timestamp
from podfit.sandbox.metrics_api import PodUsage
from podfit.sandbox.objects import Json
from recommender.controller import status
from recommender.estimators.hints import plan_hints, templates_of
from recommender.estimators.percentile import recommend
from recommender.history import checkpoint
from recommender.history.aggregate import History
from recommender.history.tuning import Tuning
from recommender.settings import Settings
from vpa_core.api.codec import convert, decode, encode
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds

PODS_PER_NODE = 50

_DISTINCT_HISTORIES = 50
_HISTORY_SECONDS = 8 * 86400
_MINUTES_PER_SAMPLE = 10
_MEBIBYTE = 2**20
_CHANCE = random.Random(0)
_PROBE = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10}
_CONTAINER = objects.container(
    cpu="300m",
    memory="520Mi",
    ports=[{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
    env=[{"name": f"SETTING_{n}", "value": f"the-value-of-setting-{n}"} for n in range(6)],
    volumeMounts=[{"name": "config", "mountPath": "/etc/app", "readOnly": True}],
    readinessProbe=_PROBE,
)
_VOLUMES = [{"name": "config", "configMap": {"name": "app-config", "defaultMode": 420}}]
_TOLERATIONS = [
    {
        "key": f"node.kubernetes.io/{taint}",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 300,
    }
    for taint in ("not-ready", "unreachable")
]
_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


@dataclass
class App:
    """A Deployment at one revision, with all that belongs to it."""

    number: int
    namespace: str
    replicas: int = 2
    revision: int = 0
    container: Json = field(default_factory=lambda: _CONTAINER)

    @property
    def name(self) -> str:
        return f"service-{self.number}"

    @property
    def pod_names(self) -> list[str]:
        return [f"{self._replica_set_name}-{replica:05x}" for replica in range(self.replicas)]

    def deployment(self) -> Json:
        return self._workload("Deployment", self.name)

    def replica_set(self) -> Json:
        return owned_by(self._workload("ReplicaSet", self._replica_set_name), "Deployment", self.name)

    def new_pod(self) -> Json:
        """As its ReplicaSet submits it."""
        pod = objects.manifest("v1", "Pod", "") | self._template()
        pod["metadata"] |= {"namespace": self.namespace, "generateName": f"{self._replica_set_name}-"}
        return owned_by(pod, "ReplicaSet", self._replica_set_name)

    def pods(self) -> list[Json]:
        """Bound to their nodes, and running."""
        pods = []
        for replica, name in enumerate(self.pod_names):
            pod = self.new_pod()
            pod["metadata"]["name"] = name
            pod["spec"]["nodeName"] = f"node-{(self.number * self.replicas + replica) // PODS_PER_NODE}"
            pods.append(pod | {"status": _running(int(time.time()), self.container)})
        return pods

    def vpa(self, **options: Json | list[Json]) -> Json:
        """With the status that the recommender gives its checkpoint."""
        vpa = objects.vpa(self.name)
        vpa["spec"] |= options
        return self._placed(vpa | {"status": _past(self.number % _DISTINCT_HISTORIES)[1]})

    def checkpoint(self) -> Json:
        kind, spec = kinds.CHECKPOINT, {"vpaObjectName": self.name, "containerName": "app"}
        stored = _past(self.number % _DISTINCT_HISTORIES)[0]
        return self._placed(
            objects.manifest(kind.api_version, kind.name, f"{self.name}-app", spec=spec, status=stored)
        )

    @property
    def _replica_set_name(self) -> str:
        return f"{self.name}-{self._hash}"

    @property
    def _hash(self) -> str:
        return f"{0x7D4B9C6F8D + self.revision:x}"

    def _template(self) -> Json:
        labels = {"app": self.name, "pod-template-hash": self._hash, "team": self.namespace}
        spec = {"containers": [self.container], "volumes": _VOLUMES, "tolerations": _TOLERATIONS}
        return {"metadata": {"labels": labels, "annotations": {"prometheus.io/port": "8080"}}, "spec": spec}

    def _workload(self, kind: str, name: str) -> Json:
        selector = {"matchLabels": {"app": self.name}}
        spec = {"replicas": self.replicas, "selector": selector, "template": self._template()}
        return self._placed(objects.manifest("apps/v1", kind, name, spec=spec))

    def _placed(self, manifest: Json) -> Json:
        manifest["metadata"]["namespace"] = self.namespace
        return manifest


def apps(count: int, *, namespaces: int = 100, replicas: int = 2) -> list[App]:
    return [App(number, f"team-{number % namespaces}", replicas) for number in range(count)]


def nodes(pods: int) -> list[Json]:
    return [objects.node(f"node-{n}", "64", "256Gi") for n in range(pods // PODS_PER_NODE + 1)]


def owned_by(manifest: Json, kind: str, name: str) -> Json:
    uid = str(uuid.uuid5(uuid.NAMESPACE_DNS, name))
    owner = {"apiVersion": objects.API_VERSIONS[kind], "kind": kind, "name": name, "uid": uid}
    manifest["metadata"]["ownerReferences"] = [owner | {"controller": True, "blockOwnerDeletion": True}]
    return manifest


def usage(namespace: str, pod: str) -> PodUsage:
    return PodUsage(namespace, pod, {}, time.time(), {"app": _sample(_CHANCE)}, 15)


def _sample(chance: random.Random) -> dict[str, int]:
    cpu = int(200 * chance.lognormvariate(0, 0.3))
    return {"cpu": cpu, "memory": chance.randint(380 * _MEBIBYTE, 420 * _MEBIBYTE)}


@lru_cache(maxsize=1)
def _conditions(moment: str) -> list[Json]:
    """Shared, to keep a large synthetic cluster small."""
    return [{"type": kind, "status": "True", "lastTransitionTime": moment} for kind in _CONDITIONS]


def _running(since: int, container: Json) -> Json:
    moment = timestamp(since)
    running = {
        "name": container["name"],
        "image": container["image"],
        "imageID": f"busybox@sha256:{'5e' * 32}",
        "containerID": f"containerd://{'c4' * 32}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": moment}},
        "lastState": {},
        "resources": container["resources"],
        "allocatedResources": container["resources"]["requests"],
    }
    return {
        "phase": "Running",
        "startTime": moment,
        "conditions": _conditions(moment),
        "containerStatuses": [running],
    }


@cache
def _past(seed: int) -> tuple[Json, Json]:
    """Eight days of two replicas: the status of their checkpoint, and that of their VPA."""
    chance, tuning, now = random.Random(seed), Tuning(), int(time.time()) - 60
    history = History(tuning)
    for moment in range(now - _HISTORY_SECONDS, now, _MINUTES_PER_SAMPLE * 60):
        for pod in ("a", "b"):
            used = _sample(chance)
            history.add_cpu(pod, moment, used["cpu"], _MINUTES_PER_SAMPLE)
            history.add_memory(pod, moment, used["memory"], tuning)
    stored = encode(checkpoint.save(history, now)[0])
    vpa = convert(objects.vpa("any") | {"metadata": {"generation": 1}}, Vpa)
    restored = {"app": checkpoint.load(msgspec.Raw(stored), None, tuning)}
    settings = Settings()
    rules = settings.recommender_defaults().rules(vpa, ("app",))
    recommendation = recommend(restored, rules)
    templates = templates_of([convert(objects.pod("any", _CONTAINER), Pod)])
    hints = plan_hints(recommendation, restored, rules, templates, {}, settings.learning_period, now)
    conditions = (
        *status.basic_conditions(is_provided=True, has_pods=True, unsupported=""),
        *status.hint_conditions(recommendation, hints),
    )
    published = status.plan_status(vpa, recommendation, conditions, 0, now)
    return decode(stored, Json), decode(encode(published), Json)
