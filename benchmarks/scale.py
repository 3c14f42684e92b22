"""The largest cluster that Kubernetes supports, and a third of it to show how cost grows."""

import asyncio
import time

from benchmarks import workload
from benchmarks.launch import Launcher
from benchmarks.meters import cpu_seconds, resident_mib, rounds_done, seconds_in_rounds
from benchmarks.report import Report, require
from benchmarks.stalls import TimedComponent
from benchmarks.synthetic import SyntheticCluster, serving
from vpa_core.kube import kinds

_VPAS, _REPLICAS = 30_000, 5
_ROUNDS = 2
_PENDING = "podfit_recommender_pending_writes"
# Half of both intervals, and a higher rate limit, leave the work of a round as it is by default.
_ROUND_SECONDS = 30
_FLAGS = (f"--recommender-interval={_ROUND_SECONDS}s", "--checkpoints-interval=300s", "--kube-api-qps=500")


async def run(report: Report, fraction: float) -> None:
    apps = workload.apps(round(_VPAS * fraction), namespaces=1000, replicas=_REPLICAS)
    cpu_per_vpa = []
    for some in (apps[: len(apps) // 3], apps):
        cluster = SyntheticCluster()
        cluster.put_apps(some)
        cluster.usage()
        report.section(f"Recommender at {len(some):,} VPAs and {_REPLICAS * len(some):,} pods")
        async with serving(cluster) as launcher:
            cpu_per_vpa.append(await _measure(report, cluster, launcher, len(some)) / len(some))
    report.figure(
        "CPU per VPA, against a third of the size", cpu_per_vpa[1] / cpu_per_vpa[0], "x", at_most=1.3
    )


async def _measure(report: Report, cluster: SyntheticCluster, launcher: Launcher, vpas: int) -> float:
    """Returns the CPU time of a round."""
    started = time.monotonic()
    recommender = TimedComponent(
        launcher.processes, "recommender", _FLAGS, launcher.kubeconfig, "kube-system"
    )
    await recommender.ready()
    report.figure("Start to the first full pass", time.monotonic() - started, "s")
    await _until_round(recommender, 1)
    cpu, wall, writes = cpu_seconds(recommender), await seconds_in_rounds(recommender), cluster.writes.copy()
    await _until_round(recommender, 1 + _ROUNDS)
    cpu = (cpu_seconds(recommender) - cpu) / _ROUNDS
    wall = (await seconds_in_rounds(recommender) - wall) / _ROUNDS
    writes = cluster.writes - writes
    histories = await recommender.metric("vpa_recommender_aggregate_container_states_count")
    require(histories == vpas and writes[kinds.CHECKPOINT.plural], "the recommender took no samples")
    report.figure("Wall time of a pass", wall, "s", at_most=15)
    report.figure("CPU a round, with its writes and the scrapes", cpu, "s")
    report.figure("Writes a round", writes.total() / _ROUNDS)
    report.figure("Peak RSS", resident_mib(recommender, peak=True), "MiB", at_most=1536)
    report.figure("Longest stall of the event loop", recommender.longest_stall_ms(), "ms", at_most=200)
    report.figure("The same in CPU time", recommender.longest_stall_ms(in_cpu_time=True), "ms")
    return cpu


async def _until_round(recommender: TimedComponent, number: int) -> None:
    """Until that round is done and written. Asking is a scrape, so scrapes are part of what is measured."""
    while (done := await rounds_done(recommender)) < number or await recommender.metric(_PENDING):
        require(done <= number, "a round and its writes did not fit the interval")
        await asyncio.sleep(2)
