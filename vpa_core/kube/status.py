"""Writing a VPA's status, which the recommender and the updater share."""

from vpa_core.api.vpa import Vpa, VpaStatus
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient


async def write_status(client: KubeClient, vpa: Vpa, status: VpaStatus) -> Vpa:
    """Writes the parts of `status` that differ from `vpa`. Answers 409 if `vpa` is out of date."""
    changes: dict[str, object] = {}
    if status.recommendation != vpa.status.recommendation or vpa.status.observed_generation is None:
        containers = status.recommendation.container_recommendations
        changes["recommendation"] = {"containerRecommendations": containers or None}
    if status.conditions != vpa.status.conditions:
        changes["conditions"] = status.conditions or None
    if status.observed_generation != vpa.status.observed_generation:
        changes["observedGeneration"] = status.observed_generation
    patch = {"metadata": {"resourceVersion": vpa.metadata.resource_version}, "status": changes}
    return await client.patch(kinds.VPA.path(*vpa.key, "status"), patch, Vpa)
