"""The plain HTTP listener: metrics, liveness and readiness."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry

from vpa_core.failure import Fatal
from vpa_core.runtime.metrics import Exposition

Handler = Callable[[web.Request], Awaitable[web.Response]]
Check = Callable[[], str | None]
"""Returns what is wrong, if anything is."""


@asynccontextmanager
async def serve_probes(
    address: str, registry: CollectorRegistry, liveness: Check, readiness: Check
) -> AsyncIterator[None]:
    exposition = Exposition(registry)

    async def metrics(request: web.Request) -> web.Response:
        is_prometheus = "X-Prometheus-Scrape-Timeout-Seconds" in request.headers
        body = await exposition.scrape(str(request.remote) if is_prometheus else None)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    app = web.Application()
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/health-check", _probe(liveness, 500))
    app.router.add_get("/ready", _probe(readiness, 503))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        host, _, port = address.rpartition(":")
        try:
            await web.TCPSite(runner, host.strip("[]") or None, int(port)).start()
        except OSError as error:
            raise Fatal(f"cannot listen on {address}: {error.strerror}. Choose another --address.") from error
        yield
    finally:
        await runner.cleanup()


def _probe(check: Check, failure_status: int) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        problem = check()
        return web.Response(text=problem or "OK", status=failure_status if problem else 200)

    return answer
