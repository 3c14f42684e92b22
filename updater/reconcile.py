"""The work on one VPA: snapshot, plan, act."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import TypeGuard

from updater.act import Actor
from updater.census import Census
from updater.conditions import ConditionWriter
from updater.metrics import Metrics
from updater.observe import controlled_pods, read_working_set, take_snapshot
from updater.pace import Pace
from updater.plan.findings import HPA_CONFLICT, findings_of
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.snapshot import Snapshot, Webhook
from updater.plan.steps import Action, Evict, GiveUp, Plan, Resize, Step, Wait
from updater.plan.workload import plan_workload
from updater.report import Reporter, Subject
from updater.webhook import WebhookMonitor
from updater.writes import Writes
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.errors import ApiError
from vpa_core.log import get_logger

log = get_logger(__name__)

# A large workload takes turns with the others, and every batch starts from a new snapshot.
_BATCH = 8
_USAGE_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class Outlook:
    """What should bring a VPA back, besides a change to it or to its pods."""

    review_at: float | None = None
    is_troubled: bool = False
    """It waits for something in its surroundings."""
    nodes: frozenset[str] = frozenset()
    """Those whose room it waits for."""


@dataclass(kw_only=True)
class Reconciler:
    cluster: Cluster
    policy: Policy
    writes: Writes
    webhook: WebhookMonitor | None
    reporter: Reporter
    census: Census
    metrics: Metrics
    conditions: ConditionWriter
    eviction_pace: Pace
    resize_pace: Pace
    dry_run: bool
    _actor: Actor = field(init=False)

    def __post_init__(self) -> None:
        self._actor = Actor(self.writes, self.reporter)

    async def reconcile(self, key: Key, *, urgent_only: bool = False) -> Outlook:
        with self.metrics.latency.labels("total").time():
            with self.metrics.latency.labels("ListVPAs").time():
                await self._lift_setbacks(key)
            planned = await self._plan(key, urgent_only=urgent_only)
            if planned is None:
                self.eviction_pace.cancel(key)
                self.resize_pace.cancel(key)
                return Outlook()
            snapshot, plan = planned
            subject = Subject(snapshot.vpa, len(plan.steps))
            outlook = self._publish(subject, snapshot, plan)
            with self.metrics.latency.labels("EvictPods").time():
                back_at = await self._act(subject, plan, urgent_only=urgent_only)
            review_at = min(filter(None, (outlook.review_at, back_at)), default=None)
            return Outlook(review_at, outlook.is_troubled, outlook.nodes)

    async def _lift_setbacks(self, key: Key) -> None:
        """A request that got no clear answer may have worked, so its pod is read before it counts again."""
        setbacks, vpa = self.writes.ledger.setbacks, self.cluster.vpas.get(key)
        for pod in controlled_pods(self.cluster, vpa) if vpa and setbacks else ():
            setback = setbacks.get(pod.metadata.uid)
            if setback and setback.until is not None and setback.until <= time.time():
                if setback.may_be_disrupted:
                    await self.writes.reread(pod)
                if setbacks.get(pod.metadata.uid) is setback:
                    del setbacks[pod.metadata.uid]

    async def _plan(self, key: Key, *, urgent_only: bool) -> tuple[Snapshot, Plan] | None:
        """A plan may ask for usage and then for a probe; each answer leads to a new plan."""
        working_sets: dict[str, dict[str, int]] = {}
        for rounds_left in (2, 1, 0):
            vpa = self.cluster.vpas.get(key)
            if vpa is None:
                return None
            with self.metrics.latency.labels("ListPods").time():
                webhook = self.webhook.state() if self.webhook else Webhook()
                snapshot = take_snapshot(self.cluster, self.writes.ledger, vpa, webhook, working_sets)
            with self.metrics.latency.labels("FilterPods").time():
                plan = plan_workload(snapshot, self.policy, time.time())
            is_pressed = any(_is_action(step) and step.is_urgent for step in plan.steps)
            if (
                is_pressed
                or not rounds_left
                or not await self._answer(plan, working_sets, urgent_only=urgent_only)
            ):
                break
        return snapshot, plan

    async def _answer(
        self, plan: Plan, working_sets: dict[str, dict[str, int]], *, urgent_only: bool
    ) -> bool:
        """False if the plan asks nothing."""
        unmeasured = [step.pod for step in plan.steps if step.reason is Reason.CHECKING_USAGE][:_BATCH]
        if self.webhook and any(step.reason is Reason.CHECKING_WEBHOOK for step in plan.steps):
            with self.metrics.latency.labels("AdmissionInit").time():
                await self.webhook.probe()
            return True
        if unmeasured and not working_sets:
            measured = await asyncio.gather(
                *(self._working_set(pod, urgent=urgent_only) for pod in unmeasured)
            )
            working_sets.update(zip((pod.metadata.name for pod in unmeasured), measured, strict=True))
            return True
        return False

    async def _working_set(self, pod: Pod, *, urgent: bool) -> dict[str, int]:
        client = self.writes.client.urgent() if urgent else self.writes.client
        try:
            return await read_working_set(client.within(_USAGE_SECONDS), pod)
        except ApiError as error:
            advice = " Grant get on pods.metrics.k8s.io." if error.is_unauthorized else ""
            log.warning(
                f"Cannot read usage, so no memory limit is lowered in place.{advice}",
                pod=pod.key,
                error=error,
            )
            return {}

    def _publish(self, subject: Subject, snapshot: Snapshot, plan: Plan) -> Outlook:
        findings = findings_of(snapshot, plan)
        self.census.note_plan(
            snapshot.vpa, plan, has_hpa_conflict=any(f.type == HPA_CONFLICT for f in findings)
        )
        if plan.steps and (snapshot.vpa.mode.evicts or snapshot.vpa.mode.resizes):
            self.reporter.seen(subject)
        for finding in findings:
            self.reporter.found(subject, finding)
        if not self.dry_run:
            self.conditions.show(snapshot.vpa, findings)
        queued_since = self.writes.ledger.queued_since
        for step in plan.steps:
            if step.reason is Reason.NODE_CONTENDED:
                queued_since.setdefault(step.pod.metadata.uid, time.time())
            elif step.reason is Reason.SETTLED:
                queued_since.pop(step.pod.metadata.uid, None)
            elif step.reason is Reason.INFEASIBLE and isinstance(step, Wait):
                self.reporter.skipped_as_infeasible(subject, step)
        stalled = [step for step in plan.steps if isinstance(step, Wait) and step.waits_for_surroundings]
        nodes = frozenset(step.pod.spec.node_name for step in stalled)
        return Outlook(plan.review_at, bool(findings or stalled), nodes)

    async def _act(self, subject: Subject, plan: Plan, *, urgent_only: bool) -> float | None:
        """Returns when to come back, if there is more to do."""
        actions = [step for step in plan.steps if _is_action(step) and (step.is_urgent or not urgent_only)]
        if self.dry_run:
            self._pretend(subject, actions)
            return None
        batch, delay = self._paced(subject.vpa.key, actions, urgent_only=urgent_only)
        ledger = self.writes.ledger
        for step in batch:
            ledger.note_under_way(step.pod)
        try:
            if plan.annotations:
                await self.writes.urgent().annotate_vpa(subject.vpa, plan.annotations)
            async with asyncio.TaskGroup() as tasks:
                for step in batch:
                    tasks.create_task(self._actor.carry_out(subject, step))
        except Exception:
            for step in batch:
                ledger.note_stale(step.pod)
            raise
        if batch:
            return time.time()
        is_asking = any(
            step.reason in (Reason.CHECKING_USAGE, Reason.CHECKING_WEBHOOK) for step in plan.steps
        )
        return time.time() + (delay or _USAGE_SECONDS) if delay or is_asking else None

    def _paced(self, key: Key, actions: list[Action], *, urgent_only: bool) -> tuple[list[Action], float]:
        """The actions whose turn it is, and the wait for the next. Repairs in place need no turn."""
        batch: list[Action] = []
        delays: dict[Pace, float] = {}
        for step in actions[:_BATCH]:
            pace = self.eviction_pace if isinstance(step, Evict) else self.resize_pace
            is_exempt = isinstance(step, GiveUp) or (isinstance(step, Resize) and step.is_urgent)
            if not is_exempt and (delay := pace.delay(key, time.time())):
                delays[pace] = delay
            else:
                batch.append(step)
        for pace in () if urgent_only else (self.eviction_pace, self.resize_pace):
            if pace not in delays:
                pace.cancel(key)
        return batch, min(delays.values(), default=0.0)

    def _pretend(self, subject: Subject, actions: list[Action]) -> None:
        for step in actions:
            match step:
                case Resize():
                    self.reporter.resized(subject, step)
                case GiveUp():
                    self.reporter.taken_back(subject, step)
                case Evict():
                    self.reporter.evicted(subject, step)


def _is_action(step: Step) -> TypeGuard[Action]:
    return not isinstance(step, Wait)
