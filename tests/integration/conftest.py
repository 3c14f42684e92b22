import pytest

from tests.support import shared_sandbox
from tests.support.fixtures import background, client, ns, podfit, proxy, rollouts  # noqa: F401
from tests.support.updater import MANUAL_RESIZE_NOTED
from vpa_core.log import LineFormatter


@pytest.fixture(scope="session")
def kubeconfig():
    return shared_sandbox.kubeconfig()


@pytest.fixture(autouse=True)
def podfit_knows_its_own_resizes(request, caplog):
    """Whatever a test is about, a pod counts as resized by someone else only if the test has done that."""
    yield
    namespace = request.node.funcargs.get("ns")
    if namespace and not namespace.has_resized:
        lines = map(LineFormatter(as_json=False).format, caplog.get_records("call"))
        assert [line for line in lines if MANUAL_RESIZE_NOTED in line] == []
