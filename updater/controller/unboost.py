"""Ends startup boosts. It works pod by pod, on a queue of its own, and needs neither a VPA nor a budget."""

import math
import time

from updater.controller.writes import Writes
from updater.plan.actions import Unboost, Wait
from updater.plan.boost import boost_ends, plan_unboost, ready_since
from updater.plan.policy import Policy
from updater.status.events import Reporter, Subject
from updater.status.states import StateCollector
from vpa_core.api.annotations import BOOST_PREFIX, IN_PLACE_UPDATED
from vpa_core.api.meta import Key, unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa, controlling_vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.errors import ApiError
from vpa_core.kube.queue import WorkQueue
from vpa_core.pacing import paced
from vpa_core.sizing.originals import originals_to_record
from vpa_core.sizing.unboost import boosted_containers
from vpa_core.state.manual_resize import given_size_to_record
from vpa_core.state.records import READY_ANNOTATION

LEAST_WORKERS = 8


class Unbooster:
    def __init__(
        self,
        cluster: Cluster,
        policy: Policy,
        writes: Writes,
        reporter: Reporter,
        census: StateCollector,
        *,
        dry_run: bool,
    ) -> None:
        self._cluster = cluster
        self._policy = policy
        self._writes = writes.urgent()
        self._report = reporter
        self._census = census
        self._dry_run = dry_run
        self._queue = WorkQueue[Key]("boosts")
        self._first_ready: dict[str, float] = {}
        cluster.pods.subscribe(self._on_pod)
        cluster.vpas.subscribe(self._on_vpa)

    async def run(self, workers: int) -> None:
        async for pod in paced(self._cluster.pods):
            if pod.is_boosted:
                self._on_pod(None, self._cluster.pods.get(pod.key))
        await self._queue.run(self._look_at, max(workers, LEAST_WORKERS))

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.is_boosted and new.is_live:
            if (since := ready_since(new)) is not None:
                self._first_ready.setdefault(new.metadata.uid, since)
            self._queue.add(new.key)
        elif old:
            self._first_ready.pop(old.metadata.uid, None)
            self._census.boosts.pop(old.key, None)

    def _on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        vpa = new or old
        if vpa and not (old and new and old.spec == new.spec):
            for key in self._census.boosts:
                if key.namespace == vpa.metadata.namespace:
                    self._queue.add(key)

    async def _look_at(self, key: Key) -> None:
        cached = self._cluster.pods.get(key)
        pod = cached and self._writes.expectations.pod(cached)
        if pod is None or not (pod.is_boosted and pod.is_live):
            return
        vpa, now = controlling_vpa(self._cluster.pods.vpas_of(pod)), time.time()
        surroundings = self._cluster.surroundings(pod, vpa)
        ready_at = self._first_ready.get(pod.metadata.uid)
        due, _ = min(boost_ends(pod, vpa, self._policy, ready_at).values(), default=(now, None))
        step = plan_unboost(pod, vpa, surroundings, self._policy, ready_at, now)
        if isinstance(step, Wait) and step.until is None:
            due = math.inf
        self._census.boosts[key] = (unix_time(pod.metadata.creation_timestamp), due)
        if isinstance(step, Unboost):
            await self._unboost(Subject(vpa, len(surroundings.pods)) if vpa else None, step)
            return
        if step.until is not None:
            self._queue.add_after(key, step.until - now)
        if ready_at is not None and ready_since(pod) != ready_at and not self._dry_run:
            # Readiness has flapped, so the pod no longer tells a restarted updater when it first came.
            await self._writes.annotate(pod, {READY_ANNOTATION: str(int(ready_at))})

    async def _unboost(self, subject: Subject | None, step: Unboost) -> None:
        if self._dry_run:
            self._report.unboosted(subject, step)
            return
        try:
            resized = await self._writes.resize(step.pod, step.goal)
        except ApiError as error:
            if not (error.is_transient or error.is_conflict or error.is_not_found):
                self._report.unboost_failed(subject, step.pod, error)
            raise
        if resized is not step.pod or step.notes or step.annotations:
            self._report.unboosted(subject, step)
        # The mark goes last, so dying in between leaves a pod that is simply looked at again.
        marks: dict[str, str | None] = {
            annotation: None
            for annotation in resized.metadata.annotations
            if annotation.startswith(BOOST_PREFIX)
            and annotation.removeprefix(BOOST_PREFIX) not in boosted_containers(step.pod) - step.containers
        }
        records = originals_to_record(step.pod) | given_size_to_record(resized, resized)
        await self._writes.annotate(
            resized, {**marks, **records, **step.annotations, IN_PLACE_UPDATED: "true"}
        )
