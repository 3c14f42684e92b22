"""The running recommender: reacts to VPAs, pods and OOM kills at once, and takes samples in rounds."""

import asyncio
import gc
import time

from recommender.autovpa.controller import Attacher
from recommender.controller.groups import Grouper
from recommender.controller.mistakes import MistakeReporter
from recommender.controller.oom_watch import OomWatch
from recommender.controller.publisher import Publisher
from recommender.controller.registry import VpaRegistry
from recommender.controller.rounds import Rounds
from recommender.controller.sample_feeder import SampleFeeder
from recommender.estimators.adaptive.estimator import AdaptiveEstimator
from recommender.estimators.percentile import PercentileEstimator
from recommender.estimators.protocol import Estimator
from recommender.metrics import Metrics
from recommender.published import NAME, Published
from recommender.settings import Settings
from recommender.sources.external import ExternalMetrics
from recommender.sources.metrics_api import MetricsApi
from recommender.sources.usage import UsageSource
from recommender.storage.checkpoints import CheckpointStorage
from recommender.storage.prometheus import PrometheusStorage
from recommender.writer import Writer
from vpa_core.api.meta import Key, Ref
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Extras
from vpa_core.kube.queue import WorkQueue
from vpa_core.pacing import paced
from vpa_core.runtime.component import ComponentSpec, Dependencies
from vpa_core.runtime.names import ELECTIONS
from vpa_core.runtime.published import publish
from vpa_core.runtime.settings import own_namespace

# Pods come and go in bursts, and each look at a VPA goes through all of its pods.
_POD_BURST_SECONDS = 1.0


