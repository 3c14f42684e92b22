"""Helm and kustomize against an API server of their own, since they change CRDs. No pod runs here."""

import shutil

import pytest
import yaml

from hack import REPOSITORY
from hack.chart import CHART
from hack.tools import run_tool
from podfit.sandbox import objects
from podfit.sandbox.cluster import open_sandbox, wait_until_served
from podfit.sandbox.namespace import Namespace
from tests.support.chart import Release
from tests.support.recommender import upstream_checkpoint
from tests.support.waiting import eventually
from vpa_core.kube import kinds
from vpa_core.kube.kinds import Kind

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)


async def kubectl(sandbox, *arguments):
    return await run_tool("kubectl", "--kubeconfig", sandbox.kubeconfig, *arguments)


async def remove_crds(cluster):
    for kind in (kinds.VPA, kinds.CHECKPOINT):
        await cluster.delete(CRD, str(kind))

    async def none_left():
        return not await cluster.items(CRD)

    await eventually(none_left)


async def create_users_objects(cluster):
    await wait_until_served(cluster.client, kinds.VPA.path(), kinds.CHECKPOINT.path())
    await cluster.create(objects.vpa("web"), upstream_checkpoint("web", days=1))


async def assert_uninstalled_cleanly(cluster):
    assert await cluster.items(kinds.WEBHOOK_CONFIGURATION) == []
    assert [crd["metadata"].get("deletionTimestamp") for crd in await cluster.items(CRD)] == [None, None]
    assert await cluster.find(kinds.VPA, "web")
    assert await cluster.find(kinds.CHECKPOINT, "web-app")


async def short_names(cluster):
    return (await cluster.get(CRD, str(kinds.VPA)))["spec"]["names"]["shortNames"]


def newer_chart(directory):
    chart = shutil.copytree(CHART, directory / "podfit")
    path = chart / "files/crds/verticalpodautoscalers.yaml"
    crd = yaml.safe_load(path.read_text())
    crd["spec"]["names"]["shortNames"].append("newer")
    path.write_text(yaml.safe_dump(crd))
    return chart


async def install_beside_another_vpa(sandbox, cluster):
    boost = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/startupBoost"
    await kubectl(
        sandbox, "patch", "crd", kinds.VPA, "--type=json", "-p", f'[{{"op": "remove", "path": "{boost}"}}]'
    )
    before = await cluster.get(CRD, str(kinds.VPA))
    webhook = {
        "name": "vpa.k8s.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": "vpa-webhook", "namespace": "kube-system"}},
    }
    configuration = kinds.WEBHOOK_CONFIGURATION
    await cluster.create(
        objects.manifest(configuration.api_version, configuration.name, "theirs", webhooks=[webhook])
    )

    release = Release(sandbox.kubeconfig)
    notes = await release.install()
    assert "already installed" in notes
    assert "too old for startupBoost" in notes
    assert "MutatingWebhookConfiguration theirs" in notes
    assert await cluster.get(CRD, str(kinds.VPA)) == before

    await cluster.delete(configuration, "theirs")
    await release.upgrade({"crds": {"takeOver": True}}, "--take-ownership", "--force-conflicts")
    notes = await release.upgrade()
    assert "already installed" not in notes
    assert "another VPA webhook" not in notes
    schema = (await cluster.get(CRD, str(kinds.VPA)))["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert "startupBoost" in schema["properties"]["spec"]["properties"]
    await release.uninstall()


async def install_upgrade_and_uninstall(release, cluster, newer):
    await remove_crds(cluster)
    assert "already installed" not in await release.install()
    await create_users_objects(cluster)
    await release.upgrade(chart=newer)
    assert await short_names(cluster) == ["vpa", "newer"]
    await release.uninstall()
    await assert_uninstalled_cleanly(cluster)
    assert await Namespace(cluster.client, release.namespace).items(kinds.SECRET) == []


async def apply_and_delete_without_helm(sandbox, cluster):
    await remove_crds(cluster)
    await kubectl(sandbox, "apply", "-k", REPOSITORY / "deploy")
    await create_users_objects(cluster)
    assert len(await cluster.items(kinds.WEBHOOK_CONFIGURATION)) == 1
    await kubectl(sandbox, "delete", "-k", REPOSITORY / "deploy/podfit", "--wait=false")
    await assert_uninstalled_cleanly(cluster)


@pytest.mark.timeout(900)
async def test_life_of_the_crds(tmp_path):
    """One test, because starting an API server costs more than all its steps."""
    newer = newer_chart(tmp_path)
    async with open_sandbox(controllers=False, simulator=False) as sandbox:
        cluster = Namespace(sandbox.client, "default")
        await install_beside_another_vpa(sandbox, cluster)
        for helm in ("helm", "helm3"):
            await install_upgrade_and_uninstall(Release(sandbox.kubeconfig, helm=helm), cluster, newer)
        await apply_and_delete_without_helm(sandbox, cluster)
