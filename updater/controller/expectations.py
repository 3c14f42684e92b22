"""The updater's own writes that the caches do not show yet. Without them, a budget could be spent twice."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from updater.clock import Clock
from vpa_core.api.meta import Object, annotated, api_time
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster

T = TypeVar("T", bound=Object)


class Expectations:
    """Everything is keyed by UID, and goes when its object leaves the cache."""

    def __init__(self, cluster: Cluster, clock: Clock) -> None:
        self._cluster = cluster
        self._clock = clock
        self._written: dict[str, Object] = {}
        self._gone: set[str] = set()
        self._evictions: dict[str, Callable[[], None]] = {}
        self._unsaved: dict[str, dict[str, str | None]] = {}
        cluster.pods.subscribe(self._on_change)
        cluster.pods.subscribe(self._confirm_eviction)
        cluster.vpas.subscribe(self._on_change)

    def pod(self, cached: Pod) -> Pod:
        """As the cache will show it."""
        pod = self._newest(cached)
        if pod.metadata.uid in self._gone and pod.metadata.deletion_timestamp is None:
            return replace(pod, metadata=replace(pod.metadata, deletion_timestamp=api_time(self._clock())))
        return pod

    def vpa(self, cached: Vpa) -> Vpa:
        return self.with_unsaved(self._newest(cached))

    def with_unsaved(self, vpa: Vpa) -> Vpa:
        """Also with what it inherits now, which an answer of the API server lacks."""
        if vpa is not self._cluster.vpas.get(vpa.key):
            vpa = self._cluster.vpas.complete(vpa)
        if unsaved := self._unsaved.get(vpa.metadata.uid):
            return annotated(vpa, unsaved)
        return vpa

    def is_behind(self, cached: Pod) -> bool:
        return cached.metadata.uid in self._written

    def expect(self, item: T) -> T:
        """Takes the answer to a write or to a live read, and returns it."""
        cached = self._cached(item)
        if cached and _version(item) > _version(self._newest(cached)):
            self._written[item.metadata.uid] = item
        return item

    def expect_deletion(self, pod: Pod) -> None:
        if self._cached(pod):
            self._gone.add(pod.metadata.uid)

    def expect_eviction(self, pod: Pod, on_seen: Callable[[], None]) -> None:
        """The reply may be lost, so `on_seen` is called if the watch shows that the eviction worked."""
        if self._cached(pod):
            self._evictions[pod.metadata.uid] = on_seen

    def forget_eviction(self, pod: Pod) -> None:
        """A later eviction, as by a drain, is then not taken for ours."""
        self._evictions.pop(pod.metadata.uid, None)

    def keep_unsaved(self, vpa: Vpa, annotations: Mapping[str, str | None]) -> None:
        """For annotations that we may not write. They apply for as long as this process lives."""
        if self._cached(vpa):
            self._unsaved.setdefault(vpa.metadata.uid, {}).update(annotations)

    def drop_unsaved(self, vpa: Vpa, annotations: Mapping[str, str | None]) -> None:
        """Writes are accepted again, so what was kept in their place must not hide them."""
        for key in annotations:
            self._unsaved.get(vpa.metadata.uid, {}).pop(key, None)

    def _cached(self, item: Object) -> Object | None:
        store = self._cluster.pods if isinstance(item, Pod) else self._cluster.vpas
        cached = store.get(item.key)
        return cached if cached and cached.metadata.uid == item.metadata.uid else None

    def _newest(self, cached: T) -> T:
        written = self._written.get(cached.metadata.uid)
        return written if isinstance(written, type(cached)) else cached

    def _confirm_eviction(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None or (new and new.metadata.deletion_timestamp is None):
            return
        on_seen = self._evictions.pop(pod.metadata.uid, None)
        disruption = pod.condition("DisruptionTarget") if on_seen else None
        if on_seen and disruption and disruption.reason == "EvictionByEvictionAPI":
            on_seen()

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        if new is not None:
            written = self._written.get(new.metadata.uid)
            if written and _version(new) >= _version(written):
                del self._written[new.metadata.uid]
        elif old is not None:
            self._gone.discard(old.metadata.uid)
            self._written.pop(old.metadata.uid, None)
            self._unsaved.pop(old.metadata.uid, None)


def _version(item: Object) -> int:
    """The versions of one object are whole numbers that only rise."""
    return int(item.metadata.resource_version)
