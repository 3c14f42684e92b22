"""Lays the settings of the cluster, the Namespace and the workload onto each cached VPA."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from vpa_core.api.levels import Holder, Level, Reach
from vpa_core.api.meta import Key, Ref
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.cluster.lookups import watched_kind
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import keep_trying
from vpa_core.kube.informer import Informer
from vpa_core.kube.kinds import Kind
from vpa_core.kube.store import Store
from vpa_core.log import get_logger
from vpa_core.policy.inherit import inheriting

log = get_logger(__name__)

_ASK_AGAIN_SECONDS = 60.0


class Sources(NamedTuple):
    """Where an install looks for the two widest levels."""

    config_map: Key | None = None
    reads_namespaces: bool = True


class Levels:
    """Subscribers of the VPAs see a change of a wider level as a change of each VPA that it covers."""

    def __init__(self, cluster: Cluster, sources_of: Callable[[str], Sources]) -> None:
        """`sources_of` takes a namespace: a command may look at those of several installs."""
        self._cluster = cluster
        self._sources_of = sources_of
        self.config_maps = Store[Holder](lambda holder: holder.has_settings)
        self.namespaces = Store[Holder](lambda holder: holder.has_settings)
        cluster.vpas.complete = lambda vpa: inheriting(vpa, self.above(vpa))
        self.config_maps.subscribe(partial(self._on_change, lambda _: cluster.vpas))
        self.namespaces.subscribe(
            partial(self._on_change, lambda changed: cluster.vpas.in_namespace(changed.metadata.name))
        )
        for kind, store in cluster.owners.stores.items():
            store.subscribe(partial(self._on_change, partial(self._vpas_of, kinds.WORKLOAD_KINDS[kind])))

    def above(self, vpa: Vpa) -> tuple[Level, ...]:
        """A custom kind is no level: it is not watched, and often only its Scale may be read."""
        namespace, target = vpa.metadata.namespace, self._cluster.owners.target_of(vpa)
        sources, levels = self._sources_of(namespace), []
        if holder := sources.config_map and self.config_maps.get(sources.config_map):
            levels.append(Level(Reach.CLUSTER, f"ConfigMap {holder.key}", holder.metadata.annotations))
        if sources.reads_namespaces and (holder := self.namespaces.get(("", namespace))):
            levels.append(Level(Reach.NAMESPACE, f"Namespace {namespace}", holder.metadata.annotations))
        workload = self._cluster.owners.cached(namespace, target) if watched_kind(target) else None
        if workload and workload.has_settings:
            levels.append(
                Level(Reach.WORKLOAD, f"{target.kind} {workload.key}", workload.metadata.annotations)
            )
        return tuple(levels)

    def refresh(self, vpas: Iterable[Vpa]) -> None:
        for vpa in list(vpas):
            if self.above(vpa) != vpa.inherited:
                self._cluster.vpas.put(vpa, is_news=True)

    def _vpas_of(self, kind: Kind, workload: Holder) -> list[Vpa]:
        ref = Ref(kind.api_version, kind.name, workload.metadata.name)
        return self._cluster.pods.vpas_above(workload.metadata.namespace, ref)

    def _on_change(
        self, covered_by: Callable[[Holder], Iterable[Vpa]], old: Holder | None, new: Holder | None
    ) -> None:
        before, after = (h.metadata.annotations if h and h.has_settings else None for h in (old, new))
        if before != after and (changed := new or old):
            self.refresh(covered_by(changed))


class LevelWatch:
    """Follows each of the two widest levels if it may be watched.

    Listing is not enough: upstream's roles let only the recommender list Namespaces, and the components must
    agree. A level that can no longer be read keeps its last settings, since one of them may be a pause.
    """

    def __init__(self, client: KubeClient, cluster: Cluster, config_map: Key) -> None:
        self._client = client
        self._cluster = cluster
        self._config_map = config_map
        self.levels = Levels(cluster, lambda _: Sources(config_map))
        self.followed: set[Reach] = set()
        self._settled = {Reach.CLUSTER: asyncio.Event(), Reach.NAMESPACE: asyncio.Event()}

    async def run(self) -> None:
        await self._cluster.synced.wait()
        levels, namespace = self.levels, Key("", self._cluster.scope.only)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(
                self._follow(Reach.CLUSTER, kinds.CONFIG_MAP, self._config_map, levels.config_maps)
            )
            tasks.create_task(self._follow(Reach.NAMESPACE, kinds.NAMESPACE, namespace, levels.namespaces))

    async def settle(self) -> None:
        for settled in self._settled.values():
            await settled.wait()

    async def _follow(self, reach: Reach, kind: Kind, key: Key, store: Store[Holder]) -> None:
        params = {"fieldSelector": f"metadata.name={key.name}"} if key.name else {}
        while not await self._may_watch(kind.path(key.namespace), params):
            if not self._settled[reach].is_set():
                what = f"{kind.name} {key}" if key.name else str(kind)
                log.warning(f"Settings in {what} are ignored, a pause too. Grant list and watch on it.")
                self._settled[reach].set()
            await asyncio.sleep(_ASK_AGAIN_SECONDS)
        informer = Informer(self._client, kind, Holder, store, namespace=key.namespace, params=params)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(informer.run())
            await informer.synced.wait()
            self.followed.add(reach)
            self._settled[reach].set()

    async def _may_watch(self, path: str, params: dict[str, str]) -> bool:
        async def attempt() -> None:
            await self._client.request("GET", path, params={**params, "limit": "1"})
            await self._client.try_watch(path, params)

        with suppress(ApiError):
            await keep_trying(attempt, "Waiting for the API server")
            return True
        return False
