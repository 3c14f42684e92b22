"""Fixtures for any test that has a cluster. The directory's conftest supplies `kubeconfig`."""

import asyncio
import contextlib

import pytest

from podfit.sandbox import objects
from tests.support import shared_sandbox
from tests.support.components import Podfit
from tests.support.namespace import Scratch
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.errors import ApiError
from vpa_core.kube.kinds import Kind


@pytest.fixture
async def client(kubeconfig):
    """A cluster-admin KubeClient."""
    async with KubeClient.connect(await load_credentials(str(kubeconfig))) as client:
        yield client


@pytest.fixture
async def ns(client):
    """A fresh namespace."""
    async with Scratch(client, is_kept=shared_sandbox.ends_with_the_run()) as namespace:
        yield namespace


@pytest.fixture
async def proxy(kubeconfig, tmp_path):
    async with FaultProxy(kubeconfig, tmp_path) as proxy:
        yield proxy


@pytest.fixture
async def podfit(ns, kubeconfig, caplog):
    """Starts real components that see only the test's namespace."""
    async with Podfit(ns, kubeconfig, caplog) as podfit:
        yield podfit


@pytest.fixture
async def background(client):
    """`background(coroutine)` runs it until the test ends. If it fails, so does the test."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    for task in tasks:
        with contextlib.suppress(asyncio.CancelledError):
            await task


@pytest.fixture
async def rollouts(ns):
    """Builds objects of a custom kind, with /scale, that is this test's own."""
    group = f"{ns.name}.example.com"
    scale = {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".spec.active",
    }
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": schema,
        "subresources": {"scale": scale},
    }
    names = {"kind": "Rollout", "plural": "rollouts"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
    await ns.create(
        objects.manifest(
            "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"rollouts.{group}", spec=spec
        )
    )
    kind = Kind(f"{group}/v1", "Rollout", "rollouts")

    async def is_served():
        try:
            return await ns.items(kind) == [] and await ns.client.get(f"/apis/{kind.api_version}", dict)
        except ApiError:
            return False

    await eventually(is_served)
    return lambda name, **spec: objects.manifest(kind.api_version, "Rollout", name, spec=spec)
