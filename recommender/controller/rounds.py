"""One round: read the usage, take every VPA through its steps, and queue the checkpoints that are due."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from recommender.controller.context import Context
from recommender.controller.publisher import Publisher
from recommender.controller.registry import VpaState
from recommender.controller.round_steps import RoundSteps, Step
from recommender.controller.sample_feeder import SampleFeeder
from recommender.sources.external import ExternalMetrics
from recommender.sources.metrics_api import MetricsApi
from recommender.sources.usage import Usage, UsageSource
from recommender.storage import Storage
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.log import get_logger
from vpa_core.pacing import release

log = get_logger(__name__)

# VPAs and pods together. A batch takes some 10 ms, and stays in the processor's cache from step to step.
_BATCH_SIZE = 150

_Batch = list[tuple[Vpa, VpaState, list[Pod]]]


class Rounds:
    def __init__(
        self, context: Context, feeder: SampleFeeder, publisher: Publisher, storage: Storage
    ) -> None:
        self._context = context
        self._feeder = feeder
        self._publisher = publisher
        self._storage = storage
        self._source: UsageSource = (
            ExternalMetrics(context) if context.settings.use_external_metrics else MetricsApi(context)
        )

    async def run_one(self) -> None:
        context, stopwatch = self._context, _Stopwatch()
        with stopwatch.timing("total"):
            with stopwatch.timing("LoadMetrics"):
                usage = await self._read_usage()
            steps = RoundSteps(context, self._feeder, self._publisher, usage)
            keys = iter(context.registry.keys())
            while True:
                with stopwatch.timing("LoadVPAs"):
                    batch = self._next_batch(keys)
                for name, step in steps.in_order().items():
                    with stopwatch.timing(name):
                        _apply(name, step, batch)
                if not batch:
                    break
                await asyncio.sleep(0)
            steps.finish()
            await release(usage)
            with stopwatch.timing("MaintainCheckpoints"):
                await self._storage.save_due()
        for name, seconds in stopwatch.seconds.items():
            context.metrics.steps.labels(name).observe(seconds)

    async def _read_usage(self) -> Usage:
        context = self._context
        usage = await self._source.read()
        served = (pod for vpa, _ in context.registry for pod in context.cluster.pods.pods_of(vpa))
        if usage or not any(pod.status.phase == "Running" for pod in served):
            context.metrics.last_samples.set(time.time())
        return usage

    def _next_batch(self, keys: Iterator[Key]) -> _Batch:
        """Good until the next await."""
        registry, batch, size = self._context.registry, _Batch(), 0
        for key in keys:
            entry = registry.get(key)
            if entry is None:
                registry.follow(key)  # the watch is silent when a VPA that was unreadable is deleted
            elif entry[1].is_restored:
                pods = self._context.cluster.pods.pods_of(entry[0])
                batch.append((*entry, pods))
                size += 1 + len(pods)
                if size >= _BATCH_SIZE:
                    break
        return batch


def _apply(name: str, step: Step, batch: _Batch) -> None:
    now = time.time()
    for vpa, state, pods in batch:
        try:
            step(vpa, state, pods, now)
        except Exception as error:
            log.bug("Skipping a VPA in this step of the round", error, vpa=state.key, step=name)


class _Stopwatch:
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[step] += time.perf_counter() - started
