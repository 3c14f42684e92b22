"""Says, for each HPA that reads a request which a VPA controls, what podfit does about it."""

from collections.abc import AsyncIterator, Iterator

from podfit.doctor.check import Install, Result, ok, skipped, warning
from podfit.kubectl.session import Session
from podfit.survey.levels import LevelReader
from vpa_core.api.neighbours import Hpa
from vpa_core.api.scope import Scope
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.cluster.caches import Cluster, Extras
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.hpa import REPORT, RETARGET, YIELD, Scaled, hpa_conflicts, shared_metrics
from vpa_core.sizing.retarget import may_retarget
from vpa_core.state.hints import read_loads
from vpa_core.state.retarget import read_mark

_GUIDE = "See docs/guides/with-an-hpa.md."


async def hpas(session: Session, install: Install) -> AsyncIterator[Result]:
    cluster = Cluster(session.client, Scope(session.namespace), Extras.HPAS)
    if denied := await cluster.load():
        yield skipped(f"not allowed to read {', '.join(map(str, denied))}", "Run this as someone who may.")
        return
    await LevelReader(session, cluster, install.published).read(install.published)
    acting = sorted((vpa for vpa in cluster.vpas if vpa.mode is not UpdateMode.OFF), key=lambda vpa: vpa.key)
    results = [result for vpa in acting for result in _check(vpa, cluster.hpas_of(vpa))]
    for result in results or [ok("no HPA scales on a request that a VPA changes")]:
        yield result


def _check(vpa: Vpa, hpas: list[Hpa]) -> Iterator[Result]:
    setting = resolve(vpa).hpa_conflict
    for conflict in hpa_conflicts(vpa, hpas):
        yield warning(f"VPA {vpa.key}: {conflict.message}", _GUIDE)
    if (mark := read_mark(vpa)) and mark.message:
        yield warning(f"VPA {vpa.key}: {mark.message}", _GUIDE)
    for metric in shared_metrics(vpa, hpas) if setting != REPORT else ():
        subject = f"VPA {vpa.key}: {metric}{' when it is not paused' if metric.hpa.is_scaled_object else ''}"
        if setting == RETARGET and (obstacle := _obstacle(vpa, metric, hpas)):
            yield warning(f"{subject}, and keeps its target: {obstacle}", _GUIDE)
        else:
            yield ok(f"{subject}; {_doing(vpa, metric, setting)}")


def _obstacle(vpa: Vpa, metric: Scaled, hpas: list[Hpa]) -> str:
    if not (vpa.mode.resizes or vpa.mode.evicts):
        return f"mode {vpa.mode} leaves running pods alone"
    return "" if may_retarget(metric, hpas) else "something else reads or owns the same metric"


def _doing(vpa: Vpa, metric: Scaled, setting: str) -> str:
    if (record := metric.retarget) and record.usage:
        return f"pods are changing size for a target of {record.target}%"
    if record and record.target != record.original:
        return f"podfit has moved its target from {record.original}% to {record.target}%"
    if setting == YIELD:
        return "podfit leaves that request alone"
    if metric.key not in read_loads(vpa):
        return "podfit leaves that request alone, as its recommender has not measured the load"
    return "podfit changes that request only at minReplicas and maxReplicas"
