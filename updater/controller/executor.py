"""Carries out the steps of a plan, and reports one result for each."""

import asyncio
import contextlib
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from updater.clock import Clock
from updater.controller.backoff import Backoffs
from updater.controller.pod_client import PodClient
from updater.controller.records import Annotations, RecordWriter
from updater.controller.result import ResizeFailure, Result, Workload, done
from updater.plan.actions import Action, Annotate, CancelResize, Evict, Resize, Unboost
from updater.plan.observed.failures import describe_failure, is_recorded
from updater.plan.reasons import Reason
from updater.status.repeats import Repeats
from vpa_core.api.annotations import BOOST_PREFIX, IN_PLACE_UPDATED
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.client import retry_transient
from vpa_core.kube.errors import ApiError
from vpa_core.policy.pause import pause_of
from vpa_core.sizing.originals import as_running, originals_to_record
from vpa_core.sizing.platform import restarted_containers
from vpa_core.sizing.unboost import boosted_containers
from vpa_core.state.manual_resize import given_size_to_record
from vpa_core.state.records import EVICTION_ANNOTATION, FAILURE_ANNOTATION, format_record

# These answers carry no cause, so only their text tells them from an admission policy's.
_NAMESPACE_LIMIT = re.compile(
    r"(exceeded|failed) quota|status unknown for quota|(usage|ratio) per (Container|Pod)"
)
# An admission plugin also answers 403 while its caches fill, so only these count as a decision.
_DENIAL = re.compile(r"denied (the )?request|requires features")
# After a slow request, what was read of the siblings before it says too little.
_FRESH_SECONDS = 2.0


class Executor(Protocol):
    @property
    def batch_size(self) -> int:
        """The most actions to take from one plan."""

    async def execute(self, workload: Workload, records: Annotations, steps: Sequence[Action]) -> bool:
        """Writes the records on the VPA, then takes the steps. Returns whether a new plan is due."""

    async def unboost(self, workload: Workload | None, step: Unboost) -> None:
        """Raises if a request fails."""

    async def resize_alone(self, workload: Workload | None, step: Resize) -> None:
        """For a resize that is part of no plan. Raises if a request fails."""

    async def annotate(self, pod: Pod, annotations: Annotations) -> None:
        """For bookkeeping, which is not reported."""


class DryRunExecutor:
    """Sends no request, so every plan has the same steps. It reports them all at once, and skips repeats."""

    batch_size = sys.maxsize

    def __init__(self, report: Callable[[Result], None], clock: Clock) -> None:
        self._report = report
        self._repeats = Repeats(clock)

    async def execute(self, workload: Workload, records: Annotations, steps: Sequence[Action]) -> bool:
        for step in steps:
            self._pretend(workload, step)
        return False

    async def unboost(self, workload: Workload | None, step: Unboost) -> None:
        self._pretend(workload, step)

    async def resize_alone(self, workload: Workload | None, step: Resize) -> None:
        self._pretend(workload, step)

    async def annotate(self, pod: Pod, annotations: Annotations) -> None:
        pass

    def _pretend(self, workload: Workload | None, step: Action | Unboost) -> None:
        if self._repeats.is_due(step.pod.metadata.uid, type(step).__name__, step.message):
            self._report(done(workload, step, is_dry_run=True))


@dataclass
class _Records:
    """The VPA as the latest write of one batch left it. The evictions of a batch write in turn."""

    writer: RecordWriter
    vpa: Vpa
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def write(self, records: Annotations) -> None:
        async with self.lock:
            self.vpa = await self.writer.write(self.vpa, records)


