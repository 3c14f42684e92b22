"""All the caches of one process."""

import asyncio
import time
from enum import Flag, auto
from typing import Any, TypeVar

from vpa_core.api.keda import ScaledObject, with_scaled_objects
from vpa_core.api.meta import Object
from vpa_core.api.namespace_limits import LimitRange, ResourceQuota
from vpa_core.api.neighbours import Hpa, Pdb, PodGroup
from vpa_core.api.node import Node
from vpa_core.api.pod import Pod
from vpa_core.api.scope import Scope
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa, controlling_vpa
from vpa_core.api.workload import Workload
from vpa_core.cluster.capabilities import find_pod_group_kind, read_server_version, serves
from vpa_core.cluster.lookups import watched_kind
from vpa_core.cluster.node_load import NodeLoad
from vpa_core.cluster.owners import Owners
from vpa_core.cluster.pods import PodIndex
from vpa_core.failure import Fatal
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import keep_trying
from vpa_core.kube.informer import Informer, advice_for
from vpa_core.kube.kinds import Kind
from vpa_core.kube.store import Index, Store, WritableStore

T = TypeVar("T", bound=Object)

_REDISCOVER_SECONDS = 300


class Extras(Flag):
    """Caches beyond VPAs, workloads and pods. Those not asked for stay empty."""

    NONE = 0
    SIZING_CONTEXT = auto()
    PDBS = auto()
    HPAS = auto()


