"""Feeds usage samples into the histories, and removes what has expired."""

import time
from collections.abc import Sequence
from typing import Final

from msgspec.structs import replace

from recommender.controller.boosts import Boosts
from recommender.controller.groups import Grouper
from recommender.controller.registry import VpaState, container_names
from recommender.controller.throttling import cpu_needed
from recommender.estimators.protocol import NewSamples
from recommender.history.aggregate import CLOCK_SKEW, History
from recommender.history.tuning import DAY, Tuning
from recommender.metrics import Metrics
from recommender.policy import Defaults
from recommender.sources.usage import Sample, Usage
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.log import get_logger
from vpa_core.policy.fields import WORKLOAD_SCOPE
from vpa_core.state.rescues import Rescue, read_rescues

log = get_logger(__name__)

# Within this, a node's clock is wrong and its samples are still of the present.
_MOST_CLOCK_SKEW: Final = DAY


class SampleFeeder:
    def __init__(self, *, defaults: Defaults, grouper: Grouper, metrics: Metrics) -> None:
        self._defaults = defaults
        self._grouper = grouper
        self._metrics = metrics
        self.boosts = Boosts()

    def on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and new:
            self.boosts.record_update(old, new, time.time())

    def add(
        self, vpa: Vpa, state: VpaState, pods: Sequence[Pod], usage: Usage, scope: str, now: float
    ) -> dict[str, NewSamples]:
        """Returns, by container, the samples that its history did not have yet."""
        new, rescues = {}, read_rescues(vpa)
        for container, samples in self._samples_by_container(pods, usage, now).items():
            tuning = self._defaults.tuning_for(vpa, container)
            added = self._add_samples(state.history(container, tuning), tuning, samples, rescues, scope)
            if added.cpu or added.memory:
                new[container] = added
                state.unsaved_since.setdefault(container, now)
                self._metrics.upstream.record_usage(vpa, container, added.cpu, added.memory)
        return new

    def age(self, vpa: Vpa, state: VpaState, pods: Sequence[Pod], scope: str, now: float) -> None:
        """Forgets the pods that are gone, and the containers that have been gone for the retention period."""
        pod_names = {pod.metadata.name for pod in pods}
        for name, history in list(state.histories.items()):
            tuning = self._defaults.tuning_for(vpa, name)
            history.keep_replicas(pod_names)
            history.age(now, tuning)
            if history.groups and history.groups.scope == scope:
                history.groups.end_round(history.last_sample or 0.0, tuning.retention)
            else:
                history.groups = None
            if pods and name in state.containers:
                # A container that still exists keeps its history, even through a long outage of the metrics.
                history.active_at = now
            elif now - history.active_at >= tuning.retention:
                del state.histories[name]
                state.unsaved_since[name] = now
                log.info("History expired", vpa=state.key, container=name)

    def _samples_by_container(
        self, pods: Sequence[Pod], usage: Usage, now: float
    ) -> dict[str, list[tuple[Pod, Sample]]]:
        sidecars = self._defaults.sidecars
        found: dict[str, list[tuple[Pod, Sample]]] = {}
        for pod in pods:
            names = container_names(pod, sidecars=sidecars)
            for sample in usage.get((pod.metadata.namespace, pod.metadata.name), ()):
                if sample.time > now + _MOST_CLOCK_SKEW:
                    self._metrics.skipped_samples.labels("Future").inc()
                elif sample.container in names:
                    dated = sample if sample.time <= now + CLOCK_SKEW else replace(sample, time=now)
                    found.setdefault(sample.container, []).append((pod, dated))
        return found

    def _add_samples(
        self,
        history: History,
        tuning: Tuning,
        samples: list[tuple[Pod, Sample]],
        rescues: Sequence[Rescue],
        scope: str,
    ) -> NewSamples:
        added, has_groups = NewSamples([], []), scope != WORKLOAD_SCOPE
        for pod, sample in samples:
            name, cpu, memory = pod.metadata.name, None, None
            if sample.cpu is None:
                if sample.memory is not None:
                    history.count_sample(name, sample.time)
            elif self.boosts.overlap(pod, sample):
                self._metrics.skipped_samples.labels("Boosted").inc()
            elif history.add_cpu(name, sample.time, needed := cpu_needed(pod, sample, rescues)):
                added.cpu.append(cpu := needed)
            if sample.memory is not None and history.add_memory(name, sample.time, sample.memory, tuning):
                added.memory.append(memory := sample.memory)
            if has_groups and (cpu is not None or memory is not None):
                self._grouper.add_sample(history, scope, pod, sample.time, cpu, memory, tuning)
        return added
