"""The PodGroup cache while the server changes the API version that it serves."""

from podfit.sandbox import objects
from tests.support.waiting import eventually
from vpa_core.api.scope import Scope
from vpa_core.cluster.caches import Cluster, Extras
from vpa_core.cluster.capabilities import find_pod_group_kind
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.kinds import Kind

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)


def versions(*names):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return [{"name": name, "served": True, "storage": name == names[0], "schema": schema} for name in names]


async def test_pod_groups_stay_cached_when_their_api_version_changes(ns, proxy, background, monkeypatch):
    # A CRD stands in for the built-in API, whose group admits none.
    group = f"{ns.name}.example.com"
    monkeypatch.setattr("vpa_core.cluster.capabilities.SCHEDULING_GROUP", group)
    monkeypatch.setattr("vpa_core.cluster.caches._REDISCOVER_SECONDS", 0.1)
    names = {"kind": "PodGroup", "plural": "podgroups"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions("v1alpha2")}
    await ns.create(objects.manifest(CRD.api_version, CRD.name, f"podgroups.{group}", spec=spec))
    kind = await eventually(lambda: find_pod_group_kind(ns.client))
    await ns.client.create(kind.path(ns.name), objects.manifest(kind.api_version, kind.name, "gang"), dict)

    def has_watched(version):
        return any(verb == "WATCH" and f"{group}/{version}" in path for verb, path in proxy.requests)

    def discoveries():
        return proxy.requests.count(("GET", "/apis"))

    async with KubeClient.connect(await load_credentials(str(proxy.kubeconfig))) as client:
        cluster = Cluster(client, Scope(only=ns.name), Extras.SIZING_CONTEXT)
        running = background(cluster.run())
        await eventually(lambda: has_watched("v1alpha2"))
        await ns.patch(CRD, f"podgroups.{group}", {"spec": {"versions": versions("v1alpha2", "v1beta1")}})
        await eventually(lambda: has_watched("v1beta1"))

        removed = proxy.inject("404", path=f"{group}/v1alpha2/namespaces")
        proxy.break_watches("410", path="v1alpha2")
        enough = discoveries() + 15
        await eventually(lambda: removed.hits or discoveries() > enough)
        running.cancel()

    assert ([item.metadata.name for item in cluster.pod_groups], removed.hits) == (["gang"], 0)
