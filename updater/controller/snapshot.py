"""Takes the snapshot of one VPA from the caches."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from msgspec.structs import replace

from updater.plan.snapshot import Neighbour, Snapshot, Webhook
from vpa_core.api.meta import Key, Ref
from vpa_core.api.pod import Pod
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa, controlling_vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.cluster.lookups import watched_kind

WorkingSets = Mapping[str, Mapping[str, int]]


def controlled_pods(cluster: Cluster, vpa: Vpa) -> list[Pod]:
    """Of the pods under the VPA's target, those that no other VPA has a better claim to."""
    pods = cluster.pods.pods_of(vpa)
    one_of_each_owner = {pod.metadata.controller: pod for pod in pods}
    ours = {
        owner
        for owner, pod in one_of_each_owner.items()
        if (controlling_vpa(cluster.pods.vpas_of(pod)) or vpa).key == vpa.key
    }
    return pods if len(ours) == len(one_of_each_owner) else [p for p in pods if p.metadata.controller in ours]


def take_snapshot(
    cluster: Cluster,
    vpa: Vpa,
    pods: Sequence[Pod],
    webhook: Webhook,
    working_sets: WorkingSets,
    has_unseen_write: Callable[[Pod], bool] = lambda _: False,
) -> Snapshot:
    """It reads the caches lazily, so it is valid only until the next await."""
    namespace = vpa.metadata.namespace
    context = cluster.sizing_context(pods[0], vpa) if pods else SizingContext(hpas=cluster.hpas_of(vpa))
    owners = {pod.metadata.controller for pod in pods}
    group_names = {pod.spec.scheduling_group.pod_group_name for pod in pods}
    return Snapshot(
        vpa=vpa,
        pods=pods,
        sizing_context=replace(context, pods=pods),
        wanted=_replicas(cluster, namespace, cluster.owners.target_of(vpa)),
        replicas={owner: n for owner in owners if (n := _replicas(cluster, namespace, owner)) is not None},
        pdbs=tuple(cluster.pdbs.in_namespace(namespace)),
        pod_groups={
            name: group for name in group_names if (group := cluster.pod_groups.get(Key(namespace, name)))
        },
        webhook=webhook,
        working_sets=working_sets,
        neighbours=cache(partial(_neighbours, cluster, has_unseen_write)),
    )


def _replicas(cluster: Cluster, namespace: str, owner: Ref | None) -> int | None:
    workload = cluster.owners.get(namespace, owner) if owner else None
    if workload is None:
        # A built-in owner that is not in the cache is retired or deleted, and will replace nothing.
        return 0 if owner and watched_kind(owner) else None
    return workload.replicas


def _neighbours(cluster: Cluster, has_unseen_write: Callable[[Pod], bool], node: str) -> list[Neighbour]:
    pods = filter(None, map(cluster.pods.get, cluster.node_load.pods_on(node)))
    claimed = ((pod, controlling_vpa(cluster.pods.vpas_of(pod))) for pod in pods if pod.is_live)
    return [
        Neighbour(pod, vpa, has_unseen_write(pod), cluster.hpas_of(vpa))
        for pod, vpa in claimed
        if vpa and vpa.mode.resizes
    ]
