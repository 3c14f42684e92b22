"""What a server of a given version can do to a running pod."""

import re
from typing import Final

from vpa_core.api.node import Node
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import RESOURCES
from vpa_core.api.sizing_context import SizingContext
from vpa_core.sizing.layout import NO_SIZE, POD, layout_of
from vpa_core.sizing.result import Adjustment, Reason

RESIZE: Final = (1, 33)
LOWER_MEMORY_LIMITS: Final = (1, 34)
POD_LEVEL_RESOURCES: Final = (1, 34)
POD_LEVEL_RESIZE: Final = (1, 36)
LATE_POD_LEVEL_DEFAULTS: Final = (1, 37)
"""From here on, the server fills in `spec.resources` after the webhooks, from the containers as sized."""

_POD_LEVEL_FEATURE = "InPlacePodLevelResourcesVerticalScaling"
_VERSION = re.compile(r"v(\d{1,4})\.(\d{1,4})")


def resize_obstacle(pod: Pod, context: SizingContext) -> Adjustment | None:
    """Why this pod cannot be resized at all."""
    version = context.server_version
    if version < RESIZE:
        return Adjustment(Reason.UNSUPPORTED_PLATFORM, "Kubernetes resizes pods in place only from 1.33")
    if "windows" in (pod.spec.os.name, pod.spec.node_selector.get("kubernetes.io/os")):
        return Adjustment(Reason.UNSUPPORTED_PLATFORM, "Windows pods cannot be resized in place")
    if pod.spec.resources is not None and version < POD_LEVEL_RESIZE:
        message = "Kubernetes resizes pods with pod-level resources only from 1.36"
        return Adjustment(Reason.POD_LEVEL_RESOURCES, message)
    if (info := context.nodes.get(pod.spec.node_name)) and (obstacle := kubelet_obstacle(pod, info.node)):
        return obstacle
    running = next((status for status in pod.status.container_statuses if status.state.running), None)
    if running and running.resources is None:
        return Adjustment(Reason.UNSUPPORTED_PLATFORM, "the pod's kubelet does not support in-place resize")
    return None


def kubelet_obstacle(pod: Pod, node: Node) -> Adjustment | None:
    """Why this node could not resize the pod. A kubelet may be older than the server."""
    features = node.status.declared_features
    if pod.spec.resources is None or _POD_LEVEL_FEATURE in features:
        return None
    # Where features are not declared at all, only the version tells.
    version = _VERSION.match(node.status.node_info.kubelet_version)
    if not features and (version is None or tuple(map(int, version.groups())) >= POD_LEVEL_RESIZE):
        return None
    message = f"the kubelet of node {node.metadata.name} cannot resize pods with pod-level resources"
    return Adjustment(Reason.POD_LEVEL_RESOURCES, message)


def restarted_containers(before: Pod, after: Pod) -> frozenset[str]:
    """The containers that this resize restarts, if only because they inherit the pod-level limit."""
    restarted: set[str] = set()
    for resource in RESOURCES:
        restarting = [container.name for container in before.long_running if container.restarts_on(resource)]
        if not restarting:
            continue
        old, new = layout_of(before, resource), layout_of(after, resource)
        pod_limit_moves = old.get(POD, NO_SIZE).limit != new.get(POD, NO_SIZE).limit
        restarted.update(
            n for n in restarting if old[n] != new[n] or (pod_limit_moves and old[n].limit is None)
        )
    return frozenset(restarted)