@dataclass(frozen=True)
class ApiExecutor:
    """The executor that changes the cluster. If a request fails, its pod backs off and the others go on."""

    cluster: Cluster
    pods: PodClient
    records: RecordWriter
    backoffs: Backoffs
    report: Callable[[Result], None]
    clock: Clock
    batch_size: int = 8
    """A large workload takes turns with the others, and every batch starts from a new snapshot."""

    async def execute(self, workload: Workload, records: Annotations, steps: Sequence[Action]) -> bool:
        if not (records or steps):
            return False
        vpa_records = _Records(self.records, workload.vpa)
        for step in steps:
            self.backoffs.begin_request(step.pod)
        try:
            if records:
                await vpa_records.write(records)
            async with asyncio.TaskGroup() as tasks:
                for step in steps:
                    tasks.create_task(self._take(workload, step, vpa_records))
        except Exception:
            for step in steps:
                self.backoffs.mark_stale(step.pod, is_urgent=step.is_urgent)
            raise
        return bool(steps)

    async def unboost(self, workload: Workload | None, step: Unboost) -> None:
        result, pods = Result(workload, step), self.pods.urgent()
        pod = step.pod
        if step.refusal:
            # It is reported and retried like the server's own answer, which would not name the cause.
            result.error = ApiError(403, step.refusal)
            self.report(result)
            raise result.error
        if step.goal is not pod:
            # With this record, a second try knows the resize for ours. A boost has to end even without it.
            with contextlib.suppress(ApiError):
                record = given_size_to_record(pod, step.goal)
                noted = await retry_transient(pods.annotate)(pod, record, any_version=True)
                pod = noted if noted.spec == pod.spec else pod
        try:
            resized = await pods.resize(pod, step.goal)
            result.is_done = resized is not pod
            # The mark goes last, so dying in between leaves a pod that is simply looked at again.
            await pods.annotate(resized, _annotations_after(step, resized))
            result.is_done |= bool(step.adjustments or step.annotations)
        except ApiError as error:
            result.error = error
            raise
        finally:
            self.report(result)

    async def resize_alone(self, workload: Workload | None, step: Resize) -> None:
        result = Result(workload, step)
        try:
            await self._resize(self.pods.urgent(), step, result)
        except ApiError as error:
            result.error = error
            raise
        finally:
            self.report(result)

    async def annotate(self, pod: Pod, annotations: Annotations) -> None:
        await self.pods.urgent().annotate(pod, annotations)

    async def _take(self, workload: Workload, step: Action, records: _Records) -> None:
        result, pods = Result(workload, step), self.pods.urgent() if step.is_urgent else self.pods
        try:
            match step:
                case Resize():
                    await self._resize(pods, step, result)
                case CancelResize():
                    await self._cancel_resize(pods, step, result)
                case Annotate():
                    result.is_done = await pods.annotate(step.pod, step.annotations) is not step.pod
                case Evict():
                    if await self._evict(pods, workload, step, records):
                        result = done(workload, step)
        except ApiError as error:
            result.error = error
        self.backoffs.end_request(step.pod, result.error, is_urgent=step.is_urgent)
        self.report(result)

    async def _resize(self, pods: PodClient, step: Resize, result: Result) -> None:
        restarts = restarted_containers(as_running(step.pod), step.goal)
        if restarts and not await pods.still_serve(step.pod, self._serving_siblings(step.pod)):
            return
        # The record goes first. If we die between the two writes, it is ignored, as the spec has not changed.
        pod = await pods.annotate(step.pod, {**step.annotations, **given_size_to_record(step.pod, step.goal)})
        if not step.is_urgent and self._was_paused_since(result.workload):
            return
        try:
            result.is_done = await pods.resize(pod, step.goal) is not step.pod
        except ApiError as error:
            reason = failure_behind(error)
            if reason is None or step.is_retried:
                raise
            message = f"the API server refused the resize: {error.message[:500]}"
            failure = describe_failure(reason, message, as_running(pod), step.goal, None, self.clock())
            as_before = {key: step.pod.metadata.annotations.get(key) for key in step.annotations}
            records = {FAILURE_ANNOTATION: format_record(failure), **given_size_to_record(pod, pod)}
            # The refusal stands whoever has written since. A conflict would start the same round again.
            await pods.annotate(pod, as_before | records, any_version=True)
            result.failure = ResizeFailure(reason, message)

    async def _cancel_resize(self, pods: PodClient, step: CancelResize, result: Result) -> None:
        is_new = not is_recorded(step.pod, step.failure)
        failure = {FAILURE_ANNOTATION: format_record(step.failure)} if is_new else {}
        pod = await pods.annotate(step.pod, failure | given_size_to_record(step.pod, step.goal))
        if is_new:
            result.failure = ResizeFailure(step.reason, step.message)
        result.is_done = await pods.resize(pod, step.goal) is not pod

    async def _evict(self, pods: PodClient, workload: Workload, step: Evict, records: _Records) -> bool:
        """Returns whether there is an eviction to report. If the watch shows it first, that reports it."""
        # An eviction cannot be undone, so it is not left to a cache that may be behind.
        siblings, began = self._serving_siblings(step.pod), self.clock()
        if not await pods.still_serve(step.pod, siblings):
            return False
        present = await pods.reread(step.pod)
        if not (present and _is_as_planned(present, step.pod)):
            return False
        await records.write({EVICTION_ANNOTATION: format_record(step.record)})
        if self.clock() > began + _FRESH_SECONDS and not await pods.still_serve(step.pod, siblings):
            return False
        if self._was_paused_since(workload):
            return False
        is_reported = False

        def report_from_watch() -> None:
            nonlocal is_reported
            is_reported = True
            self.report(done(workload, step))

        pods.expectations.expect_eviction(step.pod, report_from_watch)
        try:
            await pods.evict(step.pod)
        except ApiError as error:
            if 400 <= error.status < 500:
                pods.expectations.forget_eviction(step.pod)
            raise
        pods.expectations.forget_eviction(step.pod)
        return not is_reported

    def _was_paused_since(self, planned: Workload | None) -> bool:
        """A step can spend seconds in the line for the API server."""
        present, now = planned and self.cluster.vpas.get(planned.vpa.key), self.clock()
        return bool(planned and present and pause_of(present, now) and not pause_of(planned.vpa, now))

    def _serving_siblings(self, pod: Pod) -> list[Pod]:
        """Those that the budget for disrupting this pod may be counting on."""
        if not pod.is_ready:
            return []
        siblings = map(self.pods.expectations.pod, self.cluster.pods.siblings_of(pod))
        return [p for p in siblings if p.is_live and p.is_ready and not self.backoffs.may_be_disrupted(p)]


