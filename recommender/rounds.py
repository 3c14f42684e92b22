"""One round: take samples, tidy up, and queue the writes that have become due."""

import time
from collections.abc import Iterator

from recommender.container_sizes import Row, rows
from recommender.context import Context
from recommender.intake import Intake
from recommender.pacing import paced
from recommender.publisher import Publisher
from recommender.sources.external import ExternalMetrics
from recommender.sources.metrics_api import MetricsApi
from recommender.sources.usage import UsageSource
from recommender.storage import Storage
from recommender.tracked import Tracked
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.log import get_logger

log = get_logger(__name__)


class Rounds:
    def __init__(self, context: Context, intake: Intake, publisher: Publisher, storage: Storage) -> None:
        self._context = context
        self._intake = intake
        self._source: UsageSource = (
            ExternalMetrics(context) if context.settings.use_external_metrics else MetricsApi(context)
        )
        # The names are upstream's, for the latency histogram.
        self._steps = {
            "LoadVPAs": self._follow_vpas,
            "LoadPods": self._note_containers,
            "LoadMetrics": self._add_samples,
            "DeleteRemovedPods": self._forget_pods,
            "GarbageCollect": self._age_histories,
            "UpdateVPAs": publisher.review_all,
            "MaintainCheckpoints": storage.save_due,
        }

    async def run_one(self) -> None:
        latency = self._context.metrics.steps
        with latency.labels("total").time():
            for name, step in self._steps.items():
                with latency.labels(name).time():
                    await step()

    async def _follow_vpas(self) -> None:
        """The watch is silent when a VPA that was unreadable is deleted."""
        fleet = self._context.fleet
        async for key in paced(fleet.keys()):
            if fleet.get(key) is None:
                fleet.follow(key)

    async def _note_containers(self) -> None:
        """A container that still exists keeps its history, even through a long outage of the metrics."""
        context, now = self._context, time.time()
        async for vpa, tracked in paced(context.fleet):
            if pods := context.cluster.pods.pods_of(vpa):
                tracked.note_containers(vpa, pods, sidecars=context.defaults.sidecars)
                for name in tracked.containers:
                    if history := tracked.histories.get(name):
                        history.active_at = now

    async def _add_samples(self) -> None:
        context = self._context
        usage = await self._source.read()
        now = time.time()
        if usage or not any(pod.status.phase == "Running" for pod in self._served_pods()):
            context.metrics.last_samples.set(now)
        sizes: list[Row] = []
        async for vpa, tracked in paced(self._context.fleet):
            with log.surviving("Cannot add samples", vpa=tracked.key):
                self._intake.add(vpa, tracked, usage, now)
                if context.settings.container_metrics:
                    sizes += rows(vpa, context.cluster.pods.pods_of(vpa), usage)
        context.metrics.containers.rows = sizes
        self._intake.boosts.forget_old(now)

    def _served_pods(self) -> Iterator[Pod]:
        return (pod for vpa, _ in self._context.fleet for pod in self._context.cluster.pods.pods_of(vpa))

    async def _forget_pods(self) -> None:
        async for vpa, tracked in paced(self._context.fleet):
            names = {pod.metadata.name for pod in self._context.cluster.pods.pods_of(vpa)}
            for history in tracked.histories.values():
                history.keep_replicas(names)

    async def _age_histories(self) -> None:
        now, count = time.time(), 0
        async for vpa, tracked in paced(self._context.fleet):
            with log.surviving("Cannot age the history", vpa=tracked.key):
                self._age(vpa, tracked, now)
            count += len(tracked.histories)
        self._context.metrics.histories.set(count)

    def _age(self, vpa: Vpa, tracked: Tracked, now: float) -> None:
        for name, history in list(tracked.histories.items()):
            tuning = self._context.defaults.tuning_for(vpa, name)
            history.age(now, tuning)
            if now - history.active_at < tuning.retention:
                continue
            # With a very short retention, a slow round must not expire a container that is running.
            if name in tracked.containers and self._context.cluster.pods.pods_of(vpa):
                continue
            del tracked.histories[name]
            tracked.unsaved_since[name] = now
            log.info("History expired", vpa=tracked.key, container=name)
