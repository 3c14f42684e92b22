"""A thousand recommendations change at once. Urgent work must not queue behind the resizes."""

import asyncio
import time
from itertools import pairwise

from benchmarks import workload
from benchmarks.meters import cpu_seconds, resident_mib, until_idle
from benchmarks.reactions import repeated, show
from benchmarks.real_cluster import concurrently, create, create_namespaces, real_cluster
from benchmarks.report import Report, require
from benchmarks.scenes import NO_RECOMMENDER, UPDATER_FLAGS, staging
from benchmarks.workload import App
from podfit.sandbox.namespace import Namespace
from vpa_core.api.meta import Object
from vpa_core.api.pod import Pod
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.informer import Informer
from vpa_core.kube.store import Store

_VPAS, _TRIALS = 1000, 5
_RATE_LIMIT, _BURST = 50, 100
_REQUESTS_PER_RESIZE = 2  # the record on the pod, then the resize
_PATIENCE_SECONDS = 600


async def run(report: Report, fraction: float) -> None:
    apps = workload.apps(round(_VPAS * fraction))
    pods = 2 * len(apps)
    async with real_cluster(pods, kubelets=True) as (client, launcher), staging(client) as scenes:
        await create_namespaces(client, apps)
        await concurrently(lambda app: _create_app(client, app), apps)
        await launcher.start("admission")
        await launcher.start("recommender")
        updater = await launcher.start("updater", *UPDATER_FLAGS)
        async with asyncio.TaskGroup() as tasks, asyncio.timeout(_PATIENCE_SECONDS):
            witness = _Witness(client, {app.namespace for app in apps})
            watching = [tasks.create_task(informer.run()) for informer in witness.informers]
            for informer in witness.informers:
                await informer.synced.wait()
            await until_idle(updater)
            report.section(f"Storm: {len(apps):,} recommendations change, for {pods:,} pods")
            started, cpu = time.monotonic(), cpu_seconds(updater)
            await concurrently(lambda app: _raise_target(client, app), apps)
            report.figure("Writing the recommendations", time.monotonic() - started, "s")
            unboosts, rescues = await asyncio.gather(
                repeated(scenes.unboost, _TRIALS, apart=2.3), repeated(scenes.oom_rescue, _TRIALS, apart=2.3)
            )
            require(len(witness.resizes) < pods or fraction < 1, "the storm was over before the urgent work")
            while len(witness.resizes) < pods:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            for task in watching:
                task.cancel()

        at_the_limit = max(_REQUESTS_PER_RESIZE * pods - _BURST, 0) / _RATE_LIMIT
        report.figure("All pods resized", witness.resizes[-1] - started, "s", at_most=1.2 * at_the_limit)
        report.figure("The least that the rate limit allows", at_the_limit, "s")
        report.figure("Updater, CPU a resize", 1000 * (cpu_seconds(updater) - cpu) / pods, "ms")
        report.figure("Updater, peak RSS", resident_mib(updater, peak=True), "MiB")
        show(report, "Unboost due to unboost", unboosts, 1)
        show(report, "OOM kill to higher limit", rescues, 5)
        longest = max(later - earlier for earlier, later in pairwise((*witness.renewals, time.monotonic())))
        report.figure("Longest time between Lease renewals, due every 2 s", longest, "s", at_most=3)


class _Witness:
    """Notes when pods of these namespaces are resized, and when the updater renews its Lease."""

    def __init__(self, client: KubeClient, namespaces: set[str]) -> None:
        self.resizes: list[float] = []
        self.renewals: list[float] = []
        pods = Store[Pod](lambda pod: pod.metadata.namespace in namespaces)
        pods.subscribe(self._on_pod)
        leases = Store[Object](lambda lease: lease.metadata.name == "vpa-updater")
        leases.subscribe(lambda *_: self.renewals.append(time.monotonic()))
        self.informers = (
            Informer(client, kinds.POD, Pod, pods),
            Informer(client, kinds.LEASE, Object, leases, namespace="kube-system"),
        )

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and old.spec.containers != new.spec.containers:
            self.resizes.append(time.monotonic())


async def _create_app(client: KubeClient, app: App) -> None:
    await create(client, app.deployment(), app.replica_set(), *app.pods())
    await create(client, app.vpa(recommenders=NO_RECOMMENDER))


async def _raise_target(client: KubeClient, app: App) -> None:
    await Namespace(client, app.namespace).recommend(app.name, cpu="600m", memory="520Mi")
