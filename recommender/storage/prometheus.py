"""History read from Prometheus when a VPA is first served (--storage=prometheus). Nothing is written."""

import asyncio
import contextlib
import re
import time
from dataclasses import dataclass

import msgspec

from recommender.controller.registry import VpaState
from recommender.history.aggregate import History
from recommender.history.oom import OomFloor
from recommender.history.peaks import highest
from recommender.settings import Settings
from recommender.sources.cadvisor import PastUsage, SeriesNames, discover, read_usage
from recommender.sources.selectors import read_selector
from recommender.storage import Storage
from recommender.storage.past_pods import LONGEST_PREFIX, is_named_after, selects
from vpa_core.api.meta import Key
from vpa_core.api.selector import Selector
from vpa_core.api.vpa import Vpa
from vpa_core.kube.errors import ApiError
from vpa_core.log import get_logger
from vpa_core.pacing import paced
from vpa_core.prometheus import PrometheusClient, PrometheusError
from vpa_core.state.hints import last_floors

log = get_logger(__name__)

PodLabels = dict[str, dict[str, str]]
"""By pod name, within a namespace."""

# VPAs are often created in a batch, and each load reads whole namespaces.
_BATCH_SECONDS = 1.0
_RETRY_ROUNDS = 5
_CANNOT_LOAD = "Cannot load history; recommending from live samples until it can be"


