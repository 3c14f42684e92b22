"""The webhook's latency. It answers from its caches, so a synthetic server may fill them."""

import asyncio

from benchmarks import workload
from benchmarks.meters import cpu_seconds, until_idle
from benchmarks.report import Report
from benchmarks.reviews import send_reviews
from benchmarks.synthetic import SyntheticCluster, serving

_VPAS, _REVIEWS = 5000, 10_000


async def run(report: Report, fraction: float) -> None:
    count = round(_REVIEWS * fraction)
    for namespaces in (1, 100):
        apps = workload.apps(round(_VPAS * fraction), namespaces=namespaces)
        cluster = SyntheticCluster()
        cluster.put(*workload.nodes(2 * len(apps)))
        cluster.put_apps(apps)
        async with serving(cluster) as launcher:
            webhook = await launcher.start("admission", "--register-webhook=false")
            await until_idle(webhook)
            report.section(f"Webhook, {len(apps):,} VPAs; namespaces: {namespaces}")
            cpu = cpu_seconds(webhook)
            one = await asyncio.to_thread(send_reviews, launcher, apps, clients=1, count=count)
            report.figure("1 client, p50", one.p50_ms, "ms", at_most=0.5)
            report.figure("1 client, p99", one.p99_ms, "ms")
            report.figure("CPU a review, webhook", (cpu_seconds(webhook) - cpu) / count * 1000, "ms")
            report.figure("CPU a review, load generator", one.own_cpu_ms, "ms")
            many = await asyncio.to_thread(send_reviews, launcher, apps, clients=16, count=count)
            report.figure("16 clients, p50", many.p50_ms, "ms")
            report.figure("16 clients, p99", many.p99_ms, "ms", at_most=15)
            report.figure("16 clients, reviews a second", many.per_second)
            unmanaged = [workload.App(0, "no-vpas-here")]
            floor = await asyncio.to_thread(
                send_reviews, launcher, unmanaged, clients=1, count=count, are_sized=False
            )
            report.figure("1 client, p50, with nothing to size", floor.p50_ms, "ms")
