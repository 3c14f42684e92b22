"""How soon podfit answers, on a real API server with simulated kubelets and nothing else going on."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from benchmarks.real_cluster import real_cluster
from benchmarks.report import Report
from benchmarks.scenes import UPDATER_FLAGS, staging

T = TypeVar("T")

_TRIALS = 10
# By default replicas are resized together, and there would be no wait for the next one to time.
_IN_TURN = "--in-place-skip-disruption-budget=false"
_COMMANDS = {"admission": (), "recommender": ("--leader-elect",), "updater": (*UPDATER_FLAGS, _IN_TURN)}


async def run(report: Report, fraction: float) -> None:
    trials = max(round(_TRIALS * fraction), 1)
    async with real_cluster(8 * trials, kubelets=True) as (client, launcher), staging(client) as scenes:
        report.section(f"Reaction times, {trials} trials each")
        for command, flags in _COMMANDS.items():
            started = time.monotonic()
            component = await launcher.start(command, *flags)
            while not await component.metric("podfit_component_active"):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            report.figure(f"Start to work, {command}", time.monotonic() - started, "s")
        first, second = zip(*await repeated(scenes.recommendation, trials), strict=True)
        show(report, "New recommendation to first resize", first, 1)
        show(report, "One replica settled to next resize", second, 1)
        show(report, "Unboost due to unboost", await repeated(scenes.unboost, trials), 1)
        show(report, "Deferred deadline to eviction", await repeated(scenes.deferred_fallback, trials), 2)
        show(report, "OOM kill to higher limit", await repeated(scenes.oom_rescue, trials), 5)


async def repeated(scene: Callable[[], Awaitable[T]], trials: int, apart: float = 0.37) -> list[T]:
    """Trials overlap, and start at different points within a second, as timestamps have no finer part."""

    async def trial(number: int) -> T:
        await asyncio.sleep(number * apart)
        return await scene()

    return await asyncio.gather(*map(trial, range(trials)))


def show(report: Report, name: str, seconds: Sequence[float], at_most: float) -> None:
    report.figure(f"{name}, median", 1000 * statistics.median(seconds), "ms")
    report.figure(f"{name}, worst", 1000 * max(seconds), "ms", at_most=1000 * at_most)
