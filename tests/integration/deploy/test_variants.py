"""A real API server judges what the chart renders. Only roles and what pods refer to are really created."""

import pytest

from hack.chart import of_kind, render
from podfit.sandbox.namespace import kind_of
from podfit.sandbox.objects import Json
from tests.support.chart import VARIANTS
from tests.support.waiting import eventually
from vpa_core.kube import kinds
from vpa_core.kube.kinds import Kind

ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", False)
OPERATORS_APIS = ("cert-manager.io/v1", "monitoring.coreos.com/v1")
HARMLESS = ("ServiceAccount", "PriorityClass", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
STRICT_DRY_RUN = {"fieldValidation": "Strict", "dryRun": "All"}

OWN = "the release's namespace"
# variant: [(allowed, process, verb, resource, namespace)]
ACCESS = {
    "default": [
        (True, "updater", "patch", "pods/resize", "shop"),
        (True, "updater", "get", "nodes/stats", ""),
        (True, "updater", "get", "nodes/metrics", ""),
        (False, "updater", "get", "nodes/proxy", ""),
        (False, "updater", "create", "pods", "shop"),
        (False, "updater", "delete", "pods", "shop"),
        (False, "updater", "create", "verticalpodautoscalers.autoscaling.k8s.io", "shop"),
        (False, "recommender", "patch", "pods", "shop"),
        (False, "recommender", "delete", "verticalpodautoscalers.autoscaling.k8s.io", "shop"),
        (False, "admission", "patch", "pods", "shop"),
        (False, "admission", "get", "secrets", OWN),
        (True, "admission", "watch", "namespaces", ""),
        (False, "admission", "list", "configmaps", OWN),
        (False, "admission", "create", "mutatingwebhookconfigurations.admissionregistration.k8s.io", ""),
        (False, "admission", "patch", "mutatingwebhookconfigurations.admissionregistration.k8s.io", ""),
    ],
    "one-namespace": [
        (True, "updater", "create", "pods/eviction", "default"),
        (True, "updater", "create", "verticalpodautoscalers.autoscaling.k8s.io", "default"),
        (False, "updater", "create", "pods/eviction", "shop"),
        (False, "updater", "get", "nodes/stats", ""),
        (False, "recommender", "list", "pods", ""),
        (False, "admission", "list", "pods", ""),
        (False, "updater", "watch", "namespaces", ""),
    ],
    "dry-run": [
        (True, "updater", "list", "pods", ""),
        (False, "updater", "patch", "pods", "shop"),
        (False, "updater", "patch", "pods/resize", "shop"),
        (False, "updater", "create", "pods/eviction", "shop"),
        (False, "updater", "patch", "verticalpodautoscalers.autoscaling.k8s.io/status", "shop"),
        (False, "recommender", "patch", "verticalpodautoscalers.autoscaling.k8s.io/status", "shop"),
        (False, "recommender", "delete", "verticalpodautoscalercheckpoints.autoscaling.k8s.io", "shop"),
    ],
    "tuned": [
        (True, "recommender", "delete", "verticalpodautoscalers.autoscaling.k8s.io", "shop"),
        (True, "recommender", "watch", "namespaces", ""),
    ],
}


async def is_allowed(ns, process, verb, resource, namespace):
    resource, _, subresource = resource.partition("/")
    resource, _, group = resource.partition(".")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    attributes["namespace"] = ns.name if namespace == OWN else namespace
    spec = {"user": f"system:serviceaccount:{ns.name}:podfit-{process}", "resourceAttributes": attributes}
    return (await ns.client.create(ACCESS_REVIEW.path(), {"spec": spec}, Json))["status"]["allowed"]


@pytest.mark.parametrize("variant", VARIANTS)
async def test_accepted_at_the_restricted_level_with_only_its_own_rights(ns, variant):
    restricted = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    await ns.patch(kinds.NAMESPACE, ns.name, restricted)
    manifests = await render(VARIANTS[variant] | {"crds": {"install": False}}, namespace=ns.name)
    for manifest in manifests:
        if manifest["apiVersion"] not in OPERATORS_APIS:
            path = kind_of(manifest).path(manifest["metadata"].get("namespace", ""))
            await ns.client.request("POST", path, manifest, params=STRICT_DRY_RUN)
    await ns.create(*(manifest for manifest in manifests if manifest["kind"] in HARMLESS))

    async def as_expected():
        for allowed, *request in ACCESS.get(variant, ()):
            assert await is_allowed(ns, *request) == allowed, request
        return True

    await eventually(as_expected)
    for deployment in of_kind(manifests, "Deployment"):
        pod = deployment["spec"]["template"]
        pod["metadata"]["name"] = deployment["metadata"]["name"]
        await ns.client.request("POST", kinds.POD.path(ns.name), pod, params=STRICT_DRY_RUN)
