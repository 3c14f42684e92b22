"""The sampling round: read the usage, update each VPA, and queue the checkpoints that are due."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from recommender import container_sizes
from recommender.controller.hpa_feeder import feed_loads
from recommender.controller.publisher import Publisher
from recommender.controller.registry import VpaRegistry, VpaState
from recommender.controller.sample_feeder import SampleFeeder
from recommender.estimators.protocol import Estimator, Workload
from recommender.metrics import Metrics
from recommender.sources.usage import Usage, UsageSource
from recommender.storage import Storage
from recommender.upstream_metrics import VpaLabels
from vpa_core.api.meta import Key
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.pods import PodIndex
from vpa_core.log import get_logger
from vpa_core.pacing import release

log = get_logger(__name__)

# VPAs and pods together, some 10 ms of work. Running one step for a whole batch, and then the next, suits
# the processor's caches: it is measurably faster than taking each VPA through all steps.
_BATCH_SIZE = 150


@dataclass(slots=True)
class _Totals:
    """What a round adds up for the gauges."""

    vpas: Counter[VpaLabels] = field(default_factory=Counter)
    histories: int = 0
    sizes: list[container_sizes.Row] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Rounds:
    source: UsageSource
    registry: VpaRegistry
    pods: PodIndex
    feeder: SampleFeeder
    estimators: Mapping[str, Estimator]
    publisher: Publisher
    storage: Storage
    metrics: Metrics
    exports_container_sizes: bool

    async def run_one(self) -> None:
        started = time.perf_counter()
        usage = await self._read_usage()
        read = time.perf_counter()
        await self._update_all(usage)
        await release(usage)
        updated = time.perf_counter()
        await self.storage.save_due()
        self.metrics.upstream.record_round(read - started, updated - read, time.perf_counter() - updated)

    async def _read_usage(self) -> Usage:
        usage = await self.source.read()
        served = (pod for vpa, _ in self.registry for pod in self.pods.pods_of(vpa))
        if usage or not any(pod.status.phase == "Running" for pod in served):
            self.metrics.last_samples.set(time.time())
        return usage

    async def _update_all(self, usage: Usage) -> None:
        totals, keys = _Totals(), iter(self.registry.keys())
        while batch := self._next_batch(keys):
            for step in (partial(self._learn, usage), partial(self._review, usage, totals)):
                now = time.time()
                for vpa, state, workload in batch:
                    try:
                        step(vpa, state, workload, now)
                    except Exception as error:
                        log.bug("Skipping a step of the round for one VPA", error, vpa=state.key)
            await asyncio.sleep(0)
        self.feeder.boosts.forget_old(time.time())
        self.metrics.containers.rows = totals.sizes
        self.metrics.upstream.record_totals(totals.vpas, totals.histories)

    def _next_batch(self, keys: Iterator[Key]) -> list[tuple[Vpa, VpaState, Workload]]:
        """Each VPA comes as it is stored. In a dry run, its workload has the status that was not sent."""
        batch, size = [], 0
        for key in keys:
            entry = self.registry.restored(key)
            if entry is None:
                self.registry.follow(key)  # the watch is silent when a VPA that was unreadable is deleted
                continue
            try:
                workload = self.registry.workload(*entry)
            except Exception as error:
                log.bug("Skipping a VPA in this round", error, vpa=key)
                continue
            batch.append((*entry, workload))
            size += 1 + len(workload.pods)
            if size >= _BATCH_SIZE:
                break
        return batch

    def _learn(self, usage: Usage, vpa: Vpa, state: VpaState, workload: Workload, now: float) -> None:
        samples = self.feeder.add(vpa, state, workload.pods, usage, workload.policy.scope, now)
        if self.estimators[workload.policy.algorithm].observe(workload, samples, now):
            for container in workload.rules.keys() & state.histories.keys():
                self.storage.save_soon(state.key, container)
        feed_loads(workload, usage, now)
        self.feeder.age(vpa, state, workload.pods, workload.policy.scope, now)

    def _review(
        self, usage: Usage, totals: _Totals, vpa: Vpa, state: VpaState, workload: Workload, now: float
    ) -> None:
        totals.vpas[self.publisher.review(workload, now)] += 1
        totals.histories += len(state.histories)
        if self.exports_container_sizes:
            totals.sizes += container_sizes.rows(vpa, workload.pods, usage)
