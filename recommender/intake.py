"""Feeds usage samples into the histories."""

import time
from typing import Final

from recommender.adaptive import pilot
from recommender.boosts import Boosts
from recommender.context import Context
from recommender.model.tuning import DAY
from recommender.sources.usage import Sample, Usage
from recommender.tracked import Tracked, containers_of
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.vpa import Vpa

# A sample from far ahead would outweigh all history, and shut out the true samples after it.
_MOST_CLOCK_SKEW: Final = DAY


class Intake:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._metrics = context.metrics
        self.boosts = Boosts()

    def on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and new:
            self.boosts.note_update(old, new, time.time())

    def add(self, vpa: Vpa, tracked: Tracked, usage: Usage, now: float) -> None:
        sidecars = self._context.defaults.sidecars
        used: dict[str, dict[str, list[int]]] = {}
        for pod in self._context.cluster.pods.pods_of(vpa):
            samples = usage.get(pod.key)
            if not samples:
                continue
            names = [container.name for container in containers_of(pod, sidecars=sidecars)]
            for sample in samples:
                if sample.time > now + _MOST_CLOCK_SKEW:
                    self._metrics.skipped_samples.labels("Future").inc()
                elif sample.container in names:
                    for resource, amount in self._add_sample(vpa, tracked, pod, sample):
                        tracked.unsaved_since.setdefault(sample.container, now)
                        used.setdefault(sample.container, {}).setdefault(resource, []).append(amount)
        pilot.advance(self._context, vpa, tracked, used, now)

    def _add_sample(self, vpa: Vpa, tracked: Tracked, pod: Pod, sample: Sample) -> list[tuple[str, int]]:
        """Returns the resources and amounts that were new to the history."""
        tuning = self._context.defaults.tuning_for(vpa, sample.container)
        history = tracked.history(sample.container, tuning)
        name = pod.metadata.name
        added: list[tuple[str, int]] = []
        if sample.cpu is None:
            if sample.memory is not None:
                history.count_sample(name, sample.time)
        elif self.boosts.overlap(pod, sample):
            self._metrics.skipped_samples.labels("Boosted").inc()
        elif history.add_cpu(name, sample.time, sample.cpu):
            added.append((CPU, sample.cpu))
        if sample.memory is not None and history.add_memory(name, sample.time, sample.memory, tuning):
            added.append((MEMORY, sample.memory))

        if not vpa.policy_for(sample.container).is_off:
            published = vpa.recommendation_for(sample.container)
            for resource, used in added:
                target = published.uncapped_target.get(resource, 0) if published else 0
                self._metrics.quality.note_sample(vpa.mode, resource, used, target)
        return added
