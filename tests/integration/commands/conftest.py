import pytest

from tests.support.commands import Commands


@pytest.fixture
def commands(ns, kubeconfig, capsys):
    return Commands(ns, kubeconfig, capsys)
