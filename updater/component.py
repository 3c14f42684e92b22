"""Puts the updater together."""

import asyncio

from updater.controller.expectations import Expectations
from updater.controller.rate_limiter import RateLimiter
from updater.controller.reconciler import Reconciler
from updater.controller.unboost import Unbooster
from updater.controller.watches import Watches
from updater.controller.webhook_health import WebhookMonitor
from updater.controller.writes import Writes
from updater.published import NAME, Published
from updater.settings import Settings
from updater.status.conditions import ConditionWriter
from updater.status.events import Reporter
from updater.status.metrics import Metrics
from updater.status.states import StateCollector
from vpa_core.api.meta import Key
from vpa_core.cluster.caches import Extras
from vpa_core.runtime.component import ComponentSpec, Dependencies
from vpa_core.runtime.names import ELECTIONS
from vpa_core.runtime.published import publish
from vpa_core.runtime.settings import own_namespace


class Updater:
    is_ready = True

    def __init__(self, settings: Settings, dependencies: Dependencies) -> None:
        self._settings = settings
        self._dependencies = dependencies
        cluster, policy = dependencies.cluster, settings.updater_policy()
        self._webhook = webhook = _webhook_monitor(settings, dependencies)
        writes = Writes(dependencies.client, Expectations(cluster))
        metrics = Metrics(dependencies.registry)
        census = StateCollector(settings.updater_interval, lambda: webhook is None or webhook.is_healthy)
        dependencies.registry.register(census)
        reporter = Reporter(dependencies.events, metrics, census, dry_run=settings.dry_run)
        self._conditions = ConditionWriter(dependencies.client, cluster, writes.expectations)
        self._unbooster = Unbooster(cluster, policy, writes, reporter, census, dry_run=settings.dry_run)
        reconciler = Reconciler(
            cluster=cluster,
            policy=policy,
            writes=writes,
            webhook=webhook,
            reporter=reporter,
            census=census,
            metrics=metrics,
            conditions=self._conditions,
            eviction_pace=RateLimiter(settings.eviction_rate_limit, settings.eviction_rate_burst),
            resize_pace=RateLimiter(settings.eviction_rate_limit, settings.eviction_rate_burst),
            dry_run=settings.dry_run,
        )
        self._schedule = Watches(cluster, reconciler, reporter.forget)

    async def run(self) -> None:
        settings = self._settings
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._unbooster.run(settings.concurrent_cpu_startup_boost_syncs))
            tasks.create_task(self._conditions.run())
            tasks.create_task(self._publish_settings())
            if self._webhook:
                await self._webhook.check_lease()
                tasks.create_task(self._webhook.run(self._schedule.review_troubled))
            await self._schedule.run(settings.updater_interval, self._dependencies.heartbeat.beat)

    async def drain(self) -> None:
        """There is nothing to save: all that matters is written before it is acted on."""

    async def _publish_settings(self) -> None:
        settings = self._settings
        published = Published(
            policy=settings.updater_policy(),
            webhook_lease=settings.webhook_lease if self._webhook else None,
            webhook_lease_timeout=settings.admission_controller_status_lease_timeout,
            only_namespace=settings.scope.only,
            ignored_namespaces=tuple(sorted(settings.scope.ignored)),
        )
        await publish(self._dependencies.client, Key(own_namespace(), settings.own_name(NAME)), published)


def _webhook_monitor(settings: Settings, dependencies: Dependencies) -> WebhookMonitor | None:
    if not settings.use_admission_controller_status:
        return None
    # A dry-run webhook patches nothing, so it cannot answer a probe.
    probe_namespace = None if settings.dry_run else settings.scope.only or own_namespace()
    timeout = settings.admission_controller_status_lease_timeout
    return WebhookMonitor(dependencies.client, settings.webhook_lease, timeout, probe_namespace)


SPEC = ComponentSpec(
    "updater", Updater, "vpa-updater", Extras.SURROUNDINGS | Extras.PDBS, lease_name=ELECTIONS["updater"]
)
