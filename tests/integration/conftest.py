import pytest

from tests.support import shared_sandbox
from tests.support.fixtures import background, client, ns, podfit, proxy, rollouts  # noqa: F401


@pytest.fixture(scope="session")
def kubeconfig():
    return shared_sandbox.kubeconfig()
