import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from podfit.sandbox.credentials import kubeconfig
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials


def server_that_says(text):
    async def answer(_):
        return web.Response(text=text)

    return RawTestServer(answer, host="127.0.0.1")


@pytest.mark.parametrize(("has_proxy", "reached"), [(True, b"proxy"), (False, b"server")])
async def test_a_proxy_in_the_environment_is_used(has_proxy, reached, tmp_path, monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    async with server_that_says("server") as server, server_that_says("proxy") as proxy:
        if has_proxy:
            monkeypatch.setenv("HTTP_PROXY", str(proxy.make_url("")))
        (tmp_path / "config").write_bytes(kubeconfig({"server": str(server.make_url(""))}, {}))
        async with KubeClient.connect(await load_credentials(str(tmp_path / "config"))) as client:
            assert await client.request("GET", "/version") == reached