@dataclass
class PrometheusStorage(Storage):
    def __post_init__(self) -> None:
        self._wanted: set[Key] = set()
        self._has_work = asyncio.Event()
        self._has_tried = asyncio.Event()

    async def run(self) -> None:
        while True:
            self._has_work.clear()
            batch, self._wanted = self._wanted, set()
            try:
                await self._load(batch)
            except PrometheusError as error:
                log.error(_CANNOT_LOAD, error=error)
            self._release(batch)
            unreadable = self.cluster.vpas.unreadable
            self._wanted.update(key for key in batch if self.registry.get(key) or key in unreadable)
            pause = _RETRY_ROUNDS * self.settings.recommender_interval if self._wanted else None
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_work.wait(), pause)
            await asyncio.sleep(_BATCH_SECONDS)

    async def settle(self) -> None:
        await self._has_tried.wait()

    def restore(self, key: Key) -> None:
        self._wanted.add(key)
        self._has_work.set()

    async def _load(self, batch: set[Key]) -> None:
        """Takes each VPA out of `batch` once it is loaded."""
        by_namespace: dict[str, list[Key]] = {}
        for key in filter(self.registry.get, batch):
            by_namespace.setdefault(key.namespace, []).append(key)
        if not by_namespace:
            return
        settings, end = self.settings, time.time()
        start, step = end - settings.history_length, int(settings.history_resolution)
        # The last point falls on the present, whatever the step.
        first_point = end - (end - start) // step * step
        wanted = len(batch)
        on_response = self.metrics.upstream.record_prometheus_response
        async with settings.prometheus_client(settings.prometheus_query_timeout, on_response) as client:
            names = await discover(client, _series_names(settings), start, end)
            labels = await self._read_pod_labels(client, end)
            for namespace, keys in by_namespace.items():
                try:
                    usage = await read_usage(client, names, namespace, first_point, end, step)
                except PrometheusError as error:
                    log.error(_CANNOT_LOAD, namespace=namespace, error=error)
                    if not error.status:
                        # Each of the other namespaces may take as long to fail.
                        self._release(batch)
                    continue
                async for key in paced(keys):
                    if await self._load_one(key, usage, labels.get(namespace, {})):
                        batch.discard(key)
                        self._finish(key)
        if loaded := wanted - len(batch):
            log.info("Loaded history from Prometheus", vpas=loaded, selector=names.selector())

    async def _load_one(self, key: Key, usage: dict[tuple[str, str], PastUsage], labels: PodLabels) -> bool:
        entry = self.registry.get(key)
        try:
            if entry:
                await self._fill(*entry, usage, labels)
        except ApiError as error:
            log.error(_CANNOT_LOAD, vpa=key, error=error)
            return False
        return entry is not None

    def _release(self, batch: set[Key]) -> None:
        """Has these VPAs served without their history."""
        for key in batch:
            self._finish(key)
        self._has_tried.set()

    async def _read_pod_labels(self, client: PrometheusClient, now: float) -> dict[str, PodLabels]:
        """By namespace. Without them, past pods are still recognised by name."""
        settings = self.settings
        query = settings.metric_for_pod_labels.strip()
        if not query:
            return {}
        if not re.search(r"\[[^\[\]{}\"]+\](\s+offset\s+\w+)?$", query):
            query = f"({query})[{int(settings.history_length)}s:5m]"
        try:
            # Only the labels matter. The points would be megabytes for each hundred pods.
            found = await client.query_range(f"max_over_time({query})", now, now, 1)
        except PrometheusError as error:
            log.warning("Cannot read --metric-for-pod-labels; matching past pods by name only", error=error)
            return {}
        labels: dict[str, PodLabels] = {}
        prefix = settings.pod_label_prefix
        async for series in paced(found):
            given = series.labels
            namespace = given.get(settings.pod_namespace_label) or given.get("namespace")
            pod = given.get(settings.pod_name_label) or given.get("pod")
            own = {key.removeprefix(prefix): text for key, text in given.items() if key.startswith(prefix)}
            if namespace and pod and own:
                labels.setdefault(namespace, {})[pod] = own
        return labels

    async def _fill(
        self, vpa: Vpa, state: VpaState, usage: dict[tuple[str, str], PastUsage], labels: PodLabels
    ) -> None:
        selector = await read_selector(self.client, self.cluster, vpa) if labels else Selector()
        minutes = self.settings.history_resolution / 60
        own = await self._own_pods(vpa, {pod for pod, _ in usage}, selector, labels)
        histories: dict[str, History] = {}
        async for (pod, container), past in paced(usage.items()):
            if pod not in own:
                continue
            tuning = self.defaults.tuning_for(vpa, container)
            history = histories.get(container) or histories.setdefault(container, History(tuning))
            for moment, millicores in past.cpu:
                history.add_cpu(pod, moment, millicores, max(1, round(minutes * past.shares.get(moment, 1))))
            for moment, used in past.memory:
                history.add_memory(pod, moment, used, tuning)
        for container, history in histories.items():
            state.adopt(container, history)

    async def _own_pods(self, vpa: Vpa, names: set[str], selector: Selector, labels: PodLabels) -> set[str]:
        pods, by_name, is_ambiguous = self.cluster.pods, set(), False
        own = {pod.metadata.name for pod in pods.pods_of(vpa)}
        async for name in paced(names - own):
            if pods.exists(Key(vpa.metadata.namespace, name)):
                # Long names are cut, and so may be another workload's too.
                is_ambiguous |= len(name) > LONGEST_PREFIX and is_named_after(name, vpa.target)
            elif name in labels and selects(selector, labels[name]):
                own.add(name)
            elif is_named_after(name, vpa.target):
                by_name.add(name)
        return own if is_ambiguous else own | by_name

    def _finish(self, key: Key) -> None:
        # One that is wanted again was recreated meanwhile, and its history went to its predecessor.
        if key not in self._wanted and (entry := self.registry.get(key)):
            vpa, state = entry
            if not state.is_restored:
                self._restore_floors(vpa, state)
            state.is_restored = True
            self.on_restored(key)

    def _restore_floors(self, vpa: Vpa, state: VpaState) -> None:
        """No series shows what a killed container wanted, so its floor comes from the VPA's status."""
        for container, stored in last_floors(vpa).items():
            with contextlib.suppress(msgspec.ValidationError):
                floor = msgspec.convert(stored, OomFloor)
                history = state.history(container, self.defaults.tuning_for(vpa, container))
                floor.usage_peak = highest(history.memory_peaks)
                history.floor, history.kills.horizon = floor, floor.killed_at
                history.active_at = max(history.active_at, floor.held_since)


def _series_names(settings: Settings) -> SeriesNames:
    return SeriesNames(
        cpu_metric=settings.history_cpu_metric,
        memory_metric=settings.history_memory_metric,
        job=settings.prometheus_cadvisor_job_name,
        namespace_label=settings.container_namespace_label,
        pod_label=settings.container_pod_name_label,
        container_label=settings.container_name_label,
        matchers=settings.prometheus_matchers,
    )
