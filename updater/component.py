"""Puts the updater together."""

import asyncio
import time

from updater.clock import Clock
from updater.controller.backoff import Backoffs
from updater.controller.executor import ApiExecutor, DryRunExecutor, Executor
from updater.controller.expectations import Expectations
from updater.controller.guards import TIMEOUT_SECONDS, Guards
from updater.controller.node_queue import NodeQueue
from updater.controller.orphans import Orphans
from updater.controller.pod_client import PodClient
from updater.controller.pressure_watch import PressureWatch
from updater.controller.rate_limiter import RateLimits
from updater.controller.reconciler import Reconciler
from updater.controller.records import RecordWriter
from updater.controller.retarget import Retargeter
from updater.controller.shrink_pace import ShrinkPace
from updater.controller.unboost import Unbooster
from updater.controller.watches import Watches
from updater.controller.webhook_health import WebhookMonitor
from updater.published import NAME, Published
from updater.settings import Settings
from updater.status.conditions import ConditionWriter
from updater.status.metrics import Metrics
from updater.status.repeats import Repeats
from updater.status.reporter import Reporter
from updater.status.savings import Savings
from updater.status.savings_store import SavingsStore
from updater.status.upstream_metrics import UpstreamMetrics
from vpa_core.api.meta import Key
from vpa_core.cluster.caches import Extras
from vpa_core.log import get_logger
from vpa_core.runtime.component import ComponentSpec, Dependencies
from vpa_core.runtime.names import CLUSTER_SETTINGS, ELECTIONS
from vpa_core.runtime.published import publish
from vpa_core.runtime.settings import own_namespace
from vpa_core.state.savings import SAVINGS_MAP

log = get_logger(__name__)

# Every request has a deadline, so even during an outage the work on one key ends sooner than this.
OVERDUE_SECONDS = 600.0


class Updater:
    is_ready = True

    def __init__(self, settings: Settings, dependencies: Dependencies, clock: Clock = time.time) -> None:
        self._settings = settings
        self._dependencies = dependencies
        client, cluster, registry = dependencies.client, dependencies.cluster, dependencies.registry
        policy = settings.updater_policy()
        expectations, backoffs = Expectations(cluster, clock), Backoffs(cluster, clock)
        pods, records = PodClient(client, expectations), RecordWriter(client, expectations)
        self._webhook = webhook = _webhook_monitor(settings, dependencies, clock)
        self._conditions = ConditionWriter(client, cluster, expectations, clock)
        conditions = None if settings.dry_run else self._conditions
        metrics = Metrics(registry, lambda: self._unbooster.boosts, webhook, clock)
        upstream_metrics = UpstreamMetrics(registry, settings.updater_interval, clock)
        self._savings = savings = Savings(cluster, policy.sizing, registry, clock)
        savings_map = Key(own_namespace(), SAVINGS_MAP + settings.shard_suffix)
        self._store = None if settings.dry_run else SavingsStore(client, savings_map, savings.accounts, clock)
        reporter = Reporter(
            conditions, dependencies.events, metrics, upstream_metrics, savings, Repeats(clock)
        )
        executor: Executor
        if settings.dry_run:
            executor, rate = DryRunExecutor(reporter.report_result, clock), 0.0
        else:
            executor = ApiExecutor(cluster, pods, records, backoffs, reporter.report_result, clock)
            rate = settings.eviction_rate_limit
        self._guards = Guards(cluster, lambda: settings.prometheus_client(TIMEOUT_SECONDS), clock)
        self._pressure = PressureWatch(client, cluster, settings, registry, policy, clock)
        cluster_settings = Key(own_namespace(), settings.own_name(CLUSTER_SETTINGS))
        self._shrinks = ShrinkPace(client, cluster_settings, policy, clock)
        reconciler = Reconciler(
            cluster=cluster,
            policy=policy,
            pods=pods,
            webhook=webhook,
            pressure=self._pressure,
            guards=self._guards,
            executor=executor,
            rate_limits=RateLimits(rate, settings.eviction_rate_burst),
            shrinks=self._shrinks,
            backoffs=backoffs,
            node_queue=NodeQueue(cluster),
            reporter=reporter,
            timed=upstream_metrics.timed,
            clock=clock,
        )
        self._unbooster: Unbooster = Unbooster(cluster, policy, expectations, executor, clock)
        self._retargeter = Retargeter(
            client, cluster, policy, dependencies.events, registry, clock, is_dry_run=settings.dry_run
        )
        self._orphans = Orphans(cluster, expectations, executor, clock)
        self._watches = Watches(cluster, reconciler, clock)

    async def run(self) -> None:
        settings = self._settings
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._unbooster.run(settings.concurrent_cpu_startup_boost_syncs))
            tasks.create_task(self._retargeter.run())
            tasks.create_task(self._orphans.run())
            tasks.create_task(self._shrinks.run(self._watches.requeue_blocked))
            tasks.create_task(self._conditions.run())
            tasks.create_task(self._guards.run(self._watches.queue.add))
            tasks.create_task(self._pressure.run(self._watches.on_pressure))
            tasks.create_task(self._publish_settings())
            tasks.create_task(self._savings.run())
            if self._store:
                tasks.create_task(self._store.run())
            tasks.create_task(self._beat_unless_stuck())
            if self._webhook:
                await self._webhook.check_lease()
                tasks.create_task(self._webhook.run(self._watches.requeue_blocked))
            await self._watches.run(settings.updater_interval)

    async def drain(self) -> None:
        """Everything else is written before it is acted on."""
        if self._store:
            await self._store.save()

    async def _beat_unless_stuck(self) -> None:
        """The health check fails once the beats have stopped."""
        interval = self._settings.updater_interval
        queues = (
            self._watches.queue,
            self._unbooster.queue,
            self._retargeter.queue,
            self._orphans.queue,
            self._conditions.queue,
            self._guards.queue,
        )
        while True:
            longest = max(queue.longest_running for queue in queues)
            if longest < OVERDUE_SECONDS:
                self._dependencies.heartbeat.beat(interval)
            else:
                log.error("A worker is stuck, so the health check will fail", seconds=round(longest))
            await asyncio.sleep(interval)

    async def _publish_settings(self) -> None:
        settings = self._settings
        published = Published(
            policy=settings.updater_policy(),
            webhook_lease=settings.webhook_lease if self._webhook else None,
            webhook_lease_timeout=settings.admission_controller_status_lease_timeout,
            followed_levels=tuple(sorted(self._dependencies.followed_levels)),
            only_namespace=settings.scope.only,
            ignored_namespaces=tuple(sorted(settings.scope.ignored)),
        )
        await publish(self._dependencies.client, Key(own_namespace(), settings.own_name(NAME)), published)


def _webhook_monitor(settings: Settings, dependencies: Dependencies, clock: Clock) -> WebhookMonitor | None:
    if not settings.use_admission_controller_status:
        return None
    # A dry-run webhook patches nothing, so it cannot answer a probe.
    probe_namespace = None if settings.dry_run else settings.scope.only or own_namespace()
    timeout = settings.admission_controller_status_lease_timeout
    return WebhookMonitor(dependencies.client, settings.webhook_lease, timeout, probe_namespace, clock)


SPEC = ComponentSpec(
    "updater", Updater, "vpa-updater", Extras.SIZING_CONTEXT | Extras.PDBS, lease_name=ELECTIONS["updater"]
)
