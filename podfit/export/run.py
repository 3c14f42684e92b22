"""Gathers the patches into one kustomize Component."""

import time
from collections import defaultdict
from collections.abc import Mapping

import yaml

from podfit.export.patches import Json, Templated, as_created, patch_for
from podfit.export.targets import read_hpas, retargeted, scaling
from podfit.kubectl.output import remark, show_data
from podfit.kubectl.selection import Selection
from podfit.kubectl.session import Session
from podfit.survey.installs import find_installs
from podfit.survey.levels import LevelReader
from vpa_core.api.meta import Key
from vpa_core.api.namespace_limits import LimitRange
from vpa_core.api.scope import Scope
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa, controlling_vpa
from vpa_core.api.workload import Workload
from vpa_core.cluster.caches import Cluster
from vpa_core.failure import Fatal
from vpa_core.kube import kinds
from vpa_core.kube.kinds import Kind
from vpa_core.kube.store import Store
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.hpa import YIELD
from vpa_core.state.hints import read_loads


class _BlockDumper(yaml.SafeDumper):
    """Writes each patch as a block of lines, so that a new size is a one-line diff."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


async def run(session: Session) -> int:
    selection = await Selection.read(session)
    remark(*selection.problems())
    vpas = selection.vpas()
    limit_ranges = await session.read_all(kinds.LIMIT_RANGE, LimitRange, session.namespace)
    workloads = {
        name: await session.read_all(kinds.WORKLOAD_KINDS[name], Templated, session.namespace)
        for name in {vpa.target.kind for vpa in vpas} & kinds.WORKLOAD_KINDS.keys()
    }
    vpas = _one_for_each_target(await _inheriting(session, vpas, workloads))
    hpas = await read_hpas(session)
    patches = []
    for vpa in vpas:
        namespace, target = vpa.metadata.namespace, vpa.target
        kind = kinds.WORKLOAD_KINDS.get(target.kind)
        if kind is None or "." in target.group:
            remark(f"Skipping {vpa.key}: only built-in workloads can be patched, not {target}.")
        elif (workload := workloads[kind.name].get(Key(namespace, target.name))) is None:
            is_unreadable = Key(namespace, target.name) in workloads[kind.name].unreadable
            fault = "is unreadable" if is_unreadable else "does not exist"
            remark(f"Skipping {vpa.key}: its target {target} {fault}.")
        elif hpas is None and (read_loads(vpa) or resolve(vpa).hpa_conflict == YIELD):
            remark(f"Skipping {vpa.key}: it depends on HPAs, which you may not list.")
        else:
            ranges = tuple(limit_ranges.in_namespace(namespace))
            context = SizingContext(limit_ranges=ranges, hpas=scaling(hpas or (), vpa))
            patches += _entries(kind, workload, vpa, context, "" if session.namespace else namespace)
    if not patches:
        raise Fatal(f"found no targets to export in {session.place}")
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patches}
    if session.options.output == "json":
        show_data(component, "json")
    else:
        print(yaml.dump(component, Dumper=_BlockDumper, sort_keys=False), end="")
    return 0


async def _inheriting(
    session: Session, vpas: list[Vpa], workloads: Mapping[str, Store[Templated]]
) -> list[Vpa]:
    """Fills only the caches that the levels need, since an export reads no pods."""
    cluster, installs = Cluster(session.client, Scope(session.namespace)), await find_installs(session)
    levels = LevelReader(session, cluster, installs)
    for kind, store in workloads.items():
        for workload in store:
            cluster.owners.stores[kind].put(Workload(workload.metadata))
    for vpa in vpas:
        cluster.vpas.put(vpa)
    remark(*await levels.read(installs))
    return list(cluster.vpas)


def _entries(kind: Kind, workload: Templated, vpa: Vpa, context: SizingContext, namespace: str) -> list[Json]:
    template = as_created(workload, context)
    context, operations, remarks = retargeted(template, vpa, context)
    patch, reasons = patch_for(kind, workload, template, vpa, context, time.time())
    remark(*(f"{vpa.key}: {reason}" for reason in (*remarks, *reasons)))
    if not patch:
        remark(f"Skipping {vpa.key}: it has no target for the containers of {vpa.target}.")
        return []
    entries = [_entry(kind.name, workload.metadata.name, namespace, patch)]
    if operations:
        hpa = context.hpas[0]
        entries.append(_entry(hpa.kind, hpa.metadata.name, namespace, operations))
    return entries


def _one_for_each_target(vpas: list[Vpa]) -> list[Vpa]:
    by_target = defaultdict(list)
    for vpa in vpas:
        by_target[vpa.metadata.namespace, vpa.target.kind, vpa.target.name].append(vpa)
    chosen = []
    for rivals in by_target.values():
        advising = (vpa for vpa in rivals if vpa.status.recommendation.container_recommendations)
        winner = controlling_vpa(rivals) or next(advising, rivals[0])
        losers = (vpa for vpa in rivals if vpa is not winner)
        remark(*(f"Skipping {vpa.key}: {winner.key} has the same target." for vpa in losers))
        chosen.append(winner)
    return chosen


def _entry(kind: str, name: str, namespace: str, patch: object) -> Json:
    """A base often names no namespace, so a target does so only when it must. Its name is a pattern."""
    target = {"kind": kind, "name": name.replace(".", r"\.")}
    if namespace:
        target["namespace"] = namespace
    return {"target": target, "patch": yaml.safe_dump(patch, sort_keys=False)}
