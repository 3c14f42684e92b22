"""Reads the cluster, and runs the updater's own planning on it."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from podfit.kubectl.selection import Selection
from podfit.kubectl.session import Session
from podfit.survey.installs import Installs, find_installs
from podfit.survey.liveness import Liveness, Signs, read_signs
from podfit.survey.sizes import Goals
from updater.controller.expectations import Expectations
from updater.controller.snapshot import take_snapshot
from updater.controller.webhook_health import read_lease_problem
from updater.plan.actions import Step
from updater.plan.boost import plan_unboost, ready_since
from updater.plan.conditions import UPDATE_HELD, conditions_of
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.snapshot import Webhook
from vpa_core.api.codec import Malformed, decode
from vpa_core.api.meta import Condition, Key, find_condition
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY, Amounts
from vpa_core.api.scope import Scope
from vpa_core.api.usage import PodUsage
from vpa_core.api.vpa import Vpa, controlling_vpa
from vpa_core.cluster.caches import Cluster, Extras
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError
from vpa_core.kube.informer import Informer
from vpa_core.log import get_logger
from vpa_core.state.overrides import with_overrides

log = get_logger(__name__)

Usage = Mapping[Key, Mapping[str, Amounts]]
"""By pod, then container."""

# Looking for upstream's updater lists every Deployment.
_SIGNS_SECONDS = 30
_ABOUT_THE_UPDATER = {
    "stopped": "No updater is running: {}. Running pods keep their size.",
    "upstream": "{}, which follows the recommendations and not these targets.",
    "unknown": "Cannot tell whether an updater is running: {}.",
}


@dataclass(frozen=True)
class Assessment:
    vpa: Vpa
    pods: list[Pod]
    """The live ones under its target, whichever VPA controls them."""
    steps: list[Step]
    """One for each of those that it controls."""
    findings: list[Condition]
    target_problem: str | None
    overridden_by: Vpa | None
    goals: Goals
    updater: Liveness


class ClusterView:
    def __init__(self, session: Session, selection: Selection, installs: Installs) -> None:
        self._session = session
        self.selection = selection
        self.installs = installs
        self.cluster = Cluster(session.client, Scope(session.namespace), Extras.SURROUNDINGS | Extras.PDBS)
        self.usage: Usage = {}
        self._signs = Signs(installs)
        self._expectations = Expectations(self.cluster)
        self._lease_problems: dict[Key, str] = {}
        self._lasting_notes: list[str] = []
        self._passing_notes: list[str] = []

    @classmethod
    async def read(cls, session: Session) -> Self:
        survey = cls(session, await Selection.read(session), await find_installs(session))
        if denied := await survey.cluster.load():
            names = ", ".join(map(str, denied))
            survey._lasting_notes.append(f"Not allowed to read {names}; the updater may decide otherwise.")
        await survey.refresh()
        return survey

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
        self._passing_notes = [
            *await self._read_usage(),
            *await self._read_signs(),
            *await self._read_leases(),
        ]

    def notes(self) -> list[str]:
        """Whatever makes the answers less than certain."""
        updaters = [self.installs.updater_of(vpa.metadata.namespace) for vpa in self.selection.vpas()]
        notes = [*self.selection.problems(), *self._lasting_notes, *self._passing_notes]
        needy = (vpa for vpa in self.selection.vpas() if vpa.mode.resizes or vpa.mode.evicts or vpa.has_boost)
        for state, reason in dict.fromkeys(
            map(self._signs.liveness, sorted({v.metadata.namespace for v in needy}))
        ):
            notes += [_ABOUT_THE_UPDATER[state].format(reason)] if state != "running" else []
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
        # The updater's probe is a write, so its result is taken from the condition that it leaves.
        held = find_condition(vpa.status.conditions, UPDATE_HELD)
        webhook = Webhook(
            problem=self._lease_problems.get(found.source, "") if found else "",
            is_reached=not (held and held.is_true and held.reason == Reason.WEBHOOK_DOWN),
        )
        working_sets = {pod.metadata.name: self._working_set(pod) for pod in pods}
        snapshot = take_snapshot(cluster, self._expectations, vpa, webhook, working_sets)
        plan = plan_workload(snapshot, policy, now)
        steps: list[Step] = [
            plan_unboost(step.pod, vpa, snapshot.surroundings, policy, ready_since(step.pod), now)
            if step.reason is Reason.BOOSTED
            else step
            for step in plan.steps
        ]
        return Assessment(
            vpa=vpa,
            pods=pods,
            steps=steps,
            findings=conditions_of(snapshot, plan),
            target_problem=cluster.owners.target_problem(vpa),
            overridden_by=controlling_vpa(cluster.pods.vpas_of(pods[0])) if pods and not steps else None,
            goals=Goals(
                with_overrides(vpa, plan.overrides), all_pods, snapshot.surroundings, policy.sizing, now
            ),
            updater=self._signs.liveness(vpa.metadata.namespace),
        )

    def _working_set(self, pod: Pod) -> dict[str, int]:
        return {name: used[MEMORY] for name, used in self.usage.get(pod.key, {}).items() if MEMORY in used}

    async def _read_usage(self) -> list[str]:
        usage = {}
        try:
            async for page in self._session.client.pages(kinds.POD_METRICS.path(self._session.namespace)):
                for item in page.items or ():
                    with contextlib.suppress(Malformed):
                        pod = decode(item, PodUsage)
                        usage[pod.key] = {entry.name: entry.usage for entry in pod.containers or ()}
        except ApiError as error:
            return [f"Cannot read usage from metrics.k8s.io: {error}"]
        finally:
            self.usage = usage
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
        for found in {
            found.source: found for found in map(self.installs.updater_of, namespaces) if found
        }.values():
            if lease := found.settings.webhook_lease:
                try:
                    self._lease_problems[found.source] = await read_lease_problem(
                        self._session.client, lease, found.settings.webhook_lease_timeout
                    )
                except ApiError as error:
                    notes.append(f"The webhook is assumed to be up, as its Lease cannot be read: {error}")
        return notes
