"""The checkpoint objects in the cluster: finding, writing and deleting them."""

import msgspec

from recommender.history import checkpoint
from recommender.history.aggregate import History
from recommender.history.stored_groups import GROUPS_ANNOTATION
from recommender.names import LONGEST_NAME, hashed_name
from recommender.writer import Writer
from vpa_core.api.meta import NO_ANNOTATIONS, Annotations, Identity, Key, Object, View
from vpa_core.kube import kinds
from vpa_core.kube.client import JSON_PATCH
from vpa_core.kube.errors import suppress_status
from vpa_core.kube.store import Index, Store


class _Metadata(Identity, frozen=True):
    annotations: Annotations = NO_ANNOTATIONS


class _Spec(View, frozen=True):
    vpa_object_name: str = ""
    container_name: str = ""


class Checkpoint(Object, frozen=True):
    """The status stays undecoded: it is read once, and podfit's own writes come back in the watch."""

    metadata: _Metadata = _Metadata()
    spec: _Spec = _Spec()
    status: msgspec.Raw = msgspec.Raw(b"{}")

    def __post_init__(self) -> None:
        # A Raw would otherwise keep alive the whole page that it was decoded from.
        msgspec.structs.force_setattr(self, "status", self.status.copy())

    @property
    def vpa(self) -> Key:
        return Key(self.metadata.namespace, self.spec.vpa_object_name)

    @property
    def extras(self) -> str | None:
        return self.metadata.annotations.get(checkpoint.EXTRAS_ANNOTATION)

    @property
    def groups(self) -> str | None:
        return self.metadata.annotations.get(GROUPS_ANNOTATION)


class Checkpoints:
    """Checkpoints by the VPA and container in their spec. Their names are only a convention."""

    def __init__(self, store: Store[Checkpoint]) -> None:
        self.store = store
        self.by_vpa = Index(store, lambda stored: stored.vpa)

    def find(self, vpa: Key, container: str) -> Checkpoint | None:
        matching = [stored for stored in self.by_vpa[vpa] if stored.spec.container_name == container]
        return min(matching, key=lambda stored: stored.metadata.name, default=None)

    async def save(
        self,
        writer: Writer,
        vpa: Key,
        container: str,
        history: History,
        now: float,
        groups: str | None = None,
    ) -> None:
        """Takes its snapshot of `history` before it first waits."""
        status, extras = checkpoint.save(history, now)
        annotations = {checkpoint.EXTRAS_ANNOTATION: extras} | ({GROUPS_ANNOTATION: groups} if groups else {})
        spec = _Spec(vpa.name, container)
        stored = self.find(vpa, container)
        if stored is None:
            body = {
                "apiVersion": kinds.CHECKPOINT.api_version,
                "kind": kinds.CHECKPOINT.name,
                "metadata": {"name": self._free_name(vpa, container), "annotations": annotations},
                "spec": spec,
                "status": status,
            }
            await writer.send("POST", kinds.CHECKPOINT.path(vpa.namespace), body)
            return
        annotate: dict[str, object] = {"op": "add", "path": "/metadata/annotations", "value": annotations}
        if stored.metadata.annotations is not NO_ANNOTATIONS:
            name = checkpoint.EXTRAS_ANNOTATION.replace("/", "~1")
            annotate |= {"path": f"/metadata/annotations/{name}", "value": extras}
        patch = [
            {"op": "test", "path": "/spec", "value": spec},
            {"op": "add", "path": "/status", "value": status},
            annotate,
        ]
        if groups != stored.groups and stored.metadata.annotations is not NO_ANNOTATIONS:
            path = f"/metadata/annotations/{GROUPS_ANNOTATION.replace('/', '~1')}"
            patch.append(
                {"op": "add", "path": path, "value": groups} if groups else {"op": "remove", "path": path}
            )
        await writer.send("PATCH", kinds.CHECKPOINT.path(*stored.key), patch, JSON_PATCH)

    async def delete(self, writer: Writer, stored: Checkpoint) -> bool:
        """True if this call deleted it."""
        options = {"preconditions": {"uid": stored.metadata.uid}}
        with suppress_status(404):
            return await writer.send("DELETE", kinds.CHECKPOINT.path(*stored.key), options)
        return False

    def _free_name(self, vpa: Key, container: str) -> str:
        """Upstream's name, unless it is too long or another pair has it (`a-b` + `c`, and `a` + `b-c`)."""
        name = f"{vpa.name}-{container}"
        key = Key(vpa.namespace, name)
        if len(name) <= LONGEST_NAME and self.store.get(key) is None and key not in self.store.unreadable:
            return name
        return hashed_name(name, f"{vpa.name}/{container}")
