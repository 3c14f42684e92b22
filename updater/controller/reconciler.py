"""The work on one VPA: plan, report, execute."""

from dataclasses import dataclass

from updater.clock import Clock
from updater.controller.backoff import Backoffs
from updater.controller.executor import Executor
from updater.controller.node_queue import NodeQueue
from updater.controller.planning import Planner
from updater.controller.rate_limiter import RateLimits
from updater.controller.result import Workload
from updater.plan.actions import Plan, Wait
from updater.plan.conditions import conditions_of
from updater.status.reporter import Reporter
from updater.status.upstream_metrics import Timer
from vpa_core.api.meta import Key

_FETCH_AGAIN_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class ReconcileResult:
    """What should bring a VPA back, besides a change to it or to its pods."""

    requeue_after: float | None = None
    is_blocked: bool = False
    """It waits for something outside the workload, such as a quota, a PDB or the webhook."""
    nodes: frozenset[str] = frozenset()
    """Those whose room it waits for."""


@dataclass(frozen=True, kw_only=True)
class Reconciler:
    planner: Planner
    executor: Executor
    rate_limits: RateLimits
    backoffs: Backoffs
    node_queue: NodeQueue
    reporter: Reporter
    timed: Timer
    clock: Clock

    async def reconcile(self, key: Key, *, urgent_only: bool = False) -> ReconcileResult:
        with self.timed("reconcile"):
            planned = await self.planner.plan(key, self.executor.batch_size, is_urgent=urgent_only)
            if planned is None:
                self.rate_limits.cancel(key)
                self.reporter.forget(key)
                return ReconcileResult()
            snapshot, plan = planned
            workload, conditions = Workload(snapshot.vpa, len(plan.steps)), conditions_of(snapshot, plan)
            self.reporter.report_plan(workload, plan, conditions)
            self.node_queue.follow(plan, self.clock())
            with self.timed("execute"):
                delay = await self._execute(workload, plan, urgent_only=urgent_only)
        until_review = None if plan.review_at is None else plan.review_at - self.clock()
        requeue_after = min(
            (seconds for seconds in (delay, until_review) if seconds is not None), default=None
        )
        blocked = [step.pod for step in plan.steps if isinstance(step, Wait) and step.waits_for_the_cluster]
        # Reading a pod's usage costs a request, which is too much to do at each change on its node.
        nodes = frozenset(p.spec.node_name for p in blocked if p.metadata.name not in snapshot.working_sets)
        return ReconcileResult(requeue_after, bool(conditions or blocked), nodes)

    async def _execute(self, workload: Workload, plan: Plan, *, urgent_only: bool) -> float | None:
        """Returns the seconds until there is more to do, if there is."""
        actions = [step for step in plan.actions if step.is_urgent or not urgent_only]
        batch, delay = self.rate_limits.admit(
            workload.vpa.key, actions[: self.executor.batch_size], self.clock(), keep_bookings=urgent_only
        )
        is_plan_due = await self.executor.execute(workload, plan.annotations, batch)
        for step in batch:
            if step.pod not in self.backoffs:
                self.node_queue.remove(step.pod)
        if is_plan_due:
            return 0.0
        return delay or (_FETCH_AGAIN_SECONDS if plan.needs else None)
