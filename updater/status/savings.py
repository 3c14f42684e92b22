"""Counts, by namespace, the requests that are saved and that could be, and the harm beside them."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product

from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from updater.clock import Clock
from updater.controller.result import Result
from updater.plan.actions import Evict, Resize
from updater.plan.reasons import RESCUES, Reason
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES
from vpa_core.api.vpa import Vpa, controlling_vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.queue import WorkQueue
from vpa_core.sizing.desired import desired
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import as_submitted
from vpa_core.sizing.savings import is_learning, saved, without_shrink_pause
from vpa_core.state.savings import KEPT_SECONDS, Account
from vpa_core.state.sizes import Sizes

# One count serves a whole rollout's changes.
_SETTLE_SECONDS = 2.0
# Targets also change when an override runs out, of which no watch tells.
_RECOUNT_SECONDS = 600.0
_UNITS = {CPU: 1000, MEMORY: 1}
_SAVED, _POSSIBLE, _FREED, _ADDED = "saved", "possible", "freed", "added"
_KILLS, _RESCUES, _UNDONE = "oom_kill", "rescue", "undone_shrink"

Figures = dict[tuple[str, str, bool], float]
"""By what is counted, the resource, and whether the workload is learning."""


@dataclass
class Tally:
    """Of one namespace, since this process began to work."""

    since: float
    until: float
    vpas: dict[str, Figures] = field(default_factory=dict)
    now: Figures = field(default_factory=dict)
    seconds: Figures = field(default_factory=dict)
    """Freed and added requests are apart, because a counter may not fall."""
    harm: Counter[str] = field(default_factory=Counter)

    def advance(self, now: float) -> None:
        if self.vpas and now > self.until:
            for (what, resource, learning), amount in self.now.items():
                if what == _SAVED:
                    key = (_FREED if amount > 0 else _ADDED, resource, learning)
                    self.seconds[key] = self.seconds.get(key, 0) + abs(amount) * (now - self.until)
            self.until = now

    def replace(self, vpa: str, figures: Figures | None, now: float) -> None:
        self.advance(now)
        for sign, changed in ((-1, self.vpas.pop(vpa, {})), (1, figures or {})):
            for key, amount in changed.items():
                self.now[key] = self.now.get(key, 0) + sign * amount
        if figures is not None:
            self.vpas[vpa], self.until = figures, max(self.until, now)

    def hours(self, resource: str, *phases: bool) -> float:
        freed, added = (sum(self.seconds.get((w, resource, p), 0) for p in phases) for w in (_FREED, _ADDED))
        return (freed - added) / 3600


class Savings(Collector):
    def __init__(
        self, cluster: Cluster, options: SizingOptions, registry: CollectorRegistry, clock: Clock
    ) -> None:
        self._cluster = cluster
        self._options = options
        self._clock = clock
        self._tallies: dict[str, Tally] = {}
        self._queue = WorkQueue[Key]("savings")
        registry.register(self)

    async def run(self) -> None:
        self._cluster.vpas.subscribe(self._on_vpa)
        self._cluster.pods.subscribe(self._on_pod)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run(self._recount))
            while True:
                for vpa in self._cluster.vpas:
                    self._queue.add(vpa.key)
                await asyncio.sleep(_RECOUNT_SECONDS)
                oldest = self._clock() - KEPT_SECONDS
                self._tallies = {name: tally for name, tally in self._advanced() if tally.until > oldest}

    def count_result(self, result: Result) -> None:
        step = result.step
        if result.is_done and not result.is_dry_run and isinstance(step, Resize | Evict):
            if step.reason in RESCUES:
                self._tally(step.pod.metadata.namespace).harm[_RESCUES] += 1
            elif step.reason is Reason.SHRINK_UNDONE:
                self._tally(step.pod.metadata.namespace).harm[_UNDONE] += 1

    def accounts(self) -> dict[str, Account]:
        return {
            namespace: Account(
                since=int(tally.since),
                until=int(tally.until),
                saved={resource: tally.hours(resource, False, True) for resource in RESOURCES},
                saved_while_learning={resource: tally.hours(resource, True) for resource in RESOURCES},
                kills=tally.harm[_KILLS],
                rescues=tally.harm[_RESCUES],
                undone_shrinks=tally.harm[_UNDONE],
            )
            for namespace, tally in self._advanced()
        }

    def collect(self) -> Iterable[Metric]:
        labels = ("vpa_namespace", "resource", "learning")
        gauges = {
            what: GaugeMetricFamily(f"podfit_updater_{name}", f"{meaning}, in cores or bytes.", labels=labels)
            for what, name, meaning in (
                (_SAVED, "saved_requests", "Submitted less present requests"),
                (_POSSIBLE, "savable_requests", "Present requests less their targets"),
            )
        }
        counters = {
            what: CounterMetricFamily(f"podfit_updater_{what}_request_seconds", meaning, labels=labels)
            for what, meaning in (
                (_FREED, "Core-seconds or byte-seconds by which requests were below the submitted ones."),
                (_ADDED, "Core-seconds or byte-seconds by which requests were above the submitted ones."),
            )
        }
        harm = CounterMetricFamily(
            "podfit_updater_harm",
            "OOM kills in pods that podfit had sized, rescues, and undone shrinks.",
            labels=("vpa_namespace", "kind"),
        )
        for namespace, tally in self._advanced():
            if not tally.vpas:
                continue
            for families, figures in ((gauges, tally.now), (counters, tally.seconds)):
                for what, resource, learning in product(families, RESOURCES, (False, True)):
                    amount = figures.get((what, resource, learning), 0) / _UNITS[resource]
                    families[what].add_metric((namespace, resource, str(learning).lower()), amount)
            for kind in (_KILLS, _RESCUES, _UNDONE):
                harm.add_metric((namespace, kind), tally.harm[kind])
        return *gauges.values(), *counters.values(), harm

    def _advanced(self) -> Iterator[tuple[str, Tally]]:
        now = self._clock()
        for namespace, tally in self._tallies.items():
            tally.advance(now)
            yield namespace, tally

    def _tally(self, namespace: str) -> Tally:
        now = self._clock()
        return self._tallies.get(namespace) or self._tallies.setdefault(namespace, Tally(now, now))

    async def _recount(self, key: Key) -> None:
        vpa = self._cluster.vpas.get(key)
        figures = self._figures(without_shrink_pause(vpa)) if vpa else None
        self._tally(key.namespace).replace(key.name, figures, self._clock())

    def _figures(self, vpa: Vpa) -> Figures:
        pods = [pod for pod in self._cluster.pods.pods_of(vpa) if pod.is_live]
        if not pods or _counting(self._cluster.pods.vpas_of(pods[0])) != vpa.key:
            return {}
        figures, learning = Counter[tuple[str, str, bool]](), is_learning(vpa)
        context = self._cluster.sizing_context(pods[0], vpa)
        for pod in pods:
            for container, resource in product(pod.long_running, RESOURCES):
                figures[_SAVED, resource, learning] += saved(pod, container, resource)
            for size in desired(pod, vpa, context, self._options):
                # A boost is given back anyway, so it is no saving.
                if not (size.resource == CPU and pod.is_boosted):
                    request = pod.effective_resources(size.container).requests.get(size.resource, 0)
                    figures[_POSSIBLE, size.resource, learning] += request - round(size.target)
        return dict(figures)

    def _on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        for vpa in filter(None, (old, new)):
            self._queue.add_after(vpa.key, _SETTLE_SECONDS)
            if not (old and new and old.spec == new.spec):
                # Which of a workload's VPAs counts its pods may have changed.
                for other in self._cluster.pods.vpas_above(vpa.metadata.namespace, vpa.target):
                    self._queue.add_after(other.key, _SETTLE_SECONDS)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if pod := new or old:
            for vpa in self._cluster.pods.vpas_of(pod):
                self._queue.add_after(vpa.key, _SETTLE_SECONDS)
        if old and new and (kills := _kills(new)) and Sizes.of(old) != Sizes.of(as_submitted(old)):
            self._tally(new.metadata.namespace).harm[_KILLS] += len(kills - _kills(old))


def _counting(vpas: list[Vpa]) -> Key | None:
    """The one VPA under which a pod is counted."""
    controlling = controlling_vpa(vpas)
    return controlling.key if controlling else min((vpa.key for vpa in vpas), default=None)


def _kills(pod: Pod) -> set[tuple[str, object]]:
    statuses = pod.status.container_statuses + pod.status.init_container_statuses
    return {(status.name, kill.finished_at) for status in statuses if (kill := status.oom_kill)}
