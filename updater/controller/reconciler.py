"""The work on one VPA: snapshot, plan, act."""

import asyncio
import math
import time
from dataclasses import dataclass, field

from updater.controller.executor import Executor
from updater.controller.planning import Planner
from updater.controller.rate_limiter import RateLimiter
from updater.controller.webhook_health import WebhookMonitor
from updater.controller.writes import Writes
from updater.plan.actions import Action, Annotate, CancelResize, Evict, Plan, Resize, Wait
from updater.plan.conditions import HPA_CONFLICT, conditions_of
from updater.plan.policy import Policy
from updater.plan.reasons import QUESTIONS, Reason
from updater.plan.snapshot import Snapshot
from updater.status.conditions import ConditionWriter
from updater.status.events import Reporter, Subject
from updater.status.metrics import Metrics
from updater.status.states import StateCollector
from vpa_core.api.meta import Key
from vpa_core.cluster.caches import Cluster

# A large workload takes turns with the others, and every batch starts from a new snapshot.
_BATCH = 8
_ASK_AGAIN_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class ReconcileResult:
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
    census: StateCollector
    metrics: Metrics
    conditions: ConditionWriter
    eviction_pace: RateLimiter
    resize_pace: RateLimiter
    dry_run: bool
    _executor: Executor = field(init=False)
    _planner: Planner = field(init=False)

    def __post_init__(self) -> None:
        self._executor = Executor(self.writes, self.reporter)
        # A dry run changes nothing, so no later plan would get to the other pods.
        enough = math.inf if self.dry_run else _BATCH
        self._planner = Planner(self.cluster, self.policy, self.writes, self.webhook, self.metrics, enough)

    async def reconcile(self, key: Key, *, urgent_only: bool = False) -> ReconcileResult:
        with self.metrics.latency.labels("total").time():
            planned = await self._planner.plan(key, is_urgent=urgent_only)
            if planned is None:
                self.eviction_pace.cancel(key)
                self.resize_pace.cancel(key)
                return ReconcileResult()
            snapshot, plan = planned
            subject = Subject(snapshot.vpa, len(plan.steps))
            result = self._publish(subject, snapshot, plan)
            with self.metrics.latency.labels("EvictPods").time():
                back_at = await self._act(subject, plan, urgent_only=urgent_only)
            review_at = min(filter(None, (result.review_at, back_at)), default=None)
            return ReconcileResult(review_at, result.is_troubled, result.nodes)

    def _publish(self, subject: Subject, snapshot: Snapshot, plan: Plan) -> ReconcileResult:
        findings = conditions_of(snapshot, plan)
        self.census.note_plan(
            snapshot.vpa, plan, has_hpa_conflict=any(f.type == HPA_CONFLICT for f in findings)
        )
        if plan.steps and (snapshot.vpa.mode.evicts or snapshot.vpa.mode.resizes):
            self.reporter.seen(subject)
        for finding in findings:
            self.reporter.found(subject, finding)
        if not self.dry_run:
            self.conditions.show(snapshot.vpa, findings)
        queued_since = self.writes.expectations.queued_since
        for step in plan.steps:
            if step.reason is Reason.NODE_CONTENDED:
                queued_since.setdefault(step.pod.metadata.uid, time.time())
            elif step.reason in (Reason.SETTLED, Reason.LEARNING):
                queued_since.pop(step.pod.metadata.uid, None)
            elif step.reason is Reason.INFEASIBLE and isinstance(step, Wait):
                self.reporter.skipped_as_infeasible(subject, step)
        stalled = [step for step in plan.steps if isinstance(step, Wait) and step.waits_for_surroundings]
        # A look at a pod whose usage has to be read costs a request, too much for each change on its node.
        unmeasured = (step.pod for step in stalled if step.pod.metadata.name not in snapshot.working_sets)
        nodes = frozenset(pod.spec.node_name for pod in unmeasured)
        return ReconcileResult(plan.review_at, bool(findings or stalled), nodes)

    async def _act(self, subject: Subject, plan: Plan, *, urgent_only: bool) -> float | None:
        """Returns when to come back, if there is more to do."""
        actions = [step for step in plan.actions if step.is_urgent or not urgent_only]
        if self.dry_run:
            self._pretend(subject, actions)
            return None
        batch, delay = self._paced(subject.vpa.key, actions, urgent_only=urgent_only)
        expectations = self.writes.expectations
        for step in batch:
            expectations.note_under_way(step.pod)
        try:
            if plan.annotations:
                await self.writes.urgent().annotate_vpa(subject.vpa, plan.annotations)
            async with asyncio.TaskGroup() as tasks:
                for step in batch:
                    tasks.create_task(self._executor.carry_out(subject, step))
        except Exception:
            for step in batch:
                expectations.note_stale(step.pod)
            raise
        if batch:
            return time.time()
        is_asking = any(step.reason in QUESTIONS for step in plan.steps)
        return time.time() + (delay or _ASK_AGAIN_SECONDS) if delay or is_asking else None

    def _paced(self, key: Key, actions: list[Action], *, urgent_only: bool) -> tuple[list[Action], float]:
        """The actions whose turn it is, and the wait for the next. Repairs in place need no turn."""
        batch: list[Action] = []
        delays: dict[RateLimiter, float] = {}
        for step in actions[:_BATCH]:
            pace = self.eviction_pace if isinstance(step, Evict) else self.resize_pace
            is_exempt = isinstance(step, CancelResize | Annotate) or (
                isinstance(step, Resize) and step.is_urgent
            )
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
                case CancelResize():
                    self.reporter.taken_back(subject, step)
                case Evict():
                    self.reporter.evicted(subject, step)
                case Annotate():
                    self.reporter.annotated(subject, step)
