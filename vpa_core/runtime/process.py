"""Runs components in one process: probes first, then caches, then Leases, then work. Stops in reverse."""

import asyncio
import gc
import signal
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, disable_created_metrics

from vpa_core.api.meta import Key
from vpa_core.cluster.caches import Cluster, Extras
from vpa_core.cluster.levels import LevelWatch
from vpa_core.failure import Fatal, first_of
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.events import EventRecorder
from vpa_core.kube.leader import LeaderElector, LeaseTiming
from vpa_core.kube.ratelimit import Throttle
from vpa_core.log import configure_logging, get_logger
from vpa_core.runtime.component import DRAIN_SECONDS, Component, ComponentSpec, Dependencies, Heartbeat
from vpa_core.runtime.flags import inert_flags_in_use, unknown_variables
from vpa_core.runtime.names import CLUSTER_SETTINGS
from vpa_core.runtime.probes import serve_probes
from vpa_core.runtime.settings import CommonSettings, ElectedSettings, own_namespace

log = get_logger(__name__)

_FREEZE_SECONDS, _MOST_FREEZES = 0.5, 600


@dataclass
class _ComponentState:
    spec: ComponentSpec
    heartbeat: Heartbeat = field(default_factory=Heartbeat)
    component: Component | None = None
    is_standby: bool = False

    @property
    def is_ready(self) -> bool:
        return self.component.is_ready if self.component else self.is_standby


class Process:
    def __init__(self, settings: CommonSettings, specs: Sequence[ComponentSpec]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self._settings = settings
        self._states = [_ComponentState(spec) for spec in specs]
        self._stopping = asyncio.Event()
        self._active = Gauge(
            "podfit_component_active",
            "1 while the component works; 0 while it waits for its caches or stands by for the Lease.",
            ["component"],
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)

    def stop(self) -> None:
        self._stopping.set()

    def unready_reason(self) -> str | None:
        if self._stopping.is_set():
            return "shutting down"
        starting = (state.spec.name for state in self._states if not state.is_ready)
        return next((f"the {name} is starting" for name in starting), None)

    def unhealthy_reason(self) -> str | None:
        stalled = (state.spec.name for state in self._states if not state.heartbeat.is_alive)
        return next((f"the {name} has finished no pass for too long" for name in stalled), None)

    async def run(self) -> None:
        """Returns after `stop`, once the components have drained."""
        settings = self._settings
        credentials = await load_credentials(settings.kubeconfig)
        extras = Extras.NONE
        for state in self._states:
            extras |= state.spec.extras
        async with (
            serve_probes(settings.address, self.registry, self.unhealthy_reason, self.unready_reason),
            KubeClient.connect(credentials) as client,
            asyncio.TaskGroup() as tasks,
        ):
            reader = self._throttled(client).urgent()
            cluster = Cluster(reader, settings.scope, extras)
            levels = LevelWatch(reader, cluster, Key(own_namespace(), settings.own_name(CLUSTER_SETTINGS)))
            caching = [tasks.create_task(cluster.run()), tasks.create_task(levels.run())]
            serving = {
                tasks.create_task(self._serve(state, client, cluster, levels)): state
                for state in self._states
            }
            await self._stopping.wait()
            log.info("Shutting down")
            for task, state in serving.items():
                if state.component is None:
                    task.cancel()
            await asyncio.wait(serving)
            for task in caching:
                task.cancel()

    def _throttled(self, client: KubeClient) -> KubeClient:
        """Caches, each component and its Events get a limit each, so that none starves another."""
        settings = self._settings
        return replace(client, throttle=Throttle(settings.kube_api_qps, int(settings.kube_api_burst)))

    async def _serve(
        self, state: _ComponentState, client: KubeClient, cluster: Cluster, levels: LevelWatch
    ) -> None:
        self._active.labels(state.spec.name).set(0)
        await cluster.synced.wait()
        await levels.settle()
        settings = self._settings
        if not (state.spec.lease_name and isinstance(settings, ElectedSettings) and settings.leader_elect):
            await self._work(state, client, cluster, levels)
            return
        timing = LeaseTiming(
            settings.leader_elect_lease_duration,
            settings.leader_elect_renew_deadline,
            settings.leader_elect_retry_period,
        )
        lease = settings.lease_key(self._lease_name(state, settings))
        state.is_standby = True
        async with KubeClient.connect(client.credentials) as lease_client:
            elector = LeaderElector(lease_client, lease, timing)
            leader_client = replace(client, may_write=elector.is_leading)
            await elector.lead(partial(self._work, state, leader_client, cluster, levels))

    def _lease_name(self, state: _ComponentState, settings: ElectedSettings) -> str:
        given = settings.leader_elect_resource_name
        if given and len(self._states) > 1:
            return f"{given}-{state.spec.name}"
        return given or state.spec.lease_name

    async def _work(
        self, state: _ComponentState, client: KubeClient, cluster: Cluster, levels: LevelWatch
    ) -> None:
        source = state.spec.event_source
        events = EventRecorder(self._throttled(client), source, dry_run=self._settings.dry_run)
        dependencies = Dependencies(
            self._throttled(client), cluster, self.registry, events, state.heartbeat, levels.followed
        )
        component = state.component = state.spec.build(self._settings, dependencies)
        self._active.labels(state.spec.name).set(1)
        log.info("Started", component=state.spec.name, vpas=len(cluster.vpas))
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(component.run()), tasks.create_task(events.run())]
            await self._stopping.wait()
            try:
                async with asyncio.timeout(DRAIN_SECONDS):
                    await component.drain()
                    async with asyncio.timeout(1):
                        await events.flush()
            except TimeoutError:
                log.warning("Stopping with work left undone", component=state.spec.name)
            for task in running:
                task.cancel()


async def _freeze_while_starting(process: Process) -> None:
    """Takes what fills the caches out of the garbage collector's sight, a little at a time.

    In a large cluster, searching all of it for cycles would stop the event loop for half a second. Frozen
    objects are still freed with their last reference; only cycles among them stay, hence the bound.
    """
    for _ in range(_MOST_FREEZES):
        await asyncio.sleep(_FREEZE_SECONDS)
        gc.collect()
        gc.freeze()
        if process.unready_reason() is None:
            return


async def run_until_signalled(settings: CommonSettings, specs: Sequence[ComponentSpec]) -> int:
    """Returns the exit status. The reason for a failure is logged, so that it too has the chosen format."""
    configure_logging(settings.log_level, as_json=settings.log_format == "json")
    for flag in inert_flags_in_use(settings):
        log.info("This flag has no effect in podfit", flag=flag.name, why=flag.description)
    for variable in unknown_variables(type(settings)):
        log.info("This variable names no flag of this component, and is ignored", variable=variable)
    if settings.dry_run:
        log.info("Dry run: no pod, status or checkpoint will be changed")
    process = Process(settings, specs)
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, process.stop)
    status = 1
    try:
        async with asyncio.TaskGroup() as tasks:
            freezing = tasks.create_task(_freeze_while_starting(process))
            await process.run()
            freezing.cancel()
        status = 0
    except* Fatal as failures:
        log.error(str(first_of(failures)))
    return status
