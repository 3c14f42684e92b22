"""Builds snapshots for the updater's pure plan, at a fixed time."""

import json

from msgspec.structs import replace

from podfit.sandbox import objects
from updater.plan.actions import Wait
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.snapshot import Snapshot
from vpa_core.api.codec import convert
from vpa_core.api.meta import Ref, api_time
from vpa_core.api.node import Node
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import parse_amount
from vpa_core.api.sizing_context import NodeInfo, SizingContext
from vpa_core.api.vpa import Vpa

NOW = 1_767_614_400.0  # a Monday, 12:00 UTC
OWNER = Ref("apps/v1", "ReplicaSet", "web-1")
# Nobody has resized the pod since podfit last did.
_GIVEN = {"podfit/given-size": {"checksum": 0, "generation": 2}}
LIMITS_TOO = [{"containerName": "*", "controlledValues": "RequestsAndLimits"}]
BUDGETED = Policy(skip_budget=False)


def ago(seconds):
    return api_time(NOW - seconds).isoformat()


def condition(kind, reason="", since=0, status="True", **fields):
    return {"type": kind, "status": status, "reason": reason, "lastTransitionTime": ago(since), **fields}


def oom(finished=60, ran=30, restarts=1, waiting=False):
    """Fields of a container's status."""
    kill = {"reason": "OOMKilled", "startedAt": ago(finished + ran), "finishedAt": ago(finished)}
    state = {"waiting": {"reason": "CrashLoopBackOff"}} if waiting else {"running": {}}
    return {"lastState": {"terminated": kill}, "state": state, "restartCount": restarts}


def pod(
    name="a",
    *,
    cpu="100m",
    memory="100Mi",
    actual=None,
    ready=True,
    age=3600,
    conditions=(),
    status=None,
    annotations=None,
    restart_for=(),
    owner=OWNER,
    deleted=False,
    **spec,
):
    """`actual` holds the sizes that the container still runs with."""
    container = objects.container(cpu=cpu, memory=memory, restart_for=restart_for)
    running = objects.resources(**{"cpu": cpu, "memory": memory, **(actual or {})})
    spec = {"nodeName": "node", "containers": [container], **spec}
    metadata = {
        "name": name,
        "namespace": "shop",
        "uid": f"{name}-uid",
        "generation": 2,
        "labels": {"app": "web"},
        "creationTimestamp": ago(age),
        "deletionTimestamp": ago(0) if deleted else None,
        "annotations": {
            k: v if isinstance(v, str) else json.dumps(v)
            for k, v in {**_GIVEN, **(annotations or {})}.items()
        },
        "ownerReferences": [
            {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "controller": True}
        ],
    }
    shown = {"phase": "Pending", "conditions": list(conditions)}
    if spec["nodeName"]:
        shown = {
            "phase": "Running",
            "startTime": ago(age),
            "conditions": [*conditions, condition("Ready", since=age, status=str(ready))],
            "containerStatuses": [
                {"name": "app", "resources": running, "state": {"running": {}}, **(status or {})}
            ],
        }
    return convert({"metadata": metadata, "spec": spec, "status": shown}, Pod)


def sizes_record(**size):
    return {"containers": {"app": objects.resources(**{"cpu": "100m", "memory": "100Mi", **size})}}


def resized(seconds_ago, watched=True, rescue=None, **before):
    """The annotation that a resize leaves."""
    record = {"at": int(NOW - seconds_ago), "before": sizes_record(**before), "watched": watched}
    return {"podfit/last-resize": record | ({"restartsAtRescue": rescue} if rescue else {})}


def vpa(mode="InPlaceOrRecreate", *, cpu="200m", memory="100Mi", bounds=None, annotations=None, **options):
    annotations = {k: v if isinstance(v, str) else json.dumps(v) for k, v in (annotations or {}).items()}
    manifest = objects.vpa("web", mode, annotations=annotations, **options)
    entry = objects.recommendation(cpu=cpu, memory=memory) | (bounds or {})
    return convert(manifest | {"status": {"recommendation": {"containerRecommendations": [entry]}}}, Vpa)


def replace_target(the_vpa, **target):
    return replace(the_vpa, status=vpa(**target).status)


def room(name="node", cpu="4", free_cpu=None, spec=None, **fields):
    node = convert(objects.node(name, cpu) | {"spec": spec or {}}, Node)
    usable = {resource: node.status.allocatable[resource] for resource in ("cpu", "memory")}
    return {name: NodeInfo(node, usable | {"cpu": parse_amount("cpu", free_cpu or cpu)}, usable, **fields)}


def plan(the_vpa, *pods, replicas=None, policy=None, nodes=None, now=NOW, version=(1, 34), **snapshot):
    wanted = replicas or sum(pod.is_live for pod in pods)
    sizing_context = SizingContext(nodes=nodes or {}, replicas=wanted, pods=pods, server_version=version)
    snapshot |= {"wanted": wanted, "replicas": {OWNER: wanted}}
    return plan_workload(
        Snapshot(vpa=the_vpa, pods=pods, sizing_context=sizing_context, **snapshot), policy or Policy(), now
    )


def outcomes(the_plan):
    """By pod name: "Resize", "Evict", "GiveUp", or the reason for a wait."""
    return {
        step.pod.metadata.name: step.reason.value if isinstance(step, Wait) else type(step).__name__
        for step in the_plan.steps
    }


def step_for(the_plan, name="a"):
    return next(step for step in the_plan.steps if step.pod.metadata.name == name)


def settled(name="z", **options):
    """A sibling that already has the usual target."""
    return pod(name, cpu="200m", **options)
