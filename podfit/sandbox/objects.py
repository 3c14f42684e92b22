"""Compact builders of Kubernetes objects, as plain dicts.

Sizes read "request" or "request/limit": container(cpu="100m/200m", memory="64Mi").
"""

from collections.abc import Mapping, Sequence
from typing import Any

from podfit.sandbox.behaviour import SIMULATED_LABEL, annotations
from vpa_core.kube.kinds import WORKLOAD_KINDS

Json = dict[str, Any]

IMAGE = "busybox:1.37"
API_VERSIONS = {name: kind.api_version for name, kind in WORKLOAD_KINDS.items()}


def resources(cpu: str | None = None, memory: str | None = None) -> Json:
    result: Json = {}
    for name, size in (("cpu", cpu), ("memory", memory)):
        request, _, limit = (size or "").partition("/")
        if request:
            result.setdefault("requests", {})[name] = request
        if limit:
            result.setdefault("limits", {})[name] = limit
    return result


def container(
    name: str = "app",
    *,
    cpu: str | None = "100m",
    memory: str | None = "100Mi",
    restart_for: Sequence[str] = (),
    **fields: Any,
) -> Json:
    """`restart_for` names the resources whose resize policy is RestartContainer."""
    result = {"name": name, "image": IMAGE, "resources": resources(cpu, memory)}
    if restart_for:
        fields["resizePolicy"] = [
            {"resourceName": resource, "restartPolicy": "RestartContainer"} for resource in restart_for
        ]
    return result | fields


def template(
    name: str,
    *containers: Json,
    on: Json | None = None,
    behaviour: Mapping[str, object] | None = None,
    metadata: Json | None = None,
    **spec: Any,
) -> Json:
    """A pod template labelled app=`name`. Other keywords are fields of the pod's spec.

    `on` is a node from `node()`, and `behaviour` holds settings for the simulated kubelet.
    """
    metadata = metadata or {}
    if on:
        pool = on["spec"]["taints"][0]
        spec |= {"nodeSelector": {pool["key"]: pool["value"]}, "tolerations": [pool]}
    return {
        "metadata": {
            **metadata,
            "labels": {"app": name, **metadata.get("labels", {})},
            "annotations": {**annotations(**(behaviour or {})), **metadata.get("annotations", {})},
        },
        "spec": {"containers": list(containers or [container()]), **spec},
    }


def pod(name: str, *containers: Json, **options: Any) -> Json:
    result = template(name, *containers, **options)
    result["metadata"]["name"] = name
    return {"apiVersion": "v1", "kind": "Pod", **result}


def workload(kind: str, name: str, *containers: Json, replicas: int = 2, **options: Any) -> Json:
    """Any kind in API_VERSIONS. Takes the options of `template`. A CronJob runs every minute."""
    labels = {"app": name}
    if kind in ("Job", "CronJob"):
        options.setdefault("restartPolicy", "Never")
    pods = {"template": template(name, *containers, **options)}
    job = {"parallelism": replicas, "completions": replicas, **pods}
    replicated = {"replicas": replicas, "selector": {"matchLabels": labels}, **pods}
    specs = {
        "CronJob": {"schedule": "* * * * *", "jobTemplate": {"spec": job}},
        "DaemonSet": {"selector": {"matchLabels": labels}, **pods},
        "Deployment": replicated,
        "Job": job,
        "ReplicaSet": replicated,
        "ReplicationController": {**replicated, "selector": labels},
        "StatefulSet": {**replicated, "serviceName": name, "podManagementPolicy": "Parallel"},
    }
    return manifest(API_VERSIONS[kind], kind, name, spec=specs[kind])


def deployment(name: str, *containers: Json, **options: Any) -> Json:
    return workload("Deployment", name, *containers, **options)


def vpa(
    name: str,
    mode: str = "InPlaceOrRecreate",
    *,
    kind: str = "Deployment",
    target: str | None = None,
    policies: Sequence[Json] = (),
    update: Json | None = None,
    annotations: Mapping[str, str] | None = None,
    **spec: Any,
) -> Json:
    """A VPA for the workload of the same name. `update` adds to updatePolicy, other keywords to spec."""
    reference = {"apiVersion": API_VERSIONS.get(kind), "kind": kind, "name": target or name}
    spec = {"targetRef": reference, "updatePolicy": {"updateMode": mode, **(update or {})}, **spec}
    if policies:
        spec["resourcePolicy"] = {"containerPolicies": list(policies)}
    result = manifest("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", name, spec=spec)
    result["metadata"]["annotations"] = dict(annotations or {})
    return result


def boost(amount: int | str, seconds: int = 0) -> Json:
    """A startupBoost: a Factor for a number, a Quantity for text."""
    size = {"type": "Factor", "factor": amount}
    if isinstance(amount, str):
        size = {"type": "Quantity", "quantity": amount}
    return {"cpu": {**size, "durationSeconds": seconds}}


def recommendation(name: str = "app", **target: str) -> Json:
    """One container's entry, with both bounds at the target so that any other request is out of range."""
    fields = ("target", "lowerBound", "upperBound", "uncappedTarget")
    return {"containerName": name, **{field: dict(target) for field in fields}}


def node(name: str, cpu: str = "4", memory: str = "8Gi", *, pool: str | None = None, pods: int = 110) -> Json:
    """A simulated node. One in a `pool` is tainted, and takes only pods built with `on=` a node of it."""
    size = {"cpu": cpu, "memory": memory, "pods": str(pods)}
    status = {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}
    result = manifest("v1", "Node", name, spec={}, status=status)
    labels = {SIMULATED_LABEL: "true", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    if pool:
        labels["sandbox.podfit/pool"] = pool
        result["spec"]["taints"] = [{"key": "sandbox.podfit/pool", "value": pool, "effect": "NoSchedule"}]
    result["metadata"]["labels"] = labels
    return result


def pdb(name: str, **spec: Any) -> Json:
    selector = {"matchLabels": {"app": name}}
    return manifest("policy/v1", "PodDisruptionBudget", name, spec={"selector": selector, **spec})


def quota(hard: Mapping[str, str], name: str = "quota", **spec: Any) -> Json:
    return manifest("v1", "ResourceQuota", name, spec={"hard": dict(hard), **spec})


def limit_range(name: str = "limits", *, type: str = "Container", **rule: Json) -> Json:
    return manifest("v1", "LimitRange", name, spec={"limits": [{"type": type, **rule}]})


def manifest(api_version: str, kind: str, name: str, **fields: Any) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}
