"""Gets a plan for one VPA, fetching on the way whatever the plan turns out to need."""

import asyncio
import time
from dataclasses import dataclass, replace

from updater.controller.snapshot import controlled_pods, take_snapshot
from updater.controller.webhook_health import WebhookMonitor
from updater.controller.writes import Writes
from updater.plan.actions import Plan
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.snapshot import Snapshot, Webhook
from updater.status.metrics import Metrics
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.errors import ApiError
from vpa_core.log import get_logger
from vpa_core.usage.metrics_api import read_pod_usage, working_set

log = get_logger(__name__)

_FEWEST_READS, _MOST_READS = 8, 64
_USAGE_SECONDS = 3.0


@dataclass(frozen=True)
class Planner:
    cluster: Cluster
    policy: Policy
    writes: Writes
    webhook: WebhookMonitor | None
    metrics: Metrics
    enough_actions: float

    async def plan(self, key: Key, *, is_urgent: bool) -> tuple[Snapshot, Plan] | None:
        """None if the VPA has gone. Nothing is awaited between the last snapshot and the return."""
        with self.metrics.latency.labels("ListVPAs").time():
            await self._lift_backoffs(key)
        working_sets: dict[str, dict[str, int]] = {}
        has_just_probed = False
        while vpa := self.cluster.vpas.get(key):
            with self.metrics.latency.labels("ListPods").time():
                webhook = self.webhook.state() if self.webhook else Webhook()
                known = self.writes.expectations
                ours = [known.pod(pod) for pod in controlled_pods(self.cluster, vpa)]
                snapshot = take_snapshot(
                    self.cluster, known.vpa(vpa), ours, webhook, working_sets, known.has_unseen_write
                )
                backoffs = {
                    uid: known.backoffs[uid] for pod in ours if (uid := pod.metadata.uid) in known.backoffs
                }
                snapshot = replace(snapshot, backoffs=backoffs, queued_since=known.queued_since)
            with self.metrics.latency.labels("FilterPods").time():
                plan = plan_workload(snapshot, self.policy, time.time(), self.enough_actions)
            if any(step.is_urgent for step in plan.actions):
                return snapshot, plan
            needs_probe = any(step.reason is Reason.CHECKING_WEBHOOK for step in plan.steps)
            if self.webhook and needs_probe and not has_just_probed:
                with self.metrics.latency.labels("AdmissionInit").time():
                    await self.webhook.probe()
                has_just_probed = True
            elif pods := pods_to_measure(plan, len(working_sets)):
                measured = await asyncio.gather(*(self._working_set(pod, is_urgent) for pod in pods))
                working_sets.update(zip((pod.metadata.name for pod in pods), measured, strict=True))
                has_just_probed = False
            else:
                return snapshot, plan
        return None

    async def _lift_backoffs(self, key: Key) -> None:
        """A request that got no clear answer may have worked, so its pod is read before it counts again."""
        expectations, vpa = self.writes.expectations, self.cluster.vpas.get(key)
        for pod in controlled_pods(self.cluster, vpa) if vpa and expectations.backoffs else ():
            backoff = expectations.backoffs.get(pod.metadata.uid)
            if backoff and backoff.until is not None and backoff.until <= time.time():
                present = await self.writes.reread(pod) if backoff.may_be_disrupted else None
                if present and present.is_live:
                    expectations.note_not_evicted(pod)
                if expectations.backoffs.get(pod.metadata.uid) is backoff:
                    del expectations.backoffs[pod.metadata.uid]

    async def _working_set(self, pod: Pod, is_urgent: bool) -> dict[str, int]:
        client = self.writes.client.urgent() if is_urgent else self.writes.client
        try:
            return working_set(await read_pod_usage(client.within(_USAGE_SECONDS), pod.key))
        except ApiError as error:
            advice = " Grant get on pods.metrics.k8s.io." if error.is_unauthorized else ""
            log.warning(
                f"Cannot read usage, so no memory limit is lowered in place.{advice}",
                pod=pod.key,
                error=error,
            )
            return {}


def pods_to_measure(plan: Plan, measured: int) -> list[Pod]:
    """A few, and more for as long as none of them can move: they must not starve those behind them."""
    if measured and plan.actions:
        return []
    waiting = [step.pod for step in plan.steps if step.reason is Reason.CHECKING_USAGE]
    return waiting[: min(max(measured, _FEWEST_READS), _MOST_READS)]
