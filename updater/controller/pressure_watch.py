"""Connects the usage monitor to the work on VPAs: which pods it follows, and which samples are urgent."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry

from updater.clock import Clock
from updater.plan.actions import Plan
from updater.plan.observed.harm import recent_shrink, suspect_shrink
from updater.plan.observed.pressure import Pressure, pressures_on
from updater.plan.policy import Policy
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.api.signals import PodSignals
from vpa_core.api.vpa import controlling_vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.client import KubeClient
from vpa_core.runtime.kubelet_settings import KubeletSettings
from vpa_core.usage.monitor import UsageMonitor

_SELDOM_SECONDS = 300.0


class PressureWatch:
    def __init__(
        self,
        client: KubeClient,
        cluster: Cluster,
        settings: KubeletSettings,
        registry: CollectorRegistry,
        policy: Policy,
        clock: Clock,
    ) -> None:
        self._cluster = cluster
        self._policy = policy
        self._clock = clock
        self._on_pressure: Callable[[Key], None] = lambda _: None
        self._told: set[tuple[str, str, int]] = set()
        self._forget_at = 0.0
        self.monitor = UsageMonitor(
            client=client,
            cluster=cluster,
            settings=settings,
            registry=registry,
            is_wanted=self._is_wanted,
            on_signal=self._on_signal,
            clock=clock,
        )

    async def run(self, on_pressure: Callable[[Key], None]) -> None:
        """`on_pressure` gets the VPA of a pod that may need a rescue, or a shrink undone."""
        self._on_pressure = on_pressure
        await self.monitor.run()

    def signals_once(self) -> Callable[[Pod], PodSignals]:
        """For one snapshot, which asks several times about each pod."""
        known: dict[str, PodSignals] = {}

        def signals(pod: Pod) -> PodSignals:
            if (uid := pod.metadata.uid) not in known:
                known[uid] = self.monitor.signals(pod)
            return known[uid]

        return signals

    def follow(self, plan: Plan) -> None:
        """A lower limit has to be watched closely, for as long as it can be undone."""
        now = self._clock()
        for step in plan.steps:
            shrink = recent_shrink(step.pod, self._policy, now)
            if shrink and any(change.lowers_a_limit for change in shrink.changes):
                self.monitor.watch(step.pod, shrink.at + self._policy.shrink_watch - now)

    def _is_wanted(self, pod: Pod) -> bool:
        vpa = controlling_vpa(self._cluster.pods.vpas_of(pod))
        return bool(vpa and vpa.mode.resizes) and any(c.resources.limits for c in pod.long_running)

    def _is_news(self, pod: Pod, pressure: Pressure, now: float) -> bool:
        """Growth that is far from the limit can only change a condition, so it is planned for seldom."""
        if pressure.is_imminent:
            return True
        if now > self._forget_at:
            self._told, self._forget_at = set(), now + _SELDOM_SECONDS
        key = pod.metadata.uid, pressure.container.name, pressure.limit
        is_new = key not in self._told
        self._told.add(key)
        return is_new

    def _on_signal(self, pod: Pod, signals: PodSignals) -> None:
        now = self._clock()
        is_pressed = [self._is_news(pod, pressure, now) for pressure in pressures_on(pod, signals, now)]
        if any(is_pressed) or suspect_shrink(pod, self._policy, now, signals):
            for vpa in self._cluster.pods.vpas_of(pod):
                self._on_pressure(vpa.key)
