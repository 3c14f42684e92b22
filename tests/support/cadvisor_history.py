"""A real Prometheus that holds days of cAdvisor-shaped series."""

import contextlib
import json
import time

import aiohttp
from aiohttp import web

from hack.tools import tool
from podfit.sandbox.processes import ProcessGroup, free_port
from tests.support.waiting import eventually

STEP = 600


def series(name, labels, value_at, hours_ago, step=STEP):
    """Exposition lines, one every `step` seconds. `value_at` takes the seconds since the first."""
    text = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items())
    first, last = (int(time.time() - hours * 3600) for hours in hours_ago)
    return [f"{name}{{{text}}} {value_at(at - first)} {at * 1000}" for at in range(first, last + 1, step)]


def container_series(labels, cores, memory, hours_ago=(48, 0), step=STEP):
    return [
        *series("container_cpu_usage_seconds_total", labels, lambda age: cores * age, hours_ago, step),
        *series("container_memory_working_set_bytes", labels, lambda _: memory, hours_ago, step),
    ]


@contextlib.asynccontextmanager
async def prometheus_with(lines, port=None, flags=(), **configuration):
    """Yields its URL. An empty Prometheus takes samples of any age in its first scrape, oldest first."""
    pending = sorted(lines, key=lambda line: int(line.rpartition(" ")[2]))

    async def scrape(_):
        text = "".join(f"{line}\n" for line in pending)
        pending.clear()
        return web.Response(text=text)

    app = web.Application()
    app.router.add_get("/metrics", scrape)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    job = {
        "job_name": "history",
        "honor_labels": True,
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{runner.addresses[0][1]}"]}],
    }
    address = f"127.0.0.1:{port or free_port()}"

    async def is_loaded():
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{address}/api/v1/query?query=up==1") as answer:
                return answer.ok and (await answer.json())["data"]["result"]

    try:
        with ProcessGroup() as processes:
            (processes.directory / "prometheus.yml").write_text(
                json.dumps({"scrape_configs": [job], **configuration})
            )
            # Compaction would cut two-hour blocks out of the days of samples while the test queries them.
            flags = [f"--web.listen-address={address}", "--storage.tsdb.min-block-duration=30d", *flags]
            processes.start("prometheus", [await tool("prometheus"), *flags])
            await eventually(is_loaded)
            yield f"http://{address}"
    finally:
        await runner.cleanup()
