"""Each patch still has its effect on the installed version of its library."""

import asyncio
import ssl
import subprocess
import sys
from asyncio.sslproto import SSLProtocol

from vpa_core.patches import set_tls_buffer_size

LOAD_KUBECONFIG = """
import asyncio, sys
from vpa_core.kube.credentials import load_credentials
print(asyncio.run(load_credentials(sys.argv[1])).configuration.host, *sys.modules)
"""
KUBECONFIG = """
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: "http://127.0.0.1:1"}}]
users: [{name: a, user: {token: unused}}]
"""


def test_a_kubeconfig_loads_without_the_generated_code(tmp_path):
    (path := tmp_path / "kubeconfig").write_text(KUBECONFIG)
    host, *modules = subprocess.check_output([sys.executable, "-c", LOAD_KUBECONFIG, path], text=True).split()
    generated = ("kubernetes_asyncio.client.models.", "kubernetes_asyncio.client.api.")
    assert (host, [name for name in modules if name.startswith(generated)]) == ("http://127.0.0.1:1", [])


async def test_a_tls_connection_gets_a_buffer_of_the_size_set(monkeypatch):
    monkeypatch.setattr(SSLProtocol, "max_size", SSLProtocol.max_size)
    set_tls_buffer_size(20_000)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    protocol = SSLProtocol(asyncio.get_running_loop(), asyncio.Protocol(), context, None, server_side=True)
    assert len(protocol.get_buffer(-1)) == 20_000
