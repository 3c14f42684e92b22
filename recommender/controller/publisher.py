"""Keeps each VPA's status in step with its histories."""

import time

from msgspec import Struct
from msgspec.structs import replace

from recommender.controller import adaptive as pilot
from recommender.controller import status
from recommender.controller.context import Context
from recommender.controller.registry import VpaState
from recommender.estimators.hints import plan_hints, templates_of
from recommender.estimators.percentile import Recommendation, recommend
from recommender.metrics import VpaLabels
from vpa_core.api.meta import Key, find_condition, unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import describe_amount
from vpa_core.api.vpa import Vpa, VpaStatus
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.queue import WorkQueue
from vpa_core.kube.status import write_status
from vpa_core.log import get_logger
from vpa_core.policy.resolve import resolve
from vpa_core.state.hints import last_hints

log = get_logger(__name__)


class _Review(Struct, frozen=True):
    recommendation: Recommendation
    pods: int
    is_unsupported: bool
    to_write: VpaStatus | None


class Publisher:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.queue = WorkQueue[Key]("statuses")
        context.metrics.pending_writes.labels("status").set_function(lambda: len(self.queue))

    async def run(self) -> None:
        client, workers = self._context.client, self._context.settings.update_worker_count
        await self.queue.run(lambda key: self.publish(key, client), workers)

    def review(self, stored: Vpa, state: VpaState, pods: list[Pod], now: float) -> VpaLabels:
        """Queues the status if it needs a write. Returns the VPA's place in the round's census."""
        vpa = _as_published(stored, state)
        review = self._review(vpa, state, pods, now)
        if review.to_write:
            self.queue.add(state.key)
        self._note_changes(vpa, review)
        return vpa.mode, bool(review.recommendation), review.pods > 0, review.is_unsupported

    async def publish(self, key: Key, client: KubeClient) -> None:
        entry = self._context.registry.restored(key)
        if entry is None:
            return
        vpa, state = entry
        vpa = _as_published(vpa, state)
        pods = self._context.cluster.pods.pods_of(vpa)
        state.update_containers(vpa, pods, sidecars=self._context.defaults.sidecars)
        wanted = self._review(vpa, state, pods, time.time()).to_write
        if wanted is None:
            return
        if self._context.settings.dry_run:
            state.dry_status = wanted
        else:
            try:
                await write_status(client, vpa, wanted)
            except ApiError as error:
                if error.is_not_found:
                    return
                raise
        self._context.metrics.writes.labels("status").inc()
        self._report(vpa, wanted)

    def _review(self, vpa: Vpa, state: VpaState, pods: list[Pod], now: float) -> _Review:
        context = self._context
        rules = context.defaults.rules(vpa, state.containers)
        recommendation = recommend(state.histories, rules)
        recommendation, adaptive = pilot.review(context, vpa, state, recommendation, now)
        started = len([pod for pod in pods if pod.status.phase != "Pending"])
        problem = context.cluster.owners.target_problem(vpa) or ""
        conditions = list(
            status.basic_conditions(
                is_provided=bool(recommendation), has_pods=started > 0, unsupported=problem
            )
        )
        if capped := status.growth_capped(recommendation, state.histories):
            conditions.append(capped)
        if floor := status.oom_floor(recommendation):
            conditions.append(floor)
        if adaptive:
            conditions.append(adaptive)
        hints = plan_hints(
            recommendation,
            state.histories,
            rules,
            templates_of([pod for pod in pods if not pod.is_finished] or pods),
            last_hints(vpa),
            resolve(vpa, context.settings.workload_defaults).learning_period,
            now,
        )
        conditions += status.hint_conditions(recommendation, hints)
        tolerance = context.settings.bounds_tolerance
        to_write = status.plan_status(vpa, recommendation, conditions, tolerance, now)
        return _Review(recommendation, started, bool(problem), to_write)

    def _note_changes(self, vpa: Vpa, review: _Review) -> None:
        quality, mode = self._context.metrics.quality, vpa.mode
        for entry in vpa.status.recommendation.container_recommendations:
            for resource, result in review.recommendation.get(entry.container_name, {}).items():
                if before := entry.uncapped_target.get(resource):
                    quality.add_change(mode, resource, review.pods, before, result.uncapped_target)

    def _report(self, vpa: Vpa, written: VpaStatus) -> None:
        metrics = self._context.metrics
        entries = written.recommendation.container_recommendations
        if entries and not vpa.status.recommendation.container_recommendations:
            metrics.first_recommendation.observe(time.time() - unix_time(vpa.metadata.creation_timestamp))
        for entry in entries:
            before = vpa.recommendation_for(entry.container_name)
            if before is None or before.target != entry.target:
                sizes = {name: describe_amount(name, amount) for name, amount in entry.target.items()}
                log.info("New target", vpa=vpa.key, container=entry.container_name, **sizes)

        capped = find_condition(written.conditions, status.OOM_GROWTH_CAPPED)
        was_capped = find_condition(vpa.status.conditions, status.OOM_GROWTH_CAPPED)
        if capped and not (was_capped and was_capped.reason == capped.reason):
            log.warning(capped.message, vpa=vpa.key)
            metrics.growth_capped.labels(capped.reason).inc()
            self._context.events.record(
                kinds.VPA, vpa, capped.type, capped.message, "Warning", topic=capped.reason
            )


def _as_published(vpa: Vpa, state: VpaState) -> Vpa:
    return replace(vpa, status=state.dry_status) if state.dry_status else vpa
