"""What the kernel and the metrics say about a running component."""

import asyncio
from pathlib import Path

from podfit.sandbox.component import Component

_ROUNDS = "vpa_recommender_execution_latency_seconds"


def cpu_seconds(component: Component) -> float:
    """Of all threads. schedstat counts nanoseconds, where stat would round an idle minute to a few ticks."""
    threads = Path(f"/proc/{component.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def resident_mib(component: Component, *, peak: bool = False) -> float:
    lines = Path(f"/proc/{component.process.pid}/status").read_text().splitlines()
    fields = dict(line.split(":", 1) for line in lines)
    return int(fields["VmHWM" if peak else "VmRSS"].split()[0]) / 1024


async def rounds_done(recommender: Component) -> int:
    return int(await recommender.metric(f"{_ROUNDS}_count", step="total"))


async def seconds_in_rounds(recommender: Component) -> float:
    return await recommender.metric(f"{_ROUNDS}_sum", step="total")


async def until_idle(component: Component) -> None:
    """Returns after a second in which it used under 3% of a core."""
    while True:
        before = cpu_seconds(component)
        await asyncio.sleep(1)
        if cpu_seconds(component) - before < 0.03:
            return
