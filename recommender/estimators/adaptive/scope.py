"""Where the adaptive algorithm applies: only to resources whose resize is free and can be taken back."""

from collections.abc import Collection
from typing import Final, NamedTuple

from recommender.estimators.protocol import Workload
from recommender.history.aggregate import History
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY, RESOURCES
from vpa_core.api.sizing_context import SizingContext
from vpa_core.sizing.fit.qos import BURSTABLE, qos_class
from vpa_core.sizing.hpa import shared_metrics
from vpa_core.sizing.platform import resize_obstacle


class Exclusion(NamedTuple):
    """Why a resource keeps the classic numbers, as the Adaptive condition reports it."""

    reason: str
    message: str


NO_CHECKPOINTS: Final = Exclusion("NoCheckpoints", "--storage=prometheus has no place for the resize budget")


def exclusions(workload: Workload, now: float) -> dict[str, Exclusion]:
    """By resource, why it keeps the classic numbers. All replicas share a target, so one pod is enough."""
    histories, rules = workload.histories, workload.rules
    live = [pod for pod in workload.pods if pod.is_live]
    if everything := _for_all_resources(workload, live):
        return dict.fromkeys(RESOURCES, everything)

    # An HPA would answer every move of a request that it divides by.
    found = {
        metric.resource: Exclusion("HPAConflict", str(metric))
        for metric in shared_metrics(workload.vpa, workload.hpas)
    }
    for name in sorted(rules):
        if (history := histories.get(name)) and _was_killed(history, now - rules[name].tuning.retention):
            found.setdefault(MEMORY, Exclusion("OOMKilled", f"container {name} has run out of memory"))
    restarting = {
        (resource, container.name)
        for pod in live
        for container in pod.long_running
        if container.resize_policy and container.name in rules
        for resource in rules[container.name].resources
        if container.restarts_on(resource)
    }
    for resource, name in sorted(restarting):
        found.setdefault(resource, Exclusion("ResizeRestarts", f"a resize would restart container {name}"))
    return found


def _for_all_resources(workload: Workload, pods: Collection[Pod]) -> Exclusion | None:
    vpa, context = workload.vpa, SizingContext(server_version=workload.server_version)
    if not vpa.mode.resizes:
        return Exclusion("NotInPlace", f"update mode {vpa.mode} does not resize pods in place")
    if not pods:
        return Exclusion("NoPods", "there are no pods")
    for pod in pods:
        if obstacle := resize_obstacle(pod, context):
            return Exclusion("CannotResize", obstacle.message)
        if pod.spec.resources is not None:
            return Exclusion("PodLevelResources", "the pods set pod-level resources")
        # A Guaranteed pod's limits would have to follow its requests down.
        if (qos := qos_class(pod)) != BURSTABLE:
            return Exclusion("NotBurstable", f"the pods are {qos}, so requests cannot move without limits")
    return None


def _was_killed(history: History, since: float) -> bool:
    return history.floor is not None or any(kill.time > since for kill in history.kills.last.values())
