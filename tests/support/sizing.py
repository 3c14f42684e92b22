"""Views for sizing tests, from the sandbox's builders. Sizes read "request" or "request/limit"."""

from msgspec.structs import replace

from podfit.sandbox import objects
from vpa_core.api.codec import convert
from vpa_core.api.meta import Annotations, OwnerReference, api_time
from vpa_core.api.namespace_limits import LimitRange, ResourceQuota
from vpa_core.api.node import Node
from vpa_core.api.pod import ContainerState, ContainerStatus, Pod, PodStatus, Running, Terminated
from vpa_core.api.quantity import Amounts, format_amount
from vpa_core.api.sizing_context import NodeInfo, SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.create import size_new_pod
from vpa_core.sizing.fit.quota import usage
from vpa_core.sizing.options import SizingOptions

OPTIONS = SizingOptions()
MIB = 2**20
LIMITS_TOO = {"controlledValues": "RequestsAndLimits"}


def box(cpu="100m", memory="100Mi", name="app", **fields):
    return objects.container(name, cpu=cpu, memory=memory, **fields)


def sidecar(cpu="10m", memory="10Mi", name="proxy", **fields):
    return box(cpu, memory, name, restartPolicy="Always", **fields)


def pod(*containers, name="web-0", annotations=None, **spec):
    return convert(objects.pod(name, *containers, metadata={"annotations": annotations or {}}, **spec), Pod)


def target(cpu=None, memory=None, name="app", **bounds):
    amounts = {resource: size for resource, size in (("cpu", cpu), ("memory", memory)) if size}
    return objects.recommendation(name, **amounts) | bounds


def vpa(*entries, mode="InPlaceOrRecreate", policy=None, policies=(), boost=None, conditions=(), **fields):
    """`policy` is the `*` entry, and `boost` a factor or a quantity."""
    policies = [*policies, {"containerName": "*", **policy}] if policy else policies
    if boost is not None:
        fields["startupBoost"] = objects.boost(boost)
    status = {"recommendation": {"containerRecommendations": list(entries)}, "conditions": list(conditions)}
    return convert(objects.vpa("web", mode, policies=policies, **fields) | {"status": status}, Vpa)


def limit_range(type="Container", **rule):
    """With the defaults that the API server adds."""
    if type == "Container":
        rule["default"] = rule.get("max", {}) | rule.get("default", {})
        rule["defaultRequest"] = rule.get("min", {}) | rule["default"] | rule.get("defaultRequest", {})
    return convert(objects.limit_range(type=type, **rule), LimitRange)


def quota(hard, used=None, **spec):
    status = {"hard": hard, "used": dict.fromkeys(hard, "0") | (used or {})}
    return convert(objects.quota(hard, **spec) | {"status": status}, ResourceQuota)


def used_by(pods, names):
    """A quota's `status.used`."""
    totals = {name: sum(usage(view, name) for view in pods) for name in names}
    return {name: f"{int(total * (1 if 'cpu' in name else 1000))}m" for name, total in totals.items()}


def node(name="node-a", cpu="4", memory="8Gi", *, free=None, lowest_priority=None, capacity=None, pool=None):
    manifest = objects.node(name, cpu, memory, pool=pool)
    manifest["status"]["capacity"] = capacity or manifest["status"]["capacity"]
    view = convert(manifest, Node)
    usable = dict(view.status.allocatable)
    return NodeInfo(view, usable | dict(Amounts.parse(free)), usable, lowest_priority)


def around(*things, **fields):
    def all_of(kind):
        return [thing for thing in things if isinstance(thing, kind)]

    nodes = {room.node.metadata.name: room for room in all_of(NodeInfo)}
    return SizingContext(
        limit_ranges=all_of(LimitRange), quotas=all_of(ResourceQuota), nodes=nodes, pods=all_of(Pod), **fields
    )


def applied(sizing):
    """The pod as the API server stores it after the patch."""
    annotations = Annotations.kept({**sizing.pod.metadata.annotations, **sizing.annotations})
    return replace(sizing.pod, metadata=replace(sizing.pod.metadata, annotations=annotations))


def running(view, on="node-a", killed=()):
    """On a node whose kubelet has caught up with the spec. `killed` containers last ended in an OOM kill."""

    def statuses(containers):
        oom = ContainerState(terminated=Terminated("OOMKilled", 137))
        return tuple(
            ContainerStatus(
                container.name,
                state=ContainerState(running=Running()),
                last_state=oom if container.name in killed else ContainerState(),
                resources=container.resources,
            )
            for container in containers
        )

    status = PodStatus(
        "Running",
        container_statuses=statuses(view.spec.containers),
        init_container_statuses=statuses(view.sidecars),
    )
    return replace(view, spec=replace(view.spec, node_name=on), status=status)


def owned(view, kind="ReplicaSet"):
    owners = (OwnerReference("apps/v1", kind, "web", controller=True),)
    return replace(view, metadata=replace(view.metadata, owner_references=owners))


def terminating(view):
    return replace(view, metadata=replace(view.metadata, deletion_timestamp=api_time(0)))


def born(view, autoscaler, context=None, options=OPTIONS):
    """Sized by the webhook, and now running."""
    return running(applied(size_new_pod(view, autoscaler, context or around(), options)))


def shape(resources):
    """Such as "100m/200m 64Mi"."""

    def text(resource):
        amounts = (side.get(resource) for side in (resources.requests, resources.limits))
        request, limit = ("" if amount is None else format_amount(resource, amount) for amount in amounts)
        return f"{request}/{limit}" if limit else request or "-"

    return f"{text('cpu')} {text('memory')}"


def shapes(view):
    """Containers, then init containers, joined by commas."""
    return ", ".join(shape(c.resources) for c in view.spec.containers + view.spec.init_containers)


def reasons(sizing):
    return {note.reason for note in sizing.adjustments}
