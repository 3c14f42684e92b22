"""Feeds usage samples into the histories."""

import time
from typing import Final

from recommender.controller import adaptive as pilot
from recommender.controller.boosts import Boosts
from recommender.controller.context import Context
from recommender.controller.registry import VpaState, container_names
from recommender.history.aggregate import History
from recommender.history.tuning import DAY, Tuning
from recommender.sources.usage import Sample, Usage
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.vpa import Vpa

# A sample from far ahead would outweigh all history, and shut out the true samples after it.
_MOST_CLOCK_SKEW: Final = DAY


class SampleFeeder:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._metrics = context.metrics
        self.boosts = Boosts()

    def on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and new:
            self.boosts.record_update(old, new, time.time())

    def add(self, vpa: Vpa, state: VpaState, pods: list[Pod], usage: Usage, now: float) -> None:
        used: dict[str, dict[str, list[int]]] = {}
        for container, samples in self._samples_by_container(pods, usage, now).items():
            tuning = self._context.defaults.tuning_for(vpa, container)
            if added := self._add_samples(state.history(container, tuning), tuning, samples):
                used[container] = added
                state.unsaved_since.setdefault(container, now)
                self._note_quality(vpa, container, added)
        pilot.advance(self._context, vpa, state, used, now)

    def _samples_by_container(
        self, pods: list[Pod], usage: Usage, now: float
    ) -> dict[str, list[tuple[Pod, Sample]]]:
        sidecars = self._context.defaults.sidecars
        found: dict[str, list[tuple[Pod, Sample]]] = {}
        for pod in pods:
            names = container_names(pod, sidecars=sidecars)
            for sample in usage.get((pod.metadata.namespace, pod.metadata.name), ()):
                if sample.time > now + _MOST_CLOCK_SKEW:
                    self._metrics.skipped_samples.labels("Future").inc()
                elif sample.container in names:
                    found.setdefault(sample.container, []).append((pod, sample))
        return found

    def _add_samples(
        self, history: History, tuning: Tuning, samples: list[tuple[Pod, Sample]]
    ) -> dict[str, list[int]]:
        """Returns the amounts that were new to the history, by resource."""
        added: dict[str, list[int]] = {}
        for pod, sample in samples:
            name = pod.metadata.name
            if sample.cpu is None:
                if sample.memory is not None:
                    history.count_sample(name, sample.time)
            elif self.boosts.overlap(pod, sample):
                self._metrics.skipped_samples.labels("Boosted").inc()
            elif history.add_cpu(name, sample.time, sample.cpu):
                added.setdefault(CPU, []).append(sample.cpu)
            if sample.memory is not None and history.add_memory(name, sample.time, sample.memory, tuning):
                added.setdefault(MEMORY, []).append(sample.memory)
        return added

    def _note_quality(self, vpa: Vpa, container: str, added: dict[str, list[int]]) -> None:
        if vpa.policy_for(container).is_off:
            return
        mode, published = vpa.mode, vpa.recommendation_for(container)
        for resource, amounts in added.items():
            target = published.uncapped_target.get(resource, 0) if published else 0
            self._metrics.quality.add_samples(mode, resource, amounts, target)
