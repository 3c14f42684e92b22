"""The model cluster, with programs that need memory and CPU, and kubelets that sample them."""

import random
from collections import Counter
from dataclasses import replace

from msgspec.structs import replace as replace_struct

from tests.support import plans
from tests.support.model_cluster import ModelCluster, Setting
from updater.plan.actions import Resize
from vpa_core.api.signals import HISTORY_SECONDS, Sample, Signals, Throttling

MIB = 2**20


class LoadedCluster(ModelCluster):
    """`memory`, `cpu` and `burst` give a pod's need from its name and the seconds since the start.

    For a tenth of the time, CPU demand is `burst`. Without a `kubelet`, only the metrics API's signals exist.
    """

    def __init__(
        self,
        vpa,
        template,
        *,
        memory=None,
        cpu=None,
        burst=None,
        kubelet=True,
        seed=0,
        replicas=1,
        kubelet_answer="applies",
    ):
        super().__init__(Setting(replicas, template, kubelet_answer), vpa)
        self.memory = memory or (lambda name, seconds: 10 * MIB)
        self.cpu = cpu or (lambda name, seconds: 1)
        self.burst = burst or (lambda name, seconds: 0)
        self.has_kubelet, self.is_blind, self.guard = kubelet, False, None
        self.kills = Counter()
        self._random = random.Random(seed)
        self._signals = {}
        for name in self.pods:
            self._after(self._random.uniform(0, 20), self._sample, name)

    @property
    def resizes(self):
        return [step for step in self.done if isinstance(step, Resize)]

    @property
    def reasons(self):
        return [step.reason.value for step in self.done]

    def limit(self, resource, name="old0"):
        pod = self.pods[name]
        return pod.effective_resources(pod.spec.containers[0]).limits[resource]

    def forget_signals(self):
        """As after a restart of podfit."""
        self._signals.clear()

    def _snapshot(self):
        def signals(pod):
            seen = self._signals.get(pod.metadata.name)
            return {"app": seen} if seen else {}

        used = {name: {"app": self.memory(name, self.now - plans.NOW)} for name in self.pods}
        return replace(super()._snapshot(), signals=signals, guard=self.guard, working_sets=used)

    def _kubelet_answers(self, name):
        self._check_memory(name)
        super()._kubelet_answers(name)

    def _check_memory(self, name):
        pod = self.pods[name]
        limit = pod.effective_resources(pod.spec.containers[0]).limits.get("memory")
        if limit and self.memory(name, self.now - plans.NOW) > limit:
            self.kills[name] += 1

    def _sample(self, name):
        """cAdvisor samples every 10 to 20 seconds, and metrics-server passes that on within 15 more."""
        if name not in self.pods:
            return
        self._check_memory(name)
        self._after(self._random.uniform(10, 20), self._sample, name)
        seen, seconds = self._signals.get(name, Signals()), self.now - plans.NOW
        window = self.now - seen.samples[-1].at if seen.samples else 10.0
        pod = self.pods[name]
        limit = pod.effective_resources(pod.spec.containers[0]).limits.get("cpu", 10**6)
        steady, burst, memory = self.cpu(name, seconds), self.burst(name, seconds), self.memory(name, seconds)
        sample = Sample(self.now, window, memory, min(steady + burst // 10, limit))
        if self.has_kubelet:
            share = 1.0 if steady > limit else min(burst / limit / 10, 1.0) * (burst > limit)
            self._deliver(
                name, replace_struct(sample, unreclaimable=memory), Throttling(self.now, window, share)
            )
        else:
            self._after(self._random.uniform(0, 15), lambda _: self._deliver(name, sample, None), name)

    def _deliver(self, name, sample, throttling):
        seen = self._signals.get(name, Signals())
        if self.is_blind or (seen.samples and sample.at <= seen.samples[-1].at):
            return

        def kept(rates, new):
            return [rate for rate in (*rates, new) if rate and rate.at > self.now - HISTORY_SECONDS]

        lag = 20.0 if self.has_kubelet else 35.0
        self._signals[name] = Signals(kept(seen.samples, sample), kept(seen.throttling, throttling), lag)
