"""Attach by label: keeps a VPA for each workload that is labelled for one, or whose namespace is."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from recommender.autovpa.plan import BadLabel, is_attached, label_patch, new_vpa, vpa_name, wanted_mode
from recommender.controller.registry import VpaRegistry
from recommender.writer import Writer
from vpa_core.api.annotations import MODE_LABEL
from vpa_core.api.meta import Key, Metadata, Object, Ref, View
from vpa_core.api.vpa import TargetRef, UpdateMode, Vpa
from vpa_core.api.workload import Workload
from vpa_core.cluster.caches import Cluster
from vpa_core.kube import kinds
from vpa_core.kube.client import MERGE_PATCH, KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.events import EventRecorder
from vpa_core.kube.informer import Informer
from vpa_core.kube.kinds import WORKLOAD_KINDS, Kind
from vpa_core.kube.queue import WorkQueue
from vpa_core.kube.store import Store
from vpa_core.log import get_logger

log = get_logger(__name__)

# A workload and its own VPA are often applied together, the workload first.
_SETTLE_SECONDS = 2.0
_UNREADABLE_RETRY_SECONDS = 60.0
_WORKERS = 2


class _Labelled(Object, frozen=True):
    metadata: Metadata = Metadata()


class _TargetSpec(View, frozen=True):
    target_ref: TargetRef = TargetRef()


class _TargetOnly(View, frozen=True):
    spec: _TargetSpec = _TargetSpec()


@dataclass(kw_only=True)
class Attacher:
    """Creates, changes and deletes those VPAs. It adds watches only for what carries the label."""

    client: KubeClient
    writer: Writer
    cluster: Cluster
    registry: VpaRegistry
    events: EventRecorder

    def __post_init__(self) -> None:
        self._queue = WorkQueue[tuple[str, Ref]]("attachments")
        self._namespaces = Store[_Labelled]()
        self._labelled = {name: Store[_Labelled]() for name in WORKLOAD_KINDS}

    async def run(self) -> None:
        cluster = self.cluster
        cluster.owners.subscribe(self._on_workload)
        cluster.vpas.subscribe(self._on_vpa)
        self._namespaces.subscribe(self._on_namespace)
        informers = [self._informer(kinds.NAMESPACE, self._namespaces)]
        for name, store in self._labelled.items():
            store.subscribe(partial(self._on_labelled, name))
            informers.append(self._informer(WORKLOAD_KINDS[name], store))
        for name, workloads in cluster.owners.stores.items():
            workloads.subscribe(partial(self._on_relabelled, name))
        async with asyncio.TaskGroup() as tasks:
            for informer in informers:
                tasks.create_task(informer.run())
            # A label that has not been read yet must not pass for one that was removed.
            for informer in informers:
                await informer.synced.wait()
            for vpa in filter(is_attached, cluster.vpas):
                self._on_vpa(None, vpa)
            await self._queue.run(self._reconcile, _WORKERS)

    def _informer(self, kind: Kind, store: Store[_Labelled]) -> Informer[_Labelled]:
        namespace, params = self.cluster.scope.only, {"labelSelector": MODE_LABEL}
        return Informer(self.client, kind, _Labelled, store, namespace=namespace, params=params)

    def _enqueue(self, namespace: str, kind: str, name: str, delay: float = _SETTLE_SECONDS) -> None:
        if kind in WORKLOAD_KINDS and namespace in self.cluster.scope:
            self._queue.add_after((namespace, Ref(WORKLOAD_KINDS[kind].api_version, kind, name)), delay)

    def _enqueue_all(self, namespace: str) -> None:
        for kind, store in self.cluster.owners.stores.items():
            for workload in store.in_namespace(namespace):
                self._enqueue(namespace, kind, workload.metadata.name)

    def _on_namespace(self, old: _Labelled | None, new: _Labelled | None) -> None:
        if (namespace := new or old) and _label(old) != _label(new):
            self._enqueue_all(namespace.metadata.name)

    def _on_labelled(self, kind: str, old: _Labelled | None, new: _Labelled | None) -> None:
        if (workload := new or old) and _label(old) != _label(new):
            self._enqueue(workload.metadata.namespace, kind, workload.metadata.name)

    def _on_relabelled(self, kind: str, old: Workload | None, new: Workload | None) -> None:
        if old and new and old.metadata.labels != new.metadata.labels:
            self._enqueue(new.metadata.namespace, kind, new.metadata.name)

    def _on_workload(self, namespace: str, workload: Ref) -> None:
        self._enqueue(namespace, workload.kind, workload.name)

    def _on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        if _maintained(old) == _maintained(new):
            return
        for vpa in filter(None, (old, new)):
            # Ours gives way to a new VPA at once. After a deletion, wait: it may be applied again.
            delay = 0 if new else _SETTLE_SECONDS
            self._enqueue(vpa.metadata.namespace, vpa.target.kind, vpa.target.name, delay)
            if vpa.target.kind not in WORKLOAD_KINDS:
                self._enqueue_all(vpa.metadata.namespace)

    async def _reconcile(self, key: tuple[str, Ref]) -> None:
        namespace, target = key
        kind, workload = WORKLOAD_KINDS[target.kind], self._cached(namespace, target)
        try:
            own, mode = self._decide(namespace, target, workload)
            if not (_changes(own, workload, mode) if own and workload and mode else own or mode):
                return
            # The two caches of workloads can lag each other, and a deleted VPA takes its history along.
            workload = await self.client.find(kind.path(namespace, target.name), _Labelled)
            own, mode = self._decide(namespace, target, workload)
        except BadLabel as error:
            self._warn(kind, workload, "InvalidModeLabel", f"{error}. Its VPA is left as it is.")
            return
        if own and mode is None:
            await self._detach(own)
        elif own and workload and mode:
            if patch := _changes(own, workload, mode):
                await self._write("PATCH", kinds.VPA.path(*own.key), patch, "change", vpa=own.key, mode=mode)
        elif workload and mode and not own:
            await self._attach(target, workload, mode)

    def _cached(self, namespace: str, target: Ref) -> _Labelled | None:
        key = Key(namespace, target.name)
        labelled = self._labelled[target.kind].get(key)
        plain = self.cluster.owners.stores[target.kind].get(key)
        if labelled or plain is None:
            return labelled
        own = plain.metadata
        return _Labelled(
            Metadata(
                own.name, own.namespace, own.uid, owner_references=own.owner_references, labels=own.labels
            )
        )

    def _decide(
        self, namespace: str, target: Ref, workload: _Labelled | None
    ) -> tuple[Vpa | None, UpdateMode | None]:
        """The VPA that we keep for the workload, and the mode that it should have."""
        vpas = self.cluster.pods.vpas_above(namespace, target)
        ours = (vpa for vpa in vpas if is_attached(vpa) and self.registry.serves(vpa))
        own = next((vpa for vpa in ours if vpa.target == target), None)
        if workload is None or any(vpa is not own for vpa in vpas):
            return own, None
        # One that is there stays, with its history, since the Deployment may take its pods back.
        if own is None and self.cluster.owners.rollout_in_place_of(namespace, target):
            return None, None
        labelled_namespace = self._namespaces.get(Key("", namespace))
        inherited: Mapping[str, str] = labelled_namespace.metadata.labels if labelled_namespace else {}
        return own, wanted_mode(target.kind, workload.metadata, inherited)

    async def _attach(self, target: Ref, workload: _Labelled, mode: UpdateMode) -> None:
        namespace = workload.metadata.namespace
        key = Key(namespace, vpa_name(target))
        if obstacle := await self._obstacle(key, target):
            self._warn(WORKLOAD_KINDS[target.kind], workload, "VPANotAttached", obstacle)
            self._queue.add_after((namespace, target), _UNREADABLE_RETRY_SECONDS)
            return
        body = {"apiVersion": kinds.VPA.api_version, "kind": kinds.VPA.name}
        vpa = new_vpa(target, workload.metadata, mode, self.registry.recommender_name)
        await self._write("POST", kinds.VPA.path(namespace), {**body, **vpa}, "attach", vpa=key, mode=mode)

    async def _obstacle(self, key: Key, target: Ref) -> str | None:
        if (taken := self.cluster.vpas.get(key)) and taken.target != target:
            return f"The name {key.name} is taken by a VPA for {taken.target}."
        neighbours = [other for other in self.cluster.vpas.unreadable if other.namespace == key.namespace]
        for unreadable in neighbours:
            found = await self.client.find(kinds.VPA.path(*unreadable), _TargetOnly)
            named = found.spec.target_ref if found else None
            if named and (named.kind, named.name) == (target.kind, target.name):
                return f"VPA {unreadable.name} targets this workload, but is unreadable. Mend or delete it."
        return None

    async def _detach(self, vpa: Vpa) -> None:
        """Deletes only the version that the decision was based on: a user may just have edited it."""
        version = {"uid": vpa.metadata.uid, "resourceVersion": vpa.metadata.resource_version}
        options = {"preconditions": version}
        await self._write("DELETE", kinds.VPA.path(*vpa.key), options, "remove", vpa=vpa.key)

    async def _write(self, method: str, path: str, body: object, action: str, **fields: object) -> None:
        content_type = MERGE_PATCH if method == "PATCH" else "application/json"
        try:
            is_sent = await self.writer.send(method, path, body, content_type)
        except ApiError as error:
            if error.is_not_found or error.cause("NamespaceTerminating"):
                return
            raise
        log.info("Followed a mode label" if is_sent else "Would follow a mode label", action=action, **fields)

    def _warn(self, kind: Kind, workload: _Labelled | None, reason: str, message: str) -> None:
        if workload and self.events.record(kind, workload, reason, message, "Warning"):
            log.warning(message, kind=kind.name, name=workload.key)


def _changes(vpa: Vpa, workload: _Labelled, mode: UpdateMode) -> dict[str, object] | None:
    labels = label_patch(vpa.metadata, workload.metadata.labels)
    if labels is None and mode == vpa.mode:
        return None
    metadata = {"resourceVersion": vpa.metadata.resource_version, **(labels or {})}
    return {"metadata": metadata, "spec": {"updatePolicy": {"updateMode": mode}}}


def _maintained(vpa: Vpa | None) -> object:
    return (vpa.target, vpa.mode, vpa.metadata.labels) if vpa else None


def _label(labelled: _Labelled | None) -> str | None:
    return labelled.metadata.labels.get(MODE_LABEL) if labelled else None
