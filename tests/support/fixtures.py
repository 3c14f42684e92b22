"""Fixtures for any test that has a cluster. The directory's conftest supplies `kubeconfig`."""

import asyncio
import contextlib

import pytest

from tests.support.components import Podfit
from tests.support.namespace import Scratch
from tests.support.proxy import FaultProxy
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials


@pytest.fixture
async def client(kubeconfig):
    """A cluster-admin KubeClient."""
    async with KubeClient.connect(await load_credentials(str(kubeconfig))) as client:
        yield client


@pytest.fixture
async def ns(client):
    """A fresh namespace."""
    async with Scratch(client) as namespace:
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
