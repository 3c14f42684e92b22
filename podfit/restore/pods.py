"""Finds the pods that are not at their submitted size. It needs neither podfit, nor VPAs, nor their CRD."""

import time

from podfit.kubectl.session import Session
from updater.explain import still_killed_after_resize
from vpa_core.api.pod import Pod
from vpa_core.api.scope import Scope
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube import kinds
from vpa_core.sizing.originals import as_running, as_submitted, was_sized_by_upstream
from vpa_core.state.originals import read_originals


async def changed_pods(session: Session, vpas: list[Vpa] | None) -> list[Pod]:
    """Of these VPAs, or else all of them."""
    if vpas is not None:
        cluster = Cluster(session.client, Scope(session.namespace))
        await cluster.load()
        pods = list({pod.key: pod for vpa in vpas for pod in cluster.pods.pods_of(vpa)}.values())
    else:
        pods = list(await session.read_all(kinds.POD, Pod, session.namespace))
    return sorted((pod for pod in pods if pod.is_live and _is_changed(pod)), key=lambda pod: pod.key)


def _is_changed(pod: Pod) -> bool:
    if was_sized_by_upstream(pod) or pod.is_boosted or still_killed_after_resize(pod, time.time()):
        return True
    return read_originals(pod) is not None and not as_submitted(pod).spec == pod.spec == as_running(pod).spec
