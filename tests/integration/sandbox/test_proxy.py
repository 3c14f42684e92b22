import pytest

from podfit.sandbox import objects
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.errors import ApiError


@pytest.fixture
async def proxied(proxy):
    async with KubeClient.connect(await load_credentials(str(proxy.kubeconfig))) as client:
        yield client


@pytest.mark.parametrize(
    ("fault", "status", "takes_effect"),
    [("429", 429, False), ("502", 502, False), ("drop", 0, False), ("lose-reply", 0, True)],
)
async def test_a_write_fails_as_told(ns, proxy, proxied, fault, status, takes_effect):
    proxy.inject(fault, verb="POST", times=1)
    with pytest.raises(ApiError) as failure:
        await proxied.request("POST", kinds.VPA.path(ns.name), objects.vpa("first"))
    assert failure.value.status == status
    assert bool(await ns.find(kinds.VPA, "first")) == takes_effect
    await proxied.request("POST", kinds.VPA.path(ns.name), objects.vpa("second"))


@pytest.mark.parametrize(("fault", "more_lines"), [("410", 1), ("cut", 0)])
async def test_an_open_watch_can_be_broken(ns, proxy, proxied, fault, more_lines):
    await ns.create(objects.vpa("web"))
    lines = proxied.lines(kinds.VPA.path(ns.name), {"watch": "true"})
    assert b"ADDED" in await anext(lines)
    assert proxy.break_watches(fault) == 1
    assert len([line async for line in lines]) == more_lines
