import pytest

from podfit.sandbox import SandboxError
from podfit.sandbox.binaries import PROGRAMS, find_binaries


async def test_kubebuilder_assets_are_used_once_complete(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    for program in PROGRAMS[:-1]:
        (tmp_path / program).touch()
    with pytest.raises(SandboxError, match="lacks kube-scheduler"):
        await find_binaries()
    (tmp_path / "kube-scheduler").touch()
    assert await find_binaries() == tmp_path
