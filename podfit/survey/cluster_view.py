"""A command's view of the cluster: its objects, and what the updater would do with each VPA."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from podfit.kubectl.selection import Selection
from podfit.kubectl.session import Session
from podfit.survey.installs import Installs, find_installs
from podfit.survey.levels import LevelReader
from podfit.survey.liveness import Liveness, Signs, read_signs
from podfit.survey.sizes import Goals
from updater.explain import Policy, Step, explain, read_lease_problem
from vpa_core.api.meta import Condition, Key
from vpa_core.api.pod import Pod
from vpa_core.api.scope import Scope
from vpa_core.api.vpa import Vpa, controlling_vpa
from vpa_core.cluster.caches import Cluster, Extras
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError
from vpa_core.kube.informer import Informer
from vpa_core.log import get_logger
from vpa_core.policy.settings import mistakes_in
from vpa_core.usage.metrics_api import PodUsage, list_pod_usage

log = get_logger(__name__)

Usage = Mapping[Key, PodUsage]

# Looking for upstream's updater lists every Deployment.
_SIGNS_SECONDS = 30
_ABOUT_THE_UPDATER = {
    "stopped": "No updater is running: {}. Running pods keep their size.",
    "upstream": "{}, which follows the recommendations and not these targets.",
    "unknown": "Cannot tell whether an updater is running: {}.",
}


@dataclass(frozen=True)
class Assessment:
    """One VPA, its pods and the updater's plan for them."""

    vpa: Vpa
    pods: list[Pod]
    """The live ones under its target, whichever VPA controls them."""
    steps: list[Step]
    """One for each of those that it controls."""
    conditions: list[Condition]
    target_problem: str | None
    overridden_by: Vpa | None
    goals: Goals
    updater: Liveness


class ClusterView:
    """The caches that the updater would have, filled with the user's own permissions."""

    def __init__(self, session: Session, selection: Selection, installs: Installs) -> None:
        self._session = session
        self.selection = selection
        self.installs = installs
        self.cluster = Cluster(session.client, Scope(session.namespace), Extras.SIZING_CONTEXT | Extras.PDBS)
        self._levels = LevelReader(session, self.cluster, installs)
        self.usage: Usage = {}
        self._signs = Signs(installs)
        self._lease_problems: dict[Key, str] = {}
        self._lasting_notes: list[str] = []
        self._passing_notes: list[str] = []

    @classmethod
    async def read(cls, session: Session) -> Self:
        view = cls(session, await Selection.read(session), await find_installs(session))
        if denied := await view.cluster.load():
            names = ", ".join(map(str, denied))
            view._lasting_notes.append(f"Not allowed to read {names}; the updater may decide otherwise.")
        await view.refresh()
        return view

    async def count_other_tenants(self) -> None:
        """The pods of other namespaces take room on the nodes too."""
        found = self.installs.updater_of(self._session.namespace)
        if len(self.cluster.nodes) and not (found and found.settings.only_namespace):
            try:
                await Informer(self._session.client, kinds.POD, Pod, self.cluster.pods).list()
            except ApiError as error:
                self._lasting_notes.append(f"Nodes may be fuller than assumed: {error.message}")

    async def refresh(self) -> None:
        """Reads what no watch covers."""
        notes = await self._read_usage() + await self._read_signs() + await self._read_leases()
        self._passing_notes = notes + await self._levels.read(self.installs)

    def notes(self) -> list[str]:
        """Whatever makes the answers less than certain."""
        vpas = [self.cluster.vpas.complete(vpa) for vpa in self.selection.vpas()]
        updaters = [self.installs.updater_of(vpa.metadata.namespace) for vpa in vpas]
        notes = [*self.selection.problems(), *self._lasting_notes, *self._passing_notes]
        notes += dict.fromkeys(str(mistake) for vpa in vpas for mistake in mistakes_in(vpa))
        namespaces = {v.metadata.namespace for v in vpas if v.mode.resizes or v.mode.evicts or v.has_boost}
        for state, reason in dict.fromkeys(map(self._signs.liveness, sorted(namespaces))):
            if state != "running":
                notes.append(_ABOUT_THE_UPDATER[state].format(reason))
        if assumed := updaters.count(None):
            subject = "this VPA" if len(updaters) == 1 else f"{assumed} of these VPAs"
            why = self.installs.why_assumed("updater", subject)
            notes.append(f"{why}, so states show what podfit would do with its default flags.")
        if any(found and found.is_dry_run for found in updaters):
            notes.append("The updater is in a dry run: it plans these steps, and takes none.")
        return notes

    def assess_all(self, now: float) -> list[Assessment]:
        assessments = []
        for vpa in filter(None, (self.cluster.vpas.get(vpa.key) for vpa in self.selection.vpas())):
            with log.surviving(f"Cannot plan for VPA {vpa.key}, so it is left out"):
                assessments.append(self._assess(vpa, now))
        return assessments

    def _assess(self, vpa: Vpa, now: float) -> Assessment:
        cluster, found = self.cluster, self.installs.updater_of(vpa.metadata.namespace)
        policy = found.settings.policy if found else Policy()
        all_pods = cluster.pods.pods_of(vpa)
        pods = [pod for pod in all_pods if pod.is_live]
        lease_problem = self._lease_problems.get(found.source, "") if found else ""
        preview = explain(cluster, vpa, policy, self.usage, lease_problem, now)
        steps = preview.steps
        return Assessment(
            vpa=vpa,
            pods=pods,
            steps=steps,
            conditions=preview.conditions,
            target_problem=cluster.owners.target_problem(vpa),
            overridden_by=controlling_vpa(cluster.pods.vpas_of(pods[0])) if pods and not steps else None,
            goals=Goals(preview.vpa, all_pods, preview.context, policy.sizing, now),
            updater=self._signs.liveness(vpa.metadata.namespace),
        )

    async def _read_usage(self) -> list[str]:
        try:
            self.usage = await list_pod_usage(self._session.client, self._session.namespace)
        except ApiError as error:
            self.usage = {}
            return [f"Cannot read usage from metrics.k8s.io: {error}"]
        return []

    async def _read_signs(self) -> list[str]:
        now, namespaces = time.time(), {vpa.metadata.namespace for vpa in self.selection.vpas()}
        if now < self._signs.read_at + _SIGNS_SECONDS:
            return []
        try:
            if self._signs.read_at:
                self.installs = await find_installs(self._session)
            self._signs = await read_signs(self._session, self.installs, namespaces, now)
        except ApiError as error:
            return [f"Cannot look for the updater: {error}"]
        return []

    async def _read_leases(self) -> list[str]:
        notes = []
        namespaces = {vpa.metadata.namespace for vpa in self.selection.vpas()}
        updaters = {found.source: found for found in map(self.installs.updater_of, namespaces) if found}
        for found in updaters.values():
            if lease := found.settings.webhook_lease:
                try:
                    self._lease_problems[found.source] = await read_lease_problem(
                        self._session.client, lease, found.settings.webhook_lease_timeout, time.time()
                    )
                except ApiError as error:
                    notes.append(f"The webhook is assumed to be up, as its Lease cannot be read: {error}")
        return notes
