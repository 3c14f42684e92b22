"""What gateways and other stores need and answer, which Prometheus itself does not."""

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from recommender.settings import Settings
from recommender.sources.cadvisor import SeriesNames, read_usage
from vpa_core.prometheus import PrometheusError
from vpa_core.runtime.flags import read_flags


def matrix(value="1", **fields):
    result = [{"metric": {"pod_name": "web", "name": "app"}, "values": [[60, value]]}]
    return {"status": "success", "data": {"resultType": "matrix", "result": result}, **fields}


async def read(address, *flags):
    async with read_flags(Settings, [f"--prometheus-address={address}", *flags]).prometheus_client(
        60
    ) as client:
        return await read_usage(client, SeriesNames(), "shop", 60, 60, 60)


@pytest.mark.parametrize(
    ("status", "body", "complaint"),
    [
        (200, matrix(isPartial=True), "partial answer: isPartial"),
        (200, matrix("many"), "not a number: .*'many'"),
        (400, {"status": "error", "error": "\x1b[2J\u202ebad\nline"}, r"400:  \[2J bad line$"),
    ],
)
async def test_a_bad_answer_is_one_harmless_line(status, body, complaint):
    async def answer(_):
        return web.json_response(body, status=status)

    async with RawTestServer(answer, host="127.0.0.1") as server:
        with pytest.raises(PrometheusError, match=complaint):
            await read(server.make_url(""))


async def test_the_tenant_the_addresss_query_and_the_proxy_are_used(monkeypatch):
    async def answer(request):
        if request.headers.get("X-Scope-OrgID") != "team-a":
            return web.Response(status=401, text="no org id\n")
        assert request.query.getall("extra_label") == ["a=hunter2", "b=c"]
        return web.json_response(matrix(warnings=["PromQL info: metric might not be a counter"]))

    address = "http://mimir.invalid/prometheus?extra_label=a=hunter2&extra_label=b=c"
    async with RawTestServer(answer, host="127.0.0.1") as proxy:
        monkeypatch.setenv("HTTP_PROXY", str(proxy.make_url("")))
        monkeypatch.setenv("NO_PROXY", "10.96.0.0/12")
        assert (await read(address, "--prometheus-tenant=team-a"))["web", "app"].cpu == [(60, 1000)]
        with pytest.raises(PrometheusError, match=r"mimir.invalid/prometheus answered 401: no org id$"):
            await read(address)
