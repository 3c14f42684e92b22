"""Each process pays for what it imports, in memory and in start-up time."""

import subprocess
import sys

import pytest

GENERATED = ("kubernetes_asyncio.client.models.", "kubernetes_asyncio.client.api.")


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [("recommender", ("cryptography",)), ("updater", ("numpy", "cryptography")), ("admission", ("numpy",))],
)
def test_a_component_imports_only_what_it_uses(command, unwanted):
    program = f"import sys, podfit.cli, vpa_core.runtime.process, {command}.component; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    modules = imported.stdout.split()
    assert "kubernetes_asyncio.config.kube_config" in modules
    assert [name for name in modules if name.startswith((*GENERATED, "rich", "matplotlib", *unwanted))] == []
