"""The updater's requests about pods. Each write names the version or the UID that it was decided on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from updater.controller.expectations import Expectations
from vpa_core.api.meta import View
from vpa_core.api.pod import Pod
from vpa_core.kube import kinds
from vpa_core.kube.client import JSON_PATCH, KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.sizing.patch import resource_operations

# In a larger workload a few unseen losses matter little, and a list for each disruption costs much.
_MOST_SIBLINGS_REREAD = 100


class _Pods(View, frozen=True):
    items: tuple[Pod, ...] | None = None


@dataclass(frozen=True)
class PodClient:
    """It passes every answer on to the expectations."""

    client: KubeClient
    expectations: Expectations

    def urgent(self) -> "PodClient":
        return replace(self, client=self.client.urgent())

    async def annotate(
        self, pod: Pod, annotations: Mapping[str, str | None], *, any_version: bool = False
    ) -> Pod:
        """The resize subresource drops annotations, so they always take a write of their own."""
        present = pod.metadata
        changed = {key: text for key, text in annotations.items() if present.annotations.get(key) != text}
        if not changed:
            return pod
        known = {"uid": present.uid} if any_version else {"resourceVersion": present.resource_version}
        patch = {"metadata": {**known, "annotations": changed}}
        return self.expectations.expect(await self.client.patch(kinds.POD.path(*pod.key), patch, Pod))

    async def resize(self, pod: Pod, goal: Pod) -> Pod:
        """Retries once after an unrelated write, since a controller may answer each annotation with one."""
        try:
            return await self._send_resize(pod, goal)
        except ApiError as error:
            present = await self.reread(pod) if error.is_conflict else None
            if not (present and present.is_live and (present.spec, present.status) == (pod.spec, pod.status)):
                raise
        return await self._send_resize(present, goal)

    async def _send_resize(self, pod: Pod, goal: Pod) -> Pod:
        operations = resource_operations(pod, goal)
        if not operations:
            return pod
        path, version = kinds.POD.path(*pod.key, "resize"), pod.metadata.resource_version
        patch = [{"op": "replace", "path": "/metadata/resourceVersion", "value": version}, *operations]
        return self.expectations.expect(await self.client.patch(path, patch, Pod, JSON_PATCH))

    async def evict(self, pod: Pod) -> None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.metadata.name, "namespace": pod.metadata.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.metadata.uid}},
        }
        await self.client.request("POST", kinds.POD.path(*pod.key, "eviction"), eviction)
        self.expectations.expect_deletion(pod)

    async def reread(self, pod: Pod) -> Pod | None:
        """The pod as it is now, or None if it has gone."""
        present = await self.client.find(kinds.POD.path(*pod.key), Pod)
        if present is None or present.metadata.uid != pod.metadata.uid:
            self.expectations.expect_deletion(pod)
            return None
        return self.expectations.expect(present)

    async def still_serve(self, pod: Pod, siblings: Sequence[Pod]) -> bool:
        """Asks the API server about the pod's siblings, since a silent watch hides a lost replica."""
        if not 0 < len(siblings) <= _MOST_SIBLINGS_REREAD:
            return True
        shared = set(pod.metadata.labels.items()).intersection(*(p.metadata.labels.items() for p in siblings))
        selector = {"labelSelector": ",".join(map("=".join, sorted(shared)))} if shared else None
        listed = await self.client.get(kinds.POD.path(pod.metadata.namespace), _Pods, selector)
        serving = {other.metadata.uid for other in listed.items or () if other.is_live and other.is_ready}
        doubted = [await self.reread(other) for other in siblings if other.metadata.uid not in serving]
        return all(other and other.is_live and other.is_ready for other in doubted)
