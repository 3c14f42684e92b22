"""Live reads of owners that no watch covers: custom kinds, and objects that the cache has not seen yet."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec.structs import replace

from vpa_core.api.levels import Holder
from vpa_core.api.meta import Ref, View
from vpa_core.api.workload import Workload
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.kinds import WORKLOAD_KINDS, Kind, discovery_path
from vpa_core.kube.queue import WorkQueue

T = TypeVar("T")

_ANSWER_SECONDS = 60
_FAILURE_SECONDS = 5
_UNUSED_SECONDS = 600
_DISCOVERY_SECONDS = 300
_WORKERS = 8


class _ApiResource(View, frozen=True):
    name: str
    kind: str = ""
    namespaced: bool = True


class ApiResources(View, frozen=True):
    resources: tuple[_ApiResource, ...] = ()


@dataclass(slots=True)
class Lookup:
    workload: Workload | None = None
    error: ApiError | None = None
    fresh_until: float = 0.0
    used_at: float = 0.0
    answered: asyncio.Event = field(default_factory=asyncio.Event)


def watched_kind(ref: Ref) -> Kind | None:
    kind = WORKLOAD_KINDS.get(ref.kind)
    return kind if kind and (ref.api_version == kind.api_version or ref.group == kind.group) else None


class Lookups:
    """One read serves every caller. A stale answer is served while the next is fetched."""

    def __init__(self, client: KubeClient, on_change: Callable[[str, Ref], None]) -> None:
        self._client = client.urgent().within(10)
        self._on_change = on_change
        self._lookups: dict[tuple[str, Ref], Lookup] = {}
        self._discovered: dict[str, tuple[float, ApiResources]] = {}
        # Apart, so that slow custom kinds never hold up the ReplicaSet that a new pod waits for.
        self._built_in = WorkQueue[tuple[str, Ref]]("owners")
        self._custom = WorkQueue[tuple[str, Ref]]("custom owners")

    def peek(self, namespace: str, ref: Ref) -> Workload | None:
        lookup = self._lookups.get((namespace, ref))
        return lookup.workload if lookup else None

    def want(self, namespace: str, ref: Ref) -> Lookup:
        lookup = self._lookups.get((namespace, ref)) or self._lookups.setdefault((namespace, ref), Lookup())
        lookup.used_at = time.monotonic()
        if lookup.used_at >= lookup.fresh_until:
            lookup.fresh_until = float("inf")
            lookup.answered.clear()
            self._queue_for(ref).add((namespace, ref))
        return lookup

    def forget(self, namespace: str, ref: Ref) -> None:
        """For an object that the watch has caught up with. The old answer would outlive its deletion."""
        lookup = self._lookups.get((namespace, ref))
        if lookup and lookup.answered.is_set():
            del self._lookups[namespace, ref]

    async def settle(self) -> None:
        await self._built_in.join()
        await self._custom.join()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for queue in (self._built_in, self._custom):
                tasks.create_task(queue.run(self._refresh, _WORKERS))
            while True:
                await asyncio.sleep(_UNUSED_SECONDS)
                oldest = time.monotonic() - _UNUSED_SECONDS
                self._lookups = {key: entry for key, entry in self._lookups.items() if entry.used_at > oldest}

    def _queue_for(self, ref: Ref) -> WorkQueue[tuple[str, Ref]]:
        return self._built_in if watched_kind(ref) else self._custom

    async def _refresh(self, key: tuple[str, Ref]) -> None:
        lookup = self._lookups.get(key)
        if lookup is None:
            return
        before = (lookup.workload, str(lookup.error))
        try:
            lookup.workload, lookup.error = await self._read(*key), None
        except ApiError as error:
            lookup.error = error
            if error.is_transient:
                self._queue_for(key[1]).add_after(key, _FAILURE_SECONDS)
            else:
                lookup.workload = None
        lookup.fresh_until = time.monotonic() + (_FAILURE_SECONDS if lookup.error else _ANSWER_SECONDS)
        lookup.answered.set()
        if before != (lookup.workload, str(lookup.error)):
            self._on_change(*key)

    async def _read(self, namespace: str, ref: Ref) -> Workload:
        if kind := watched_kind(ref):
            return await self._client.get(kind.path(namespace, ref.name), Workload)
        kind = await self._discover(ref)
        # Either may be forbidden or broken. The Scale gives replicas; only the object names its owner.
        # Its spec may have any shape, so only its metadata is read.
        scale, bare = await asyncio.gather(
            self._attempt(kind.path(namespace, ref.name, "scale"), Workload),
            self._attempt(kind.path(namespace, ref.name), Holder),
        )
        if isinstance(bare, ApiError) and bare.is_transient:
            raise bare  # the Scale alone would pass for an object that has lost its owner
        if isinstance(scale, Workload):
            return replace(scale, metadata=bare.metadata) if isinstance(bare, Holder) else scale
        if isinstance(bare, Holder):
            return Workload(metadata=bare.metadata)
        raise scale if bare.is_unauthorized else bare

    async def _attempt(self, path: str, model: type[T]) -> T | ApiError:
        try:
            return await self._client.get(path, model)
        except ApiError as error:
            return error

    async def _discover(self, ref: Ref) -> Kind:
        fresh_until, served = self._discovered.get(ref.api_version, (0.0, ApiResources()))
        if time.monotonic() >= fresh_until or not any(r.kind == ref.kind for r in served.resources):
            served = await self._client.find(discovery_path(ref.api_version), ApiResources) or ApiResources()
            self._discovered[ref.api_version] = (time.monotonic() + _DISCOVERY_SECONDS, served)
        for resource in served.resources:
            if resource.kind == ref.kind and "/" not in resource.name:
                return Kind(ref.api_version, ref.kind, resource.name, resource.namespaced)
        raise ApiError(404, f"the API server has no kind {ref.kind!r} in {ref.api_version!r}")
