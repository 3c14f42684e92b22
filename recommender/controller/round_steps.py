"""What a round does for each VPA, and the totals that it reports."""

import time
from collections import Counter
from collections.abc import Callable

from recommender.container_sizes import Row, rows
from recommender.controller.context import Context
from recommender.controller.publisher import Publisher
from recommender.controller.registry import VpaState
from recommender.controller.sample_feeder import SampleFeeder
from recommender.metrics import VpaLabels
from recommender.sources.usage import Usage
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.log import get_logger

log = get_logger(__name__)

Step = Callable[[Vpa, VpaState, list[Pod], float], None]


class RoundSteps:
    def __init__(self, context: Context, feeder: SampleFeeder, publisher: Publisher, usage: Usage) -> None:
        self._context = context
        self._feeder = feeder
        self._publisher = publisher
        self._usage = usage
        self._sizes: list[Row] = []
        self._histories = 0
        self._census: Counter[VpaLabels] = Counter()

    def in_order(self) -> dict[str, Step]:
        """By upstream's names, for the latency histogram."""
        return {
            "LoadPods": self._note_containers,
            "LoadMetrics": self._add_samples,
            "DeleteRemovedPods": self._forget_pods,
            "GarbageCollect": self._age_histories,
            "UpdateVPAs": self._review,
        }

    def finish(self) -> None:
        metrics = self._context.metrics
        metrics.containers.rows = self._sizes
        metrics.histories.set(self._histories)
        metrics.set_census(self._census)
        metrics.quality.flush()
        self._feeder.boosts.forget_old(time.time())

    def _note_containers(self, vpa: Vpa, state: VpaState, pods: list[Pod], now: float) -> None:
        """A container that still exists keeps its history, even through a long outage of the metrics."""
        state.update_containers(vpa, pods, sidecars=self._context.defaults.sidecars)
        for name in state.containers if pods else ():
            if history := state.histories.get(name):
                history.active_at = now

    def _add_samples(self, vpa: Vpa, state: VpaState, pods: list[Pod], now: float) -> None:
        self._feeder.add(vpa, state, pods, self._usage, now)
        if self._context.settings.container_metrics:
            self._sizes += rows(vpa, pods, self._usage)

    def _forget_pods(self, vpa: Vpa, state: VpaState, pods: list[Pod], now: float) -> None:
        names = {pod.metadata.name for pod in pods}
        for history in state.histories.values():
            history.keep_replicas(names)

    def _age_histories(self, vpa: Vpa, state: VpaState, pods: list[Pod], now: float) -> None:
        for name, history in list(state.histories.items()):
            tuning = self._context.defaults.tuning_for(vpa, name)
            history.age(now, tuning)
            # With a very short retention, a slow round must not expire a container that is running.
            if not (pods and name in state.containers) and now - history.active_at >= tuning.retention:
                del state.histories[name]
                state.unsaved_since[name] = now
                log.info("History expired", vpa=state.key, container=name)
        self._histories += len(state.histories)

    def _review(self, vpa: Vpa, state: VpaState, pods: list[Pod], now: float) -> None:
        self._census[self._publisher.review(vpa, state, pods, now)] += 1
