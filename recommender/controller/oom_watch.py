"""Counts OOM kills and memory evictions as they happen."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from recommender.controller.groups import Grouper
from recommender.controller.kills import EvictionEvent, evictions, oom_kills
from recommender.controller.registry import VpaRegistry, VpaState, container_names
from recommender.history.oom import Kill
from recommender.history.tuning import DAY
from recommender.metrics import Metrics
from recommender.policy import Defaults
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY, describe_amount
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.events import EventRecorder
from vpa_core.kube.informer import Informer
from vpa_core.kube.store import Store
from vpa_core.log import get_logger
from vpa_core.policy.resolve import resolve

log = get_logger(__name__)


@dataclass(kw_only=True)
class OomWatch:
    """Adds each kill to its VPAs' histories. `on_kill` gets the VPA's key."""

    defaults: Defaults
    client: KubeClient
    cluster: Cluster
    registry: VpaRegistry
    grouper: Grouper
    events: EventRecorder
    metrics: Metrics
    on_kill: Callable[[Key], None]

    async def run(self) -> None:
        cluster = self.cluster
        events = Store[EvictionEvent](lambda event: event.metadata.namespace in cluster.scope)
        events.subscribe(self._on_event)
        await Informer(
            self.client.urgent(),
            kinds.EVENT,
            EvictionEvent,
            events,
            namespace=cluster.scope.only,
            params={"fieldSelector": "reason=Evicted"},
            without="evictions for lack of memory do not raise targets",
        ).run()

    def on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None:
            for container, kill in oom_kills(new, old):
                self._count_for_all(new, container, kill, "OOMKilled")

    def scan(self, vpa: Vpa, state: VpaState) -> None:
        """Pick up the kills that happened before the VPA was tracked."""
        for pod in self.cluster.pods.pods_of(vpa):
            for container, kill in oom_kills(pod):
                self._count(vpa, state, pod, container, kill, "OOMKilled")

    def _on_event(self, old: EvictionEvent | None, new: EvictionEvent | None) -> None:
        pod = self.cluster.pods.get(new.pod) if new and not old else None
        if new is None or pod is None:
            return
        try:
            found = list(evictions(new))
        except ValueError as error:
            log.warning("Skipping an eviction Event with unreadable annotations", event=new.key, error=error)
            return
        for container, kill in found:
            self._count_for_all(pod, container, kill, "Evicted")

    def _count_for_all(self, pod: Pod, container: str, kill: Kill, cause: str) -> None:
        for vpa in self.cluster.pods.vpas_of(pod):
            if entry := self.registry.restored(vpa.key):
                self._count(*entry, pod, container, kill, cause)

    def _count(self, vpa: Vpa, state: VpaState, pod: Pod, container: str, kill: Kill, cause: str) -> None:
        now = time.time()
        names = container_names(pod, sidecars=self.defaults.sidecars)
        # A pod's status shows its last kill for ever, and by now its limit may be another.
        if container not in names or not now - DAY <= kill.time <= now + DAY:
            return
        tuning = self.defaults.tuning_for(vpa, container)
        needed = state.history(container, tuning).add_kill(kill, tuning, now)
        if needed is None:
            return
        self.grouper.add_kill(state.histories[container], resolve(vpa).scope, pod, needed, tuning, now)
        # A Job's pod may be gone before the status is written.
        state.containers = tuple({*state.containers, *names})
        state.kills[container] = state.kills.get(container, 0) + 1
        state.unsaved_since.setdefault(container, now)
        self.on_kill(state.key)
        self._report(vpa, pod, container, kill, cause, needed)

    def _report(self, vpa: Vpa, pod: Pod, container: str, kill: Kill, cause: str, needed: int) -> None:
        self.metrics.kills.labels(cause).inc()
        self.metrics.upstream.record_resource_read(pod, container)
        self.metrics.upstream.record_usage(vpa, container, (), [needed], is_oom=True)
        if vpa.policy_for(container).is_off:
            return
        what = "was evicted for lack of memory" if cause == "Evicted" else "was OOM-killed"
        size = describe_amount(MEMORY, needed)
        message = f"Container {container} of pod {kill.pod} {what}; that counts as needing {size}"
        log.info(message, vpa=vpa.key, limit=describe_amount(MEMORY, kill.limit) if kill.limit else "none")
        self.events.record(kinds.VPA, vpa, "OOMBump", message, "Warning", topic=f"{container} {size}")
