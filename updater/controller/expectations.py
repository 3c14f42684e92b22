"""What the updater knows that the caches do not show yet. Without it, a budget could be spent twice."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from updater.plan.reasons import Reason
from updater.plan.snapshot import Backoff
from vpa_core.api.meta import Annotations, Object, api_time
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster

T = TypeVar("T", bound=Object)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0


class Expectations:
    """Everything is keyed by UID, and goes when its object leaves the cache."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._written: dict[str, Object] = {}
        self._evicted: set[str] = set()
        self._unanswered_evictions: dict[str, Callable[[], None]] = {}
        self._unsaved: dict[str, dict[str, str | None]] = {}
        self._pauses: dict[str, float] = {}
        self.backoffs: dict[str, Backoff] = {}
        self.queued_since: dict[str, float] = {}
        self.vpa_write_refusal = 0
        """The HTTP status with which a write to a VPA was last refused."""
        cluster.pods.subscribe(self._on_change)
        cluster.pods.subscribe(self._confirm_eviction)
        cluster.vpas.subscribe(self._on_change)

    def pod(self, cached: Pod) -> Pod:
        pod = self._newest(cached)
        if pod.metadata.uid in self._evicted and pod.metadata.deletion_timestamp is None:
            return replace(pod, metadata=replace(pod.metadata, deletion_timestamp=api_time(time.time())))
        return pod

    def has_unseen_write(self, cached: Pod) -> bool:
        backoff = self.backoffs.get(cached.metadata.uid)
        return cached.metadata.uid in self._written or (backoff is not None and backoff.may_be_disrupted)

    def vpa(self, cached: Vpa) -> Vpa:
        vpa = self._newest(cached)
        if unsaved := self._unsaved.get(vpa.metadata.uid):
            merged = {key: text for key, text in {**vpa.metadata.annotations, **unsaved}.items() if text}
            return replace(vpa, metadata=replace(vpa.metadata, annotations=Annotations.kept(merged)))
        return vpa

    def serving_siblings(self, pod: Pod) -> list[Pod]:
        """Those that a budget may be counting on."""
        siblings = map(self.pod, self._cluster.pods.siblings_of(pod))
        doubtful = {uid for uid, backoff in self.backoffs.items() if backoff.may_be_disrupted}
        return [p for p in siblings if p.is_live and p.is_ready and p.metadata.uid not in doubtful]

    def note_newer(self, item: Pod | Vpa) -> None:
        """For the answer to a write, or to a live read."""
        cached = self._cached(item)
        if cached and _version(item) > _version(self._newest(cached)):
            self._written[item.metadata.uid] = item

    def note_gone(self, pod: Pod) -> None:
        if self._cached(pod):
            self._evicted.add(pod.metadata.uid)

    def note_evicting(self, pod: Pod, on_evicted: Callable[[], None]) -> None:
        """The reply may be lost, so `on_evicted` is called if the watch shows that it worked."""
        if self._cached(pod):
            self._unanswered_evictions[pod.metadata.uid] = on_evicted

    def note_not_evicted(self, pod: Pod) -> None:
        """A later eviction, as by a drain, is then not taken for ours."""
        self._unanswered_evictions.pop(pod.metadata.uid, None)

    def note_unsaved(self, vpa: Vpa, annotations: Mapping[str, str | None]) -> None:
        """Annotations that we may not write. They hold for as long as this process lives."""
        if self._cached(vpa):
            self._unsaved.setdefault(vpa.metadata.uid, {}).update(annotations)

    def note_saved(self, vpa: Vpa, annotations: Mapping[str, str | None]) -> None:
        """Writes are accepted again, so what was kept in their place must not hide them."""
        self.note_newer(vpa)
        for key in annotations:
            self._unsaved.get(vpa.metadata.uid, {}).pop(key, None)

    def note_under_way(self, pod: Pod) -> None:
        self.backoffs[pod.metadata.uid] = Backoff(Reason.RESIZING, "a request is under way", None, True)

    def note_done(self, pod: Pod) -> None:
        for entries in (self.backoffs, self._pauses, self.queued_since):
            entries.pop(pod.metadata.uid, None)

    def note_stale(self, pod: Pod) -> None:
        """The pod changed under a write. It is read afresh: at once, unless that keeps happening."""
        is_first = pod.metadata.uid not in self._pauses
        self.note_backoff(pod, Reason.RETRYING, "the pod has changed", may_be_disrupted=True)
        if is_first and (backoff := self.backoffs.get(pod.metadata.uid)):
            self.backoffs[pod.metadata.uid] = dataclasses.replace(backoff, until=time.time())

    def note_backoff(self, pod: Pod, reason: Reason, message: str, *, may_be_disrupted: bool = False) -> None:
        """Each setback in a row doubles the pause."""
        uid = pod.metadata.uid
        if not self._cached(pod):
            self.note_done(pod)
            return
        pause = self._pauses.get(uid, _FIRST_PAUSE)
        self._pauses[uid] = min(pause * 2, _LONGEST_PAUSE)
        self.backoffs[uid] = Backoff(reason, message, time.time() + pause, may_be_disrupted)

    def _cached(self, item: Pod | Vpa) -> Pod | Vpa | None:
        cached = (
            self._cluster.pods.get(item.key) if isinstance(item, Pod) else self._cluster.vpas.get(item.key)
        )
        return cached if cached and cached.metadata.uid == item.metadata.uid else None

    def _newest(self, cached: T) -> T:
        written = self._written.get(cached.metadata.uid)
        return written if isinstance(written, type(cached)) else cached

    def _confirm_eviction(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None or (new and new.metadata.deletion_timestamp is None):
            return
        on_evicted = self._unanswered_evictions.pop(pod.metadata.uid, None)
        disruption = pod.condition("DisruptionTarget") if on_evicted else None
        if on_evicted and disruption and disruption.reason == "EvictionByEvictionAPI":
            on_evicted()

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        if new is not None:
            written = self._written.get(new.metadata.uid)
            if written and _version(new) >= _version(written):
                del self._written[new.metadata.uid]
        elif old is not None:
            self._evicted.discard(old.metadata.uid)
            for entries in (self._written, self._unsaved, self._pauses, self.backoffs, self.queued_since):
                entries.pop(old.metadata.uid, None)


def _version(item: Object) -> int:
    """The versions of one object are whole numbers that only rise."""
    return int(item.metadata.resource_version)
