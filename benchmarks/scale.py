"""The largest cluster that Kubernetes supports, and a third of it to show how cost grows."""

import asyncio
import time

from benchmarks import workload
from benchmarks.launch import Launcher
from benchmarks.meters import cpu_seconds, resident_mib, rounds_done, seconds_in_rounds, until_idle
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
        cluster.put(*workload.nodes(_REPLICAS * len(some)))
        cluster.put_apps(some)
        cluster.usage()
        report.section(f"Recommender at {len(some):,} VPAs and {_REPLICAS * len(some):,} pods")
        async with serving(cluster) as launcher:
            cpu_per_vpa.append(await _measure(report, cluster, launcher, len(some)) / len(some))
    report.figure(
        "CPU per VPA, against a third of the size", cpu_per_vpa[1] / cpu_per_vpa[0], "x", at_most=1.3
    )
    for command in ("updater", "admission"):
        report.section(f"The {command} in the same cluster")
        async with serving(cluster) as launcher:
            await _measure_start(report, launcher, command)
    report.section("Recommender, when no VPA has a status yet")
    cluster.put(*(app.vpa() | {"status": {}} for app in apps))
    async with serving(cluster) as launcher:
        await _measure_catching_up(report, cluster, launcher, len(apps))


async def _measure(report: Report, cluster: SyntheticCluster, launcher: Launcher, vpas: int) -> float:
    """Returns the CPU time of a round."""
    started = time.monotonic()
    recommender = await launcher.start_as(TimedComponent, "recommender", *_FLAGS)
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
    _report_limits(report, recommender)
    return cpu


async def _measure_start(report: Report, launcher: Launcher, command: str) -> None:
    started = time.monotonic()
    flags = ("--register-webhook=false",) if command == "admission" else ()
    component = await launcher.start_as(TimedComponent, command, *flags)
    await until_idle(component)
    report.figure("Start to idle", time.monotonic() - started, "s")
    report.figure("Peak RSS", resident_mib(component, peak=True), "MiB")
    component.report_stalls(report, at_most_ms=None)


async def _measure_catching_up(
    report: Report, cluster: SyntheticCluster, launcher: Launcher, vpas: int
) -> None:
    before = cluster.writes[kinds.VPA.plural]
    recommender = await launcher.start_as(TimedComponent, "recommender", "--kube-api-qps=1000")
    report.figure("Wall time of the first pass", await seconds_in_rounds(recommender), "s", at_most=15)
    while await recommender.metric(_PENDING):  # noqa: ASYNC110
        await asyncio.sleep(2)
    await until_idle(recommender)
    require(cluster.writes[kinds.VPA.plural] - before >= vpas, "some statuses were not written")
    _report_limits(report, recommender)


def _report_limits(report: Report, component: TimedComponent) -> None:
    report.figure("Peak RSS", resident_mib(component, peak=True), "MiB", at_most=1536)
    component.report_stalls(report)


async def _until_round(recommender: TimedComponent, number: int) -> None:
    """Until that round is done and written. Asking is a scrape, so scrapes are part of what is measured."""
    while (done := await rounds_done(recommender)) < number or await recommender.metric(_PENDING):
        require(done <= number, "a round and its writes did not fit the interval")
        await asyncio.sleep(2)
