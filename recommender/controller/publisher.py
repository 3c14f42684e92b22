"""Keeps each VPA's status in step with its histories."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

from recommender.controller import status
from recommender.controller.groups import Grouper
from recommender.controller.registry import VpaRegistry
from recommender.estimators.hints import plan_hints, templates_of
from recommender.estimators.protocol import Estimator, Recommendation, Workload
from recommender.metrics import Metrics
from recommender.upstream_metrics import VpaLabels
from recommender.writer import Writer
from vpa_core.api.meta import Key, find_condition, unix_time
from vpa_core.api.quantity import describe_amount
from vpa_core.api.vpa import Vpa, VpaStatus
from vpa_core.cluster.owners import Owners
from vpa_core.kube import kinds
from vpa_core.kube.errors import suppress_status
from vpa_core.kube.events import EventRecorder
from vpa_core.kube.queue import WorkQueue
from vpa_core.log import get_logger
from vpa_core.policy.fields import WORKLOAD_SCOPE
from vpa_core.state.hints import last_hints

log = get_logger(__name__)


class _Review(Struct, frozen=True):
    """What a VPA's status should be. `to_write` is None if the stored one is close enough."""

    recommendation: Recommendation
    pods: int
    is_unsupported: bool
    to_write: VpaStatus | None


@dataclass(kw_only=True)
class Publisher:
    registry: VpaRegistry
    estimators: Mapping[str, Estimator]
    grouper: Grouper
    owners: Owners
    writer: Writer
    events: EventRecorder
    metrics: Metrics
    bounds_tolerance: float

    def __post_init__(self) -> None:
        self.queue = WorkQueue[Key]("statuses")
        self.metrics.pending_writes.labels("status").set_function(lambda: len(self.queue))

    def review(self, workload: Workload, now: float) -> VpaLabels:
        """Queues the status if it needs a write. Returns the labels under which the VPA is counted."""
        vpa, review = workload.vpa, self._review(workload, now)
        if review.to_write:
            self.queue.add(vpa.key)
        self._record_changes(vpa, review)
        return vpa.mode, bool(review.recommendation), review.pods > 0, review.is_unsupported

    async def publish(self, key: Key, *, is_urgent: bool = False) -> None:
        entry = self.registry.restored(key)
        if entry is None:
            return
        workload, state = self.registry.workload(*entry), entry[1]
        wanted = self._review(workload, time.time()).to_write
        if wanted is None:
            return
        writer = self.writer.urgent() if is_urgent else self.writer
        with suppress_status(404):
            if not await writer.write_status(workload.vpa, wanted):
                state.unsent_status = wanted
            self.metrics.writes.labels("status").inc()
            self._report(workload.vpa, wanted)

    def _review(self, workload: Workload, now: float) -> _Review:
        vpa, pods, histories = workload.vpa, workload.pods, workload.histories
        recommendation, explanations = self.estimators[workload.policy.algorithm].recommend(workload, now)
        templates = templates_of([pod for pod in pods if not pod.is_finished] or pods)
        period = workload.policy.learning_period
        hints = plan_hints(recommendation, histories, workload.rules, templates, last_hints(vpa), period, now)
        started = len([pod for pod in pods if pod.status.phase != "Pending"])
        is_provided, problem = bool(recommendation), self.owners.target_problem(vpa) or ""
        conditions = [
            *status.basic_conditions(is_provided=is_provided, has_pods=started > 0, unsupported=problem),
            *status.oom_conditions(recommendation, histories),
            *explanations,
            *status.hint_conditions(
                recommendation, hints, (tracker.load for tracker in workload.loads.values()), histories
            ),
        ]
        if workload.policy.scope != WORKLOAD_SCOPE and is_provided and (entry := self.registry.get(vpa.key)):
            conditions.append(self.grouper.condition(workload, entry[1], recommendation, now))
        to_write = status.plan_status(vpa, recommendation, conditions, self.bounds_tolerance, now)
        return _Review(recommendation, started, bool(problem), to_write)

    def _record_changes(self, vpa: Vpa, review: _Review) -> None:
        quality, mode = self.metrics.upstream.quality, vpa.mode
        for entry in vpa.status.recommendation.container_recommendations:
            for resource, result in review.recommendation.get(entry.container_name, {}).items():
                if before := entry.uncapped_target.get(resource):
                    quality.add_change(mode, resource, review.pods, before, result.uncapped_target)

    def _report(self, vpa: Vpa, written: VpaStatus) -> None:
        entries = written.recommendation.container_recommendations
        if entries and not vpa.status.recommendation.container_recommendations:
            age = time.time() - unix_time(vpa.metadata.creation_timestamp)
            self.metrics.upstream.first_recommendation.observe(age)
        for entry in entries:
            before = vpa.recommendation_for(entry.container_name)
            if before is None or before.target != entry.target:
                sizes = {name: describe_amount(name, amount) for name, amount in entry.target.items()}
                log.info("New target", vpa=vpa.key, container=entry.container_name, **sizes)

        capped = find_condition(written.conditions, status.OOM_GROWTH_CAPPED)
        was_capped = find_condition(vpa.status.conditions, status.OOM_GROWTH_CAPPED)
        if capped and not (was_capped and was_capped.reason == capped.reason):
            log.warning(capped.message, vpa=vpa.key)
            self.metrics.growth_capped.labels(capped.reason).inc()
            self.events.record(kinds.VPA, vpa, capped.type, capped.message, "Warning", topic=capped.reason)