def failure_behind(error: ApiError) -> Reason | None:
    """What to record on a pod whose resize was refused. None if the answer is no ground for an eviction."""
    if error.cause("NodeCapacity", "UnsupportedPlatform"):
        return Reason.INFEASIBLE
    is_definite = error.status in (400, 404, 405, 422) or (
        error.status == 403 and _DENIAL.search(error.message)
    )
    # A quota or a LimitRange would refuse a new pod as well, and missing permissions say nothing of the pod.
    if not is_definite or error.is_unauthorized or _NAMESPACE_LIMIT.search(error.message):
        return None
    return Reason.REFUSED


def _is_as_planned(present: Pod, planned: Pod) -> bool:
    """The status of a pod in a crash loop changes all the time, which is no reason to plan again."""
    if present.metadata.resource_version == planned.metadata.resource_version:
        return True
    is_still_down = present.is_live and not present.is_ready and not planned.is_ready
    has_same_records = present.metadata.annotations == planned.metadata.annotations
    return is_still_down and present.spec == planned.spec and has_same_records


def _annotations_after(step: Unboost, resized: Pod) -> Annotations:
    still_boosted = boosted_containers(step.pod) - step.containers
    marks = {
        annotation: None
        for annotation in resized.metadata.annotations
        if annotation.startswith(BOOST_PREFIX) and annotation.removeprefix(BOOST_PREFIX) not in still_boosted
    }
    records = originals_to_record(step.pod) | given_size_to_record(resized, resized)
    return {**marks, **records, **step.annotations, IN_PLACE_UPDATED: "true"}
