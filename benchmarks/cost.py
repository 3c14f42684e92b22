"""CPU, memory and writes of the three components with default flags, on a real API server."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from prometheus_client.parser import text_string_to_metric_families

from benchmarks import workload
from benchmarks.launch import Launcher
from benchmarks.meters import cpu_seconds, resident_mib, rounds_done, seconds_in_rounds, until_idle
from benchmarks.real_cluster import concurrently, create, create_namespaces, real_cluster
from benchmarks.report import Report, require
from benchmarks.reviews import send_reviews
from benchmarks.workload import App
from podfit.sandbox import metrics_api
from podfit.sandbox.cluster import wait_until_served
from podfit.sandbox.component import Component
from podfit.sandbox.namespace import Namespace
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient

_SMALL, _LARGE = 1000, 5000
_ROUNDS, _ROUND_SECONDS = 2, 60
_MOST_MIB = {"recommender": 250, "updater": 200, "admission": 150}


async def run(report: Report, fraction: float) -> None:
    apps = workload.apps(round(_LARGE * fraction))
    present: list[App] = []
    async with (
        real_cluster(2 * len(apps), kubelets=False) as (client, launcher),
        _serving_usage(client, launcher, present),
    ):
        await create_namespaces(client, apps)
        for size in (_SMALL, _LARGE):
            added = apps[len(present) : round(size * fraction)]
            await concurrently(lambda app: _create_app(client, app), added)
            present += added
            report.section(f"Cost at {len(present):,} VPAs and {2 * len(present):,} pods")
            await _measure(report, client, launcher, present, size)


async def _create_app(client: KubeClient, app: App) -> None:
    await create(client, app.deployment(), app.replica_set(), *app.pods(), app.vpa(), app.checkpoint())


async def _measure(
    report: Report, client: KubeClient, launcher: Launcher, apps: Sequence[App], size: int
) -> None:
    pod = await client.request("GET", kinds.POD.path(apps[0].namespace, apps[0].pod_names[0]))
    report.figure("A pod, as served", len(pod), "bytes")
    webhook = await launcher.start("admission", "--unregister-on-exit")
    await asyncio.to_thread(send_reviews, launcher, apps, clients=16, count=len(apps))
    updater = await launcher.start("updater")
    await until_idle(updater)

    started = time.monotonic()
    recommender = await launcher.start("recommender")
    report.figure("Recommender, start to the first full pass", time.monotonic() - started, "s", at_most=30)
    # From the middle of one pause between rounds to the middle of another, so that no write is cut off.
    await asyncio.sleep(_ROUND_SECONDS / 3)
    await _measure_rounds(report, client, recommender, updater, size / _LARGE)

    components = {"recommender": recommender, "updater": updater, "admission": webhook}
    peaks = {name: resident_mib(component, peak=True) for name, component in components.items()}
    for name, peak in peaks.items():
        report.figure(f"Peak RSS, {name}", peak, "MiB", at_most=_MOST_MIB[name])
    report.figure("Peak RSS, all three", sum(peaks.values()), "MiB", at_most=325 if size == _SMALL else None)
    settled = await updater.metric("podfit_updater_pods", state="settled")
    require(settled == 2 * len(apps), f"the updater found {settled:g} pods settled")
    recommender.process.kill()
    await asyncio.gather(updater.stop(), webhook.stop())


async def _measure_rounds(
    report: Report, client: KubeClient, recommender: Component, updater: Component, share: float
) -> None:
    writes, wall = await _writes(client), await seconds_in_rounds(recommender)
    recommender_cpu, updater_cpu = cpu_seconds(recommender), cpu_seconds(updater)
    await asyncio.sleep(_ROUNDS * _ROUND_SECONDS)
    recommender_cpu = (cpu_seconds(recommender) - recommender_cpu) / _ROUNDS
    updater_cpu = (cpu_seconds(updater) - updater_cpu) / _ROUNDS
    writes = (await _writes(client) - writes) / _ROUNDS
    wall = (await seconds_in_rounds(recommender) - wall) / _ROUNDS
    require(await rounds_done(recommender) == _ROUNDS + 1, "the recommender fell behind its interval")
    failures = await recommender.metric("vpa_recommender_metric_server_responses", is_error="true")
    require(not failures, "the recommender got no samples in some round")
    report.figure("Recommender, CPU a round with its writes", recommender_cpu, "s", at_most=3 * share)
    report.figure("Recommender, wall time of a pass", wall, "s")
    report.figure("Status and checkpoint writes a round", writes, at_most=800 * share)
    report.figure("Updater, CPU a minute with nothing to do", updater_cpu, "s", at_most=0.3 * share)


async def _writes(client: KubeClient) -> float:
    """As the API server counts them."""
    lines = (await client.request("GET", "/metrics")).decode().splitlines()
    requests = "\n".join(line for line in lines if line.startswith("apiserver_request_total"))
    return sum(
        sample.value
        for family in text_string_to_metric_families(requests)
        for sample in family.samples
        if sample.labels["group"] == kinds.VPA.group
        and sample.labels["verb"] not in ("GET", "LIST", "WATCH")
        and not sample.labels["dry_run"]
    )


@asynccontextmanager
async def _serving_usage(client: KubeClient, launcher: Launcher, apps: Sequence[App]) -> AsyncIterator[None]:
    async def usage() -> list[metrics_api.PodUsage]:
        return [workload.usage(app.namespace, pod) for app in apps for pod in app.pod_names]

    async with metrics_api.serve_metrics(usage, launcher.credentials.server_context(), "127.0.0.1") as port:
        registration = metrics_api.registration("127.0.0.1", port, [metrics_api.RESOURCE_API])
        await Namespace(client, "default").create(*registration)
        await wait_until_served(client, kinds.discovery_path(metrics_api.RESOURCE_API))
        yield
