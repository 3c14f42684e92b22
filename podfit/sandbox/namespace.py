"""Plain-dict access to the objects of one namespace, and the ways to steer its simulated pods."""

from podfit.sandbox import objects
from podfit.sandbox.behaviour import annotations
from podfit.sandbox.objects import Json
from vpa_core.kube import kinds
from vpa_core.kube.client import MERGE_PATCH, STRATEGIC_PATCH, KubeClient
from vpa_core.kube.kinds import Kind

CLUSTER_SCOPED = {
    "APIService",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PriorityClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
}


def kind_of(manifest: Json) -> Kind:
    name = manifest["kind"]
    singular = name.lower()
    plural = singular + "es" if singular.endswith("s") else singular.removesuffix("y") + "ies"
    if not singular.endswith(("s", "y")):
        plural = singular + "s"
    return Kind(manifest["apiVersion"], name, plural, namespaced=name not in CLUSTER_SCOPED)


class Namespace:
    def __init__(self, client: KubeClient, name: str) -> None:
        self.client = client
        self.name = name

    async def create(self, *manifests: Json) -> Json:
        """Creates each in turn, and returns the last as stored."""
        for manifest in manifests:
            path = kind_of(manifest).path(manifest["metadata"].get("namespace", self.name))
            created = await self.client.create(path, manifest, Json)
        return created

    async def get(self, kind: Kind, name: str) -> Json:
        return await self.client.get(kind.path(self.name, name), Json)

    async def find(self, kind: Kind, name: str) -> Json | None:
        return await self.client.find(kind.path(self.name, name), Json)

    async def items(self, kind: Kind, labels: str = "") -> list[Json]:
        answer = await self.client.get(kind.path(self.name), Json, {"labelSelector": labels})
        return list(answer["items"])

    async def patch(
        self, kind: Kind, name: str, body: Json, subresource: str = "", content_type: str = MERGE_PATCH
    ) -> Json:
        return await self.client.patch(kind.path(self.name, name, subresource), body, Json, content_type)

    async def delete(self, kind: Kind, name: str) -> None:
        await self.client.request("DELETE", kind.path(self.name, name), {"propagationPolicy": "Background"})

    async def resize(
        self, pod: str, container: str = "app", *, sidecar: bool = False, **size: str | None
    ) -> Json:
        entry = {"name": container, "resources": objects.resources(**size)}
        body = {"spec": {"initContainers" if sidecar else "containers": [entry]}}
        return await self.patch(kinds.POD, pod, body, "resize", STRATEGIC_PATCH)

    async def recommend(self, vpa: str, *entries: Json, **target: str) -> Json:
        """Writes a VPA's recommendation: `cpu=` and `memory=` for container "app", or whole entries."""
        found = list(entries) or [objects.recommendation(**target)]
        status = {
            "recommendation": {"containerRecommendations": found},
            "conditions": [{"type": "RecommendationProvided", "status": "True"}],
        }
        return await self.patch(kinds.VPA, vpa, {"status": status}, "status")

    async def behave(self, pod: str | None = None, **settings: object) -> None:
        """Sets fields of Behaviour on one pod, or else as defaults for all pods here, present and future."""
        body = {"metadata": {"annotations": annotations(**settings)}}
        await self.patch(kinds.POD if pod else kinds.NAMESPACE, pod or self.name, body)

    async def use(self, pod: str | None = None, container: str | None = None, **usage: str) -> None:
        """Sets `cpu=` and `memory=` usage, as `behave` does. Without it, a pod has no metrics."""
        setting = f"usage.{container}" if container else "usage"
        await self.behave(pod, **{setting: ",".join(f"{name}={size}" for name, size in usage.items())})
