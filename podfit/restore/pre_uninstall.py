"""Stops an install while it still has its rights, and ends what only its updater would have ended."""

import asyncio
from functools import partial

from podfit.kubectl.output import counted, remark
from podfit.kubectl.session import Session
from podfit.restore.resizes import AT_ONCE, resize
from podfit.survey.deployment import Deployment
from updater.explain import is_unschedulable
from vpa_core.api.meta import Key, Object
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import controlling_vpa
from vpa_core.cluster.caches import Cluster, Extras
from vpa_core.cluster.levels import LevelWatch
from vpa_core.failure import Fatal
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError, suppress_status
from vpa_core.runtime.names import CLUSTER_SETTINGS
from vpa_core.runtime.published import NAME_LABEL
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.restore import without_growth
from vpa_core.sizing.unboost import boosted_containers, unboost

# Longer than the pods' grace period, within which the recommender saves its history.
_STOP_SECONDS = 60.0
_POLL_SECONDS = 0.5


async def run(session: Session, *, release: str) -> int:
    selector = f"{NAME_LABEL}=podfit"
    selector += f",app.kubernetes.io/instance={release}" if release else ""
    params = {"labelSelector": selector}
    deployments = list(await session.read_all(kinds.DEPLOYMENT, Deployment, session.namespace, params))
    if not deployments:
        raise Fatal(f"no Deployment in {session.place} has the labels {selector}; name podfit's with -n")
    await _stop(session, deployments, selector)
    updater = next((d for d in deployments if "updater" in d.components and not d.is_dry_run), None)
    return await _release_pods(session, updater) if updater else 0


async def _stop(session: Session, deployments: list[Deployment], selector: str) -> None:
    client = session.client
    # First, since with failurePolicy Fail a registered webhook that is down would refuse every pod.
    for name in filter(None, (deployment.webhook_configuration for deployment in deployments)):
        with suppress_status(404):
            await client.delete(kinds.WEBHOOK_CONFIGURATION.path(name=name))
            remark(f"Removed the webhook {name}.")
    for deployment in deployments:
        await client.patch(kinds.DEPLOYMENT.path(*deployment.key, "scale"), {"spec": {"replicas": 0}}, Object)
    params = {"labelSelector": f"{selector},app.kubernetes.io/component!=pre-uninstall"}
    try:
        async with asyncio.timeout(_STOP_SECONDS):
            while True:
                pods = await session.read_all(kinds.POD, Pod, session.namespace, params)
                if all(pod.is_finished for pod in pods):
                    break
                await asyncio.sleep(_POLL_SECONDS)
        remark(f"Stopped {counted(len(deployments), 'Deployment')}.")
    except TimeoutError:
        remark("Some of podfit's pods have not ended, so the last minutes of history may be unsaved.")


async def _release_pods(session: Session, updater: Deployment) -> int:
    cluster = await _as_seen_by(updater, session)
    turns = asyncio.Semaphore(AT_ONCE)

    async def release(pod: Pod) -> bool:
        try:
            async with turns:
                with suppress_status(404):
                    await resize(session.client, pod, partial(_lasting_size, cluster))
        except (ApiError, _OutOfReach) as error:
            remark(f"Cannot resize pod {pod.key}: {error}")
            return False
        return True

    pods = [pod for pod in cluster.pods if pod.is_live and (pod.is_boosted or _is_stranded(cluster, pod))]
    results = await asyncio.gather(*map(release, pods))
    remark(f"Released {counted(sum(results), 'pod')} from a boost or from a size that fits no node.")
    if not all(results):
        remark("Replace the pods named above, and run this again. `helm uninstall --no-hooks` skips it.")
    return 0 if all(results) else 1


async def _as_seen_by(updater: Deployment, session: Session) -> Cluster:
    """With the settings that VPAs inherit, since a pause or a bound there decides where a boost ends."""
    cluster = Cluster(session.client, updater.scope, Extras.SIZING_CONTEXT)
    levels = LevelWatch(session.client, cluster, Key(updater.metadata.namespace, CLUSTER_SETTINGS))
    await cluster.load()
    async with asyncio.TaskGroup() as tasks:
        following = tasks.create_task(levels.run())
        await levels.settle()
        following.cancel()
    return cluster


class _OutOfReach(Exception):
    """Says why no resize can end the boost."""


def _is_stranded(cluster: Cluster, pod: Pod) -> bool:
    return is_unschedulable(pod) and without_growth(pod, cluster.sizing_context(pod, None)) is not pod


def _lasting_size(cluster: Cluster, pod: Pod) -> Pod:
    """A pod that is still starting keeps its submitted CPU, as it would have had without podfit."""
    vpa = controlling_vpa(cluster.pods.vpas_of(pod))
    context = cluster.sizing_context(pod, vpa)
    if pod.is_boosted:
        sizing = unboost(
            pod, boosted_containers(pod), vpa, context, SizingOptions(), has_started=pod.is_ready
        )
        if sizing.obstacle:
            raise _OutOfReach(sizing.obstacle.message)
        pod = sizing.pod
    return without_growth(pod, context) if is_unschedulable(pod) else pod
