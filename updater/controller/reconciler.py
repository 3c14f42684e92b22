"""The work on one VPA: take a snapshot, plan, fetch what the plan lacks, report, execute."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from updater.clock import Clock
from updater.controller.backoff import Backoffs
from updater.controller.executor import Executor
from updater.controller.guards import Guards
from updater.controller.node_queue import NodeQueue
from updater.controller.pod_client import PodClient
from updater.controller.pressure_watch import PressureWatch
from updater.controller.rate_limiter import RateLimits
from updater.controller.result import Workload
from updater.controller.shrink_pace import ShrinkPace
from updater.controller.snapshot import WorkingSets, controlled_pods, take_snapshot
from updater.controller.webhook_health import WebhookMonitor
from updater.plan.actions import Plan, Wait
from updater.plan.conditions import conditions_of
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.snapshot import Snapshot, Webhook
from updater.status.reporter import Reporter
from updater.status.upstream_metrics import Timer
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.errors import ApiError
from vpa_core.log import get_logger
from vpa_core.usage.metrics_api import read_pod_usage, working_set

log = get_logger(__name__)

_FEWEST_READS, _MOST_READS = 8, 64
_USAGE_SECONDS = 3.0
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
    cluster: Cluster
    policy: Policy
    pods: PodClient
    webhook: WebhookMonitor | None
    pressure: PressureWatch
    guards: Guards
    executor: Executor
    rate_limits: RateLimits
    shrinks: ShrinkPace
    backoffs: Backoffs
    node_queue: NodeQueue
    reporter: Reporter
    timed: Timer
    clock: Clock

    async def reconcile(self, key: Key, *, urgent_only: bool = False) -> ReconcileResult:
        with self.timed("reconcile"):
            planned = await self._plan(key, is_urgent=urgent_only)
            if planned is None:
                self.rate_limits.cancel(key)
                self.shrinks.forget(key)
                self.reporter.forget(key)
                return ReconcileResult()
            snapshot, plan = planned
            workload, conditions = Workload(snapshot.vpa, len(plan.steps)), conditions_of(snapshot, plan)
            self.reporter.report_plan(workload, plan, conditions)
            self.node_queue.follow(plan, self.clock())
            self.pressure.follow(plan)
            self.shrinks.follow(snapshot, plan)
            with self.timed("execute"):
                delay = await self._execute(workload, plan, urgent_only=urgent_only)
        until_review = None if plan.review_at is None else plan.review_at - self.clock()
        until_turn = self.shrinks.seconds_to_wait(key) if snapshot.sizing_context.awaits_turn else None
        delays = [seconds for seconds in (delay, until_review, until_turn) if seconds is not None]
        blocked = [step.pod for step in plan.steps if isinstance(step, Wait) and step.waits_for_the_cluster]
        # Reading a pod's usage costs a request, which is too much to do at each change on its node.
        nodes = frozenset(p.spec.node_name for p in blocked if p.metadata.name not in snapshot.working_sets)
        return ReconcileResult(min(delays, default=None), bool(conditions or blocked), nodes)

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

    async def _plan(self, key: Key, *, is_urgent: bool) -> tuple[Snapshot, Plan] | None:
        """None if the VPA has gone. Nothing is awaited between the last snapshot and the return."""
        await self._lift_backoffs(key)
        working_sets: dict[str, dict[str, int]] = {}
        has_just_probed = False
        while vpa := self.cluster.vpas.get(key):
            snapshot = self._snapshot(vpa, working_sets)
            with self.timed("plan"):
                plan = plan_workload(snapshot, self.policy, self.clock(), self.executor.batch_size)
            if self.shrinks.has_to_queue(snapshot, plan):
                continue
            if any(step.is_urgent for step in plan.actions):
                return snapshot, plan
            if self.webhook and "webhook_probe" in plan.needs and not has_just_probed:
                with self.timed("probe"):
                    await self.webhook.probe()
                has_just_probed = True
            elif pods := pods_to_measure(plan, len(working_sets)):
                measured = await asyncio.gather(*(self._working_set(pod, is_urgent) for pod in pods))
                working_sets.update(zip((pod.metadata.name for pod in pods), measured, strict=True))
                has_just_probed = False
            else:
                return snapshot, plan
        return None

    def _snapshot(self, vpa: Vpa, working_sets: WorkingSets) -> Snapshot:
        """The caches, with what only this process knows laid over them."""
        with self.timed("snapshot"):
            expectations = self.pods.expectations
            pods = [expectations.pod(pod) for pod in controlled_pods(self.cluster, vpa)]
            webhook = self.webhook.state() if self.webhook else Webhook()
            snapshot = take_snapshot(
                self.cluster, expectations.vpa(vpa), pods, webhook, working_sets, self._has_unseen_write
            )
            return replace(
                self.shrinks.laid_over(snapshot),
                signals=self.pressure.signals_once(),
                guard=self.guards.answer_for(vpa),
                backoffs=self.backoffs.of(pods),
                queued_since=self.node_queue.since,
            )

    def _has_unseen_write(self, pod: Pod) -> bool:
        return self.pods.expectations.is_behind(pod) or self.backoffs.may_be_disrupted(pod)

    async def _lift_backoffs(self, key: Key) -> None:
        """A request that got no clear answer may have worked, so its pod is read before it counts again."""
        with self.timed("reread"):
            vpa = self.cluster.vpas.get(key)
            if not (vpa and self.backoffs):
                return
            for pod in filter(self.backoffs.is_over, controlled_pods(self.cluster, vpa)):
                present = await self.pods.reread(pod) if self.backoffs.may_be_disrupted(pod) else None
                if present and present.is_live:
                    self.pods.expectations.forget_eviction(pod)
                self.backoffs.lift(pod)

    async def _working_set(self, pod: Pod, is_urgent: bool) -> dict[str, int]:
        client = self.pods.client.urgent() if is_urgent else self.pods.client
        try:
            return working_set(await read_pod_usage(client.within(_USAGE_SECONDS), pod.key))
        except ApiError as error:
            advice = " Grant get on pods.metrics.k8s.io." if error.is_unauthorized else ""
            message = "Cannot read usage, so no memory limit is lowered in place."
            log.warning(message + advice, pod=pod.key, error=error)
            return {}


def pods_to_measure(plan: Plan, measured: int) -> Sequence[Pod]:
    """A few, and more for as long as none of them can move: they must not starve those behind them."""
    if measured and plan.actions:
        return ()
    return plan.needs.get("usage", [])[: min(max(measured, _FEWEST_READS), _MOST_READS)]
