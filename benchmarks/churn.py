"""Memory under endless rollouts and Jobs, with all three components in one process."""

import asyncio
from dataclasses import replace

from benchmarks import workload
from benchmarks.meters import resident_mib
from benchmarks.report import Report, require
from benchmarks.synthetic import SyntheticCluster, serving
from benchmarks.workload import App, owned_by
from podfit.sandbox import objects
from podfit.sandbox.objects import Json

_APPS, _WAVES, _WAVE_SECONDS = 200, 100, 0.5
_FLAGS = ("--register-webhook=false", "--recommender-interval=500ms", "--checkpoints-interval=20s")


async def run(report: Report, fraction: float) -> None:
    apps = workload.apps(round(_APPS * fraction))
    cluster = SyntheticCluster()
    cluster.put(*workload.nodes(2 * len(apps)))
    cluster.put_apps(apps)
    for app in apps:
        cluster.put(*_cron_job(app), *_job(app))
    report.section(f"Churn: {_WAVES} waves of {len(apps)} rollouts and {len(apps)} Jobs, of two pods each")
    sizes = []
    async with serving(cluster) as launcher:
        podfit = await launcher.start("run", *_FLAGS)
        for _ in range(_WAVES):
            apps = [_replace_pods(cluster, app) for app in apps]
            await asyncio.sleep(_WAVE_SECONDS)
            while cluster.unsent_events:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            sizes.append(resident_mib(podfit))
        require(await podfit.metric("podfit_updater_pods") >= 2 * len(apps), "podfit lost sight of the pods")
        require("Traceback" not in podfit.log, f"podfit failed; its log ends:\n{podfit.log[-2000:]}")
    for quarter in range(1, 5):
        waves = _WAVES * quarter // 4
        report.figure(f"RSS after {4 * len(apps) * waves:,} pods", sizes[waves - 1], "MiB")
    growth = sizes[-1] / sizes[_WAVES // 2 - 1] - 1
    report.figure("Growth over the second half", 100 * growth, "%", at_most=2)


def _replace_pods(cluster: SyntheticCluster, old: App) -> App:
    new = replace(old, revision=old.revision + 1)
    cluster.put(new.replica_set(), *new.pods(), *_job(new))
    cluster.delete(*old.pods(), *reversed(_job(old)), old.replica_set())
    return new


def _cron_job(app: App) -> list[Json]:
    name = f"{app.name}-report"
    manifests = [objects.workload("CronJob", name), objects.vpa(name, kind="CronJob") | {"status": {}}]
    for manifest in manifests:
        manifest["metadata"]["namespace"] = app.namespace
    return manifests


def _job(app: App) -> list[Json]:
    name = f"{app.name}-report-{app.revision}"
    job = owned_by(objects.workload("Job", name), "CronJob", f"{app.name}-report")
    job["metadata"]["namespace"] = app.namespace
    pods = [owned_by(pod, "Job", name) for pod in app.pods()]
    for number, pod in enumerate(pods):
        pod["metadata"]["name"] = f"{name}-{number}"
    return [job, *pods]
