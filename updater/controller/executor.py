"""Carries out one step of a plan, and notes what came of it."""

import time

from updater.controller.refusals import failure_behind
from updater.controller.writes import Writes
from updater.plan.actions import Action, Annotate, CancelResize, Evict, Resize
from updater.plan.observed.failures import describe_failure, is_recorded
from updater.plan.reasons import Reason
from updater.status.events import Reporter, Subject
from vpa_core.api.pod import Pod
from vpa_core.kube.errors import ApiError
from vpa_core.sizing.originals import as_running
from vpa_core.sizing.platform import restarted_containers
from vpa_core.state.manual_resize import given_size_to_record
from vpa_core.state.records import EVICTION_ANNOTATION, FAILURE_ANNOTATION, format_record


class Executor:
    def __init__(self, writes: Writes, reporter: Reporter) -> None:
        self._writes = writes
        self._expectations = writes.expectations
        self._report = reporter

    async def carry_out(self, subject: Subject, step: Action) -> None:
        """Never raises for a failed request: the pod gets a setback, and its siblings go on."""
        writes = self._writes.urgent() if step.is_urgent else self._writes
        try:
            match step:
                case Resize():
                    await self._resize(writes, subject, step)
                case CancelResize():
                    await self._cancel_resize(writes, subject, step)
                case Evict():
                    await self._evict(writes, subject, step)
                case Annotate():
                    await writes.annotate(step.pod, step.annotations)
                    self._report.annotated(subject, step)
        except ApiError as error:
            self._note_backoff(subject, step, error)
        else:
            self._expectations.note_done(step.pod)

    async def _resize(self, writes: Writes, subject: Subject, step: Resize) -> None:
        restarts = restarted_containers(as_running(step.pod), step.goal)
        if restarts and not await writes.siblings_still_serve(step.pod):
            return
        # The record goes first: dying between the two writes then leaves one that counts for nothing.
        pod = await writes.annotate(
            step.pod, {**step.annotations, **given_size_to_record(step.pod, step.goal)}
        )
        try:
            await writes.resize(pod, step.goal)
        except ApiError as error:
            reason = failure_behind(error)
            if reason is None or step.is_retried:
                raise
            await self._note_refusal(writes, subject, step, pod, reason, error)
        else:
            self._report.resized(subject, step)

    async def _note_refusal(
        self, writes: Writes, subject: Subject, step: Resize, pod: Pod, reason: Reason, error: ApiError
    ) -> None:
        message = f"the API server refused the resize: {error.message[:500]}"
        failure = describe_failure(reason, message, as_running(pod), step.goal, None, time.time())
        as_before = {key: step.pod.metadata.annotations.get(key) for key in step.annotations}
        # The refusal stands whoever has written since. Losing to them would start the same round again.
        records = {FAILURE_ANNOTATION: format_record(failure), **given_size_to_record(pod, pod)}
        await writes.annotate(pod, as_before | records, any_version=True)
        self._report.resize_failed(subject, pod, reason, message)

    async def _cancel_resize(self, writes: Writes, subject: Subject, step: CancelResize) -> None:
        is_new = not is_recorded(step.pod, step.failure)
        failure = {FAILURE_ANNOTATION: format_record(step.failure)} if is_new else {}
        pod = await writes.annotate(step.pod, failure | given_size_to_record(step.pod, step.goal))
        if is_new:
            self._report.resize_failed(subject, pod, step.reason, step.message)
        if await writes.resize(pod, step.goal) is not pod:
            self._report.taken_back(subject, step)

    async def _evict(self, writes: Writes, subject: Subject, step: Evict) -> None:
        # An eviction cannot be undone, so it is not left to a cache that may be behind.
        if not await writes.siblings_still_serve(step.pod):
            return
        present = await writes.reread(step.pod)
        if present and _is_as_planned(present, step.pod):
            await writes.annotate_vpa(subject.vpa, {EVICTION_ANNOTATION: format_record(step.record)})
            await self._send_eviction(writes, subject, step)

    async def _send_eviction(self, writes: Writes, subject: Subject, step: Evict) -> None:
        """The reply or the watch tells of it, whichever comes first. The reporter ignores the second."""
        self._expectations.note_evicting(step.pod, lambda: self._report.evicted(subject, step))
        try:
            await writes.evict(step.pod)
        except ApiError as error:
            if 400 <= error.status < 500:
                self._expectations.note_not_evicted(step.pod)
            raise
        self._report.evicted(subject, step)

    def _note_backoff(self, subject: Subject, step: Action, error: ApiError) -> None:
        pod, expectations = step.pod, self._expectations
        if error.is_conflict or error.is_not_found:
            expectations.note_stale(pod)
            return
        self._report.request_failed(subject, step, error)
        if budget := error.cause("DisruptionBudget"):
            expectations.note_backoff(pod, Reason.PDB, budget.message)
        elif error.is_transient:
            expectations.note_backoff(
                pod, Reason.RETRYING, f"a request failed: {error}", may_be_disrupted=True
            )
        else:
            advice = " Grant the updater this permission." if error.is_unauthorized else ""
            expectations.note_backoff(pod, Reason.REQUEST_DENIED, error.message[:500] + advice)


def _is_as_planned(present: Pod, planned: Pod) -> bool:
    """A pod in a crash loop is written to all the time, and is no different for it."""
    if present.metadata.resource_version == planned.metadata.resource_version:
        return True
    is_still_down = present.is_live and not present.is_ready and not planned.is_ready
    return is_still_down and (present.spec, present.metadata.annotations) == (
        planned.spec,
        planned.metadata.annotations,
    )
