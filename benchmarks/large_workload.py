"""One VPA over as many pods as a DaemonSet has. Each plan covers them all, and they never stop changing."""

import asyncio
import time

from benchmarks import workload
from benchmarks.meters import cpu_seconds, until_idle
from benchmarks.report import Report, require
from benchmarks.stalls import TimedComponent
from benchmarks.synthetic import SyntheticCluster, serving

_PODS, _EVENTS, _EVENTS_PER_SECOND = 1000, 200, 20


async def run(report: Report, fraction: float) -> None:
    (app,) = workload.apps(1, replicas=round(_PODS * fraction))
    pods, cluster = app.pods(), SyntheticCluster()
    cluster.put(*workload.nodes(len(pods)), app.deployment(), app.replica_set(), app.vpa(), *pods)
    report.section(f"Updater, one VPA of {len(pods):,} pods, {_EVENTS_PER_SECOND} pod events a second")
    async with serving(cluster) as launcher:
        updater = await launcher.start_as(TimedComponent, "updater")
        await until_idle(updater)
        started, cpu = time.monotonic(), cpu_seconds(updater)
        for event in range(_EVENTS):
            cluster.put(pods[event % len(pods)])
            await asyncio.sleep(1 / _EVENTS_PER_SECOND)
        share = (cpu_seconds(updater) - cpu) / (time.monotonic() - started)
        require(
            await updater.metric("podfit_updater_pods") == len(pods), "the updater did not plan every pod"
        )
        report.figure("CPU, of one core", 100 * share, "%")
        updater.report_stalls(report)