class Recommender:
    def __init__(self, settings: Settings, dependencies: Dependencies) -> None:
        client, cluster, events = dependencies.client, dependencies.cluster, dependencies.events
        defaults, metrics = settings.recommender_defaults(), Metrics(dependencies.registry)
        registry = VpaRegistry(cluster, settings.recommender_name, defaults, settings.workload_defaults)
        writer = Writer(client, settings.dry_run)
        estimators: dict[str, Estimator] = {
            "classic": PercentileEstimator(),
            "adaptive": AdaptiveEstimator(settings.adaptive_resize_budget, settings.has_checkpoints),
        }
        self.is_ready = False
        self._settings = settings
        self._mistakes = MistakeReporter(dependencies.events)
        self._followed_levels = dependencies.followed_levels
        self._client = client
        self._cluster = cluster
        self._heartbeat = dependencies.heartbeat
        self._registry = registry
        self._killed = WorkQueue[Key]("oom-kills")
        self._grouper = Grouper(client, cluster)
        self._feeder = SampleFeeder(defaults=defaults, grouper=self._grouper, metrics=metrics)
        self._attacher = Attacher(
            client=client, writer=writer, cluster=cluster, registry=registry, events=events
        )
        storage_class = CheckpointStorage if settings.has_checkpoints else PrometheusStorage
        self._storage = storage_class(
            settings=settings,
            defaults=defaults,
            client=client,
            writer=writer,
            cluster=cluster,
            registry=registry,
            metrics=metrics,
            on_restored=self._on_restored,
        )
        self._publisher = Publisher(
            registry=registry,
            estimators=estimators,
            grouper=self._grouper,
            owners=cluster.owners,
            writer=writer,
            events=events,
            metrics=metrics,
            bounds_tolerance=settings.bounds_tolerance,
        )
        self._ooms = OomWatch(
            grouper=self._grouper,
            defaults=defaults,
            client=client,
            cluster=cluster,
            registry=registry,
            events=events,
            metrics=metrics,
            on_kill=self._killed.add,
        )
        self._rounds = Rounds(
            source=self._choose_source(metrics),
            registry=registry,
            pods=cluster.pods,
            feeder=self._feeder,
            estimators=estimators,
            publisher=self._publisher,
            storage=self._storage,
            metrics=metrics,
            exports_container_sizes=settings.container_metrics,
        )

    def _choose_source(self, metrics: Metrics) -> UsageSource:
        if not self._settings.use_external_metrics:
            return MetricsApi(client=self._client, cluster=self._cluster, metrics=metrics)
        return ExternalMetrics(
            settings=self._settings,
            client=self._client,
            cluster=self._cluster,
            registry=self._registry,
            heartbeat=self._heartbeat,
            metrics=metrics.upstream,
        )

    async def run(self) -> None:
        cluster, settings, workers = self._cluster, self._settings, self._settings.update_worker_count
        cluster.vpas.subscribe(self._on_vpa)
        cluster.vpas.subscribe(self._mistakes.on_vpa)
        cluster.owners.subscribe(self._on_workload)
        for subscriber in (self._on_pod, self._ooms.on_pod, self._feeder.on_pod):
            cluster.pods.subscribe(subscriber)
        async for vpa in paced(cluster.vpas):
            self._follow(vpa.key)
            self._mistakes.on_vpa(None, cluster.vpas.get(vpa.key))

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._publish_settings())
            if settings.attach_by_label:
                tasks.create_task(self._attacher.run())
            tasks.create_task(self._grouper.run())
            await self._grouper.prepare(cluster.vpas)
            tasks.create_task(self._storage.run())
            tasks.create_task(self._killed.run(self._publish_kills, workers))
            await self._storage.settle()
            tasks.create_task(self._ooms.run())
            next_round = time.monotonic()
            while True:
                self._heartbeat.beat(settings.recommender_interval)
                await self._rounds.run_one()
                # Statuses wait for the first samples: a checkpoint of upstream's may hold no memory yet.
                if not self.is_ready:
                    tasks.create_task(self._publisher.queue.run(self._publisher.publish, workers))
                    self.is_ready = True
                    # In a large cluster, searching the caches for cycles stops the loop for half a second.
                    gc.freeze()
                next_round = max(next_round + settings.recommender_interval, time.monotonic())
                await asyncio.sleep(next_round - time.monotonic())

    async def drain(self) -> None:
        await self._killed.join()
        await self._storage.save_all()

    async def _publish_settings(self) -> None:
        settings = self._settings
        published = Published(
            recommender_name=settings.recommender_name,
            defaults=settings.recommender_defaults(),
            has_checkpoints=settings.has_checkpoints,
            followed_levels=tuple(sorted(self._followed_levels)),
            only_namespace=settings.scope.only,
            ignored_namespaces=tuple(sorted(settings.scope.ignored)),
        )
        await publish(self._client, Key(own_namespace(), settings.own_name(NAME)), published)

    async def _publish_kills(self, key: Key) -> None:
        # Saved first: once the updater has raised the limit, a restart could not tell which limit was hit.
        await self._storage.save_kills(key)
        await self._publisher.publish(key, is_urgent=True)

    def _follow(self, key: Key) -> None:
        if self._registry.follow(key):
            self._storage.restore(key)

    def _on_restored(self, key: Key) -> None:
        if entry := self._registry.restored(key):
            self._ooms.scan(*entry)
            if self.is_ready:
                self._publisher.queue.add(key)

    def _on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        if vpa := new or old:
            self._follow(vpa.key)
        if new and (old is None or _configuration(old) != _configuration(new)):
            self._publisher.queue.add(new.key)

    def _on_workload(self, namespace: str, workload: Ref) -> None:
        for vpa in self._cluster.pods.vpas_above(namespace, workload):
            self._publisher.queue.add_after(vpa.key, _POD_BURST_SECONDS)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and old.status.phase == new.status.phase:
            return
        if pod := new or old:
            for vpa in self._cluster.pods.vpas_of(pod):
                self._publisher.queue.add_after(vpa.key, _POD_BURST_SECONDS)


def _configuration(vpa: Vpa) -> object:
    return vpa.metadata.generation, vpa.metadata.annotations, vpa.inherited


SPEC = ComponentSpec(
    name="recommender",
    build=Recommender,
    event_source="vpa-recommender",
    extras=Extras.HPAS,
    lease_name=ELECTIONS["recommender"],
)