class Cluster:
    def __init__(self, client: KubeClient, scope: Scope, extras: Extras = Extras.NONE) -> None:
        self._client = client
        self._extras = extras
        self.scope = scope
        self.watches_nodes = Extras.SIZING_CONTEXT in extras
        self.synced = asyncio.Event()
        self.server_version = (0, 0)
        self.vpas = Store[Vpa](self._is_in_scope)
        self.limit_ranges = Store[LimitRange](self._is_in_scope)
        self.quotas = Store[ResourceQuota](self._is_in_scope)
        self.hpas = Store[Hpa](self._is_in_scope)
        self.scaled_objects = Store[ScaledObject](self._is_in_scope)
        self.pdbs = Store[Pdb](self._is_in_scope)
        self.pod_groups = Store[PodGroup](self._is_in_scope)
        self.nodes = Store[Node]()
        self.node_load = NodeLoad(self.nodes)
        self.owners = Owners(client, scope)
        load = self.node_load if Extras.SIZING_CONTEXT in extras else None
        self.pods = PodIndex(scope, self.owners, self.vpas, load)
        self._hpas_by_target = Index(self.hpas, _scaled_by)
        self._scaled_objects_by_target = Index(self.scaled_objects, lambda item: _scaled_by(item.as_hpa()))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.owners.lookups.run())
            discovered = await self._wait_for_discovery()
            watches = {found.kind.name: (found.kind, tasks.create_task(found.run())) for found in discovered}
            # Pods come last, so that each finds its owners and its VPA in place.
            for stage in (self._informers(), [self._informer(kinds.POD, Pod, self.pods)]):
                for informer in stage:
                    tasks.create_task(informer.run())
                for informer in stage:
                    await informer.synced.wait()
            for informer in discovered:
                await informer.synced.wait()
            self.synced.set()
            while True:
                await asyncio.sleep(_REDISCOVER_SECONDS)
                for informer in await self._wait_for_discovery():
                    kind, watch = watches.get(informer.kind.name, (None, None))
                    if informer.kind != kind:
                        if watch:
                            # It shares the store, and would empty it once its API version is gone.
                            watch.cancel()
                        watches[informer.kind.name] = informer.kind, tasks.create_task(informer.run())

    async def load(self) -> list[Kind]:
        """Reads everything once, for a one-off command. Returns the optional kinds denied to it."""
        denied = []
        async with asyncio.TaskGroup() as tasks:
            lookups = tasks.create_task(self.owners.lookups.run())
            informers = [*await self._discover(), *self._informers()]
            for informer in (*informers, self._informer(kinds.POD, Pod, self.pods)):
                try:
                    await informer.list()
                except ApiError as error:
                    if not informer.can_do_without(error):
                        raise Fatal(advice_for(informer.kind, error)) from error
                    denied += [informer.kind] if error.status == 403 else []
            for vpa in self.vpas:
                self.owners.get(vpa.metadata.namespace, self.owners.target_of(vpa))
            await self.owners.lookups.settle()
            lookups.cancel()
        self.synced.set()
        return denied

    async def find_vpa(self, pod: Pod) -> Vpa | None:
        """The VPA that sizes a new pod, reading owners that the caches lack. The caller sets the deadline."""
        namespace = pod.metadata.namespace
        while not (vpas := self.pods.vpas_of(pod)) and self.vpas.in_namespace(namespace):
            unread = self.pods.unread_owner(pod)
            if unread is None:
                break
            lookup = self.owners.lookups.want(namespace, unread)
            await lookup.answered.wait()
            if lookup.workload is None:
                return controlling_vpa(self.pods.vpas_of(pod))
        return controlling_vpa(vpas)

    def hpas_of(self, vpa: Vpa) -> list[Hpa]:
        """Those that scale the VPA's target, or an owner of it."""
        namespace = vpa.metadata.namespace
        if not (self.hpas.in_namespace(namespace) or self.scaled_objects.in_namespace(namespace)):
            return []
        chain = self.owners.chain(namespace, self.owners.target_of(vpa))
        targets = [(namespace, ref.kind, ref.name) for ref in chain]
        return with_scaled_objects(
            (hpa for target in targets for hpa in self._hpas_by_target[target]),
            (scaled for target in targets for scaled in self._scaled_objects_by_target[target]),
        )

    def sizing_context(self, pod: Pod, vpa: Vpa | None) -> SizingContext:
        """What bounds the pod's size. It refers to the caches, so it is valid only until the next await."""
        namespace, owner = pod.metadata.namespace, pod.metadata.controller
        pods = self.pods.pods_of(vpa) if vpa else []
        target = self.owners.cached(namespace, self.owners.target_of(vpa)) if vpa else None
        wanted = _wanted_pods(target) or (owner and _wanted_pods(self.owners.cached(namespace, owner)))
        replicas = wanted or max(sum(pod.is_live for pod in pods), 1)
        surge = target.surge if target else 0
        if vpa and not watched_kind(self.owners.target_of(vpa)):
            surge = self.owners.surge(namespace, owner, replicas)
        return SizingContext(
            limit_ranges=tuple(self.limit_ranges.in_namespace(namespace)),
            quotas=tuple(self.quotas.in_namespace(namespace)),
            nodes=self.node_load.rooms(),
            hpas=self.hpas_of(vpa) if vpa else (),
            pod_group=self.pod_groups.get((namespace, pod.spec.scheduling_group.pod_group_name)),
            replicas=replicas,
            surge=surge,
            pods=pods,
            server_version=self.server_version,
            now=time.time(),
        )

    def _is_in_scope(self, item: Object) -> bool:
        return item.metadata.namespace in self.scope

    def _informer(
        self, kind: Kind, model: type[T], store: WritableStore[T], without: str = ""
    ) -> Informer[T]:
        return Informer(self._client, kind, model, store, namespace=self.scope.only, without=without)

    def _informers(self) -> list[Informer[Any]]:
        """Optional kinds are those that upstream's roles do not grant, and nodes for a namespaced role."""
        watch = self._informer
        informers: list[Informer[Any]] = [watch(kinds.VPA, Vpa, self.vpas)]
        for name, store in self.owners.stores.items():
            informers.append(watch(kinds.WORKLOAD_KINDS[name], Workload, store))
        if Extras.SIZING_CONTEXT in self._extras:
            informers += [
                watch(kinds.LIMIT_RANGE, LimitRange, self.limit_ranges),
                watch(kinds.RESOURCE_QUOTA, ResourceQuota, self.quotas, "sizes are not trimmed to quotas"),
                watch(kinds.NODE, Node, self.nodes, "sizes are not checked against nodes"),
            ]
        if self._extras & (Extras.SIZING_CONTEXT | Extras.HPAS):
            informers.append(watch(kinds.HPA, Hpa, self.hpas, "conflicts with HPAs go unnoticed"))
        if Extras.PDBS in self._extras:
            informers.append(watch(kinds.PDB, Pdb, self.pdbs, "a blocked eviction is found only by trying"))
        return informers

    async def _discover(self) -> list[Informer[Any]]:
        """For the kinds that only some clusters have."""
        client, watch = self._client, self._informer
        self.server_version = await read_server_version(client)
        found: list[Informer[Any]] = []
        if Extras.SIZING_CONTEXT in self._extras and (kind := await find_pod_group_kind(client)):
            found.append(watch(kind, PodGroup, self.pod_groups, "members of a PodGroup are never disrupted"))
        if self._extras & (Extras.SIZING_CONTEXT | Extras.HPAS) and await serves(client, kinds.SCALED_OBJECT):
            without = "the HPA of a paused ScaledObject is forgotten"
            found.append(watch(kinds.SCALED_OBJECT, ScaledObject, self.scaled_objects, without))
        return found

    async def _wait_for_discovery(self) -> list[Informer[Any]]:
        return await keep_trying(self._discover, "Waiting for the API server", retries=lambda _: True)


def _wanted_pods(workload: Workload | None) -> int | None:
    return workload.replicas or workload.spec.parallelism if workload else None


def _scaled_by(hpa: Hpa) -> tuple[str, str, str]:
    return hpa.metadata.namespace, hpa.spec.scale_target_ref.kind, hpa.spec.scale_target_ref.name
