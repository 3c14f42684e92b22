import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from podfit.sandbox.credentials import kubeconfig
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.errors import ApiError
from vpa_core.proxies import proxy_for


@pytest.mark.parametrize(
    ("url", "no_proxy", "is_direct"),
    [
        ("https://10.96.0.1", "", False),
        ("https://10.96.0.1", ".svc, 10.96.0.0/12", True),
        ("https://10.112.0.1", "10.96.0.0/12", False),
        ("https://10.96.0.1", "0.1", False),
        ("https://10.96.0.1", "10.96.0.1:443", True),
        ("https://10.96.0.1", "10.96.0.1:6443", False),
        ("https://[fd00::1]", "10.0.0.0/8,fd00::/108", True),
        ("https://[fd00::1]", "[fd00::1]:443", True),
        ("https://api.example.com", "EXAMPLE.com", True),
        ("https://api.example.com", "*.example.com", True),
        ("https://example.com", ".example.com", False),
        ("https://badexample.com", "example.com,", False),
        ("https://example.com", "*", True),
        ("https://127.0.0.1:6443", "", True),
        ("https://localhost:6443", "", True),
        ("http://example.com", "", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(url, no_proxy, is_direct):
    proxy = proxy_for(URL(url), {"HTTPS_PROXY": "proxy:3128", "no_proxy": no_proxy})
    assert proxy == (None if is_direct else URL("http://proxy:3128"))


async def test_a_proxy_in_the_environment_is_used_and_its_password_is_not_shown(tmp_path, monkeypatch):
    async def answer(request):
        assert request.headers["Proxy-Authorization"] == "Basic bWU6aHVudGVyMg=="
        return web.Response(text="proxy", status=407 if request.method == "CONNECT" else 200)

    async def get(server):
        (tmp_path / "config").write_bytes(kubeconfig({"server": server}, {}))
        async with KubeClient.connect(await load_credentials(str(tmp_path / "config"))) as client:
            assert client.credentials.proxy
            return await client.request("GET", "/version")

    async with RawTestServer(answer, host="127.0.0.1") as proxy:
        monkeypatch.setenv("NO_PROXY", "10.96.0.0/12")
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://me:hunter2@127.0.0.1:{proxy.port}")
        assert await get("http://cluster.invalid") == b"proxy"
        with pytest.raises(ApiError, match=r"the proxy answered 407$"):
            await get("https://cluster.invalid")
