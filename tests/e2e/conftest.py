"""Fixtures for a cluster with real kubelets. The tests share its nodes, so they run one at a time."""

import os
import socket
from pathlib import Path

import pytest
import yaml

from podfit.sandbox.cluster import crds, wait_until_served
from podfit.sandbox.namespace import kind_of
from podfit.sandbox.objects import Json
from tests.support.components import Podfit
from tests.support.fixtures import background, client  # noqa: F401
from tests.support.kubelet_metrics import metrics_from_kubelets
from tests.support.namespace import Scratch
from tests.support.waiting import eventually
from vpa_core.kube import kinds
from vpa_core.kube.kinds import Kind

SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
HOW_TO_NAME = (
    "set PODFIT_E2E_KUBECONFIG to a kubeconfig that holds only the cluster to test, "
    "such as the output of `kind get kubeconfig`"
)


@pytest.fixture(scope="session")
def kubeconfig():
    """Never the current context by accident: these tests fill nodes and register webhooks."""
    path = Path(os.environ.get("PODFIT_E2E_KUBECONFIG", ""))
    if not path.is_file():
        pytest.exit(HOW_TO_NAME, returncode=pytest.ExitCode.USAGE_ERROR)
    contexts = yaml.safe_load(path.read_bytes())["contexts"]
    if len(contexts) != 1:
        pytest.exit(f"{path} has {len(contexts)} contexts: {HOW_TO_NAME}", pytest.ExitCode.USAGE_ERROR)
    return path.absolute()


@pytest.fixture
async def ns(client):  # noqa: F811
    async with Scratch(client) as namespace:
        await eventually(lambda: namespace.find(SERVICE_ACCOUNT, "default"))
        yield namespace
        await empty(namespace)


async def empty(namespace):
    """Gives the node's room back before the next test, sooner than deleting the namespace would."""
    for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.POD):
        await namespace.client.request("DELETE", kind.path(namespace.name))

    async def no_pods():
        return not await namespace.items(kinds.POD)

    await eventually(no_pods)


@pytest.fixture
async def node(client):  # noqa: F811
    """A node that takes ordinary pods."""
    nodes = (await client.get(kinds.NODE.path(), Json))["items"]
    untainted = [node for node in nodes if not node["spec"].get("taints")]
    return (untainted or nodes)[0]


@pytest.fixture
def host(node):
    """The address at which the API server reaches this process."""
    if named := os.environ.get("PODFIT_E2E_HOST"):
        return named
    address = next(entry["address"] for entry in node["status"]["addresses"] if entry["type"] == "InternalIP")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as route:
        route.connect((address, 10250))  # sends nothing: it only picks the local address
        return route.getsockname()[0]


@pytest.fixture
async def metrics_api(client, host, tmp_path):  # noqa: F811
    """Makes sure that metrics.k8s.io is served."""
    if await client.find(kinds.discovery_path(kinds.POD_METRICS.api_version), Json):
        yield
    else:
        async with metrics_from_kubelets(client, host, tmp_path):
            yield


@pytest.fixture
async def podfit(ns, kubeconfig, caplog, host):
    for crd in crds():
        if not await ns.find(kind_of(crd), crd["metadata"]["name"]):
            await ns.client.request("POST", kind_of(crd).path(), crd)
    await wait_until_served(ns.client, kinds.VPA.path(), kinds.CHECKPOINT.path())
    async with Podfit(ns, kubeconfig, caplog, host) as podfit:
        yield podfit
