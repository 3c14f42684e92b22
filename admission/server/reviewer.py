"""The reviewer, which decides on a request from the caches and reports what it decided."""

import asyncio
import time
from collections.abc import Iterable

from msgspec import Raw
from msgspec.structs import replace

from admission.metrics import Failure, Metrics
from admission.rules.advice import warnings_for
from admission.rules.pod import distinct_adjustments, patch_for
from admission.rules.refusals import Refusals
from admission.rules.review import UNCHANGED, Request, Verdict
from admission.rules.vpa import VpaRules, answer_probe, review_vpa
from vpa_core.api.annotations import BOOST_PREFIX
from vpa_core.api.codec import decode
from vpa_core.api.meta import Key, Metadata, View
from vpa_core.api.pod import Pod, PodSpec
from vpa_core.api.quantity import format_amounts
from vpa_core.api.vpa import Vpa, controlling_vpa
from vpa_core.kube import kinds
from vpa_core.log import get_logger
from vpa_core.runtime.component import Dependencies
from vpa_core.sizing.bulk import excess_in, excess_of_node_rules
from vpa_core.sizing.create import size_new_pod
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.result import Adjustment, Reason, Sizing
from vpa_core.state.originals import ORIGINALS_ANNOTATION, is_sized_already

log = get_logger(__name__)

_REFUSED = Adjustment(
    Reason.SIZE_REFUSED,
    "sized pods were not created, so this one keeps its own size; its owner's Events say what refused them",
)


class Unreviewable(Exception):
    def __init__(self, reason: Failure, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class _NewPod(View, frozen=True):
    """Leaves out the status: one copied from another pod is still there, though the server will drop it."""

    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()


class _RawResources(View, frozen=True):
    requests: dict[str, Raw] | None = None
    limits: dict[str, Raw] | None = None


class _RawContainer(View, frozen=True):
    resources: _RawResources | None = None


class _RawSpec(_RawContainer, frozen=True):
    containers: tuple[_RawContainer, ...] = ()
    init_containers: tuple[_RawContainer, ...] = ()
    overhead: dict[str, Raw] | None = None


class _RawPod(View, frozen=True):
    """Enough to count a pod's quantities, which costs far less than to parse them."""

    spec: _RawSpec = _RawSpec()


class Reviewer:
    """With `dry_run` the verdicts are the same, and are logged because they will not be sent."""

    def __init__(
        self,
        dependencies: Dependencies,
        metrics: Metrics,
        sizing: SizingOptions,
        rules: VpaRules,
        *,
        dry_run: bool,
    ) -> None:
        self.dry_run = dry_run
        self._cluster = dependencies.cluster
        self._events = dependencies.events
        self._metrics = metrics
        self._sizing = sizing
        self._rules = rules
        self._refusals = Refusals()
        self._cluster.pods.subscribe(self._on_pod)

    async def review(self, request: Request, deadline: float) -> Verdict:
        """Raises `Unreviewable` or `Malformed`. The deadline is in the event loop's time."""
        subject = request.subject
        if subject in ("VPA", "Pod") and (answer := answer_probe(request)):
            return answer
        if subject == "VPA":
            return self._review_vpa(request)
        # The cache holds no VPA that is out of scope, so this checks the scope too.
        if subject == "Pod" and self._cluster.vpas.in_namespace(request.namespace):
            return await self._review_pod(request, deadline)
        return UNCHANGED

    def _review_vpa(self, request: Request) -> Verdict:
        if request.namespace not in self._cluster.scope:
            return UNCHANGED
        verdict = review_vpa(request, self._rules, self._advise)
        outcome = "denied" if verdict.problems else "warned" if verdict.warnings else "allowed"
        self._metrics.vpa_reviews.inc(outcome=outcome)
        key = Key(request.namespace, request.name)
        if verdict.problems:
            log.info("Would deny a VPA" if self.dry_run else "Denied a VPA", vpa=key, why=verdict.problems[0])
        elif self.dry_run and verdict.warnings:
            log.info("Would warn about a VPA", vpa=key, warning=verdict.warnings[0])
        return verdict

    def _advise(self, vpa: Vpa) -> Iterable[str]:
        neighbours = self._cluster.vpas.in_namespace(vpa.metadata.namespace)
        return warnings_for(self._cluster.vpas.complete(vpa), neighbours, self._cluster.hpas_of(vpa))

    async def _review_pod(self, request: Request, deadline: float) -> Verdict:
        pod = _read_pod(request)
        vpa = controlling_vpa(self._cluster.pods.vpas_of(pod)) or await self._look_for_vpa(pod, deadline)
        if vpa is None:
            return UNCHANGED
        sizing = size_new_pod(pod, vpa, self._cluster.sizing_context(pod, vpa), self._sizing)
        # A dry run creates no pod, and a second look at a sized pod is the same attempt.
        is_attempt = not (request.dry_run or self.dry_run or ORIGINALS_ANNOTATION in pod.metadata.annotations)
        if is_attempt and sizing.pod is not pod and self._refusals.leaves_unsized(pod, time.monotonic()):
            sizing = Sizing(pod, (_REFUSED,))
        patch = patch_for(pod, sizing)
        # The API server asks a second time if a later webhook changes the pod; that is not news.
        if patch and not request.dry_run:
            self._report(pod, vpa, sizing)
        return Verdict(patch)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and not old:
            self._refusals.record_created(new, time.monotonic())

    async def _look_for_vpa(self, pod: Pod, deadline: float) -> Vpa | None:
        """For a pod whose owners the caches may lack. Kept apart, as its timer would slow every review."""
        try:
            async with asyncio.timeout_at(deadline):
                return await self._cluster.find_vpa(pod)
        except TimeoutError:
            message = f"the owners of {_name(pod)}, from {pod.metadata.controller} up, were not read in time"
            raise Unreviewable(Failure.OWNER_TIMEOUT, message) from None

    def _report(self, pod: Pod, vpa: Vpa, sizing: Sizing) -> None:
        is_boosted = any(name.startswith(BOOST_PREFIX) for name in sizing.annotations)
        if is_boosted and not is_sized_already(pod):
            self._metrics.boosted_pods.inc()
        for adjustment in distinct_adjustments(sizing):
            reason, message = adjustment.reason, adjustment.message
            self._metrics.adjustments.inc(reason=reason)
            if self._events.record(kinds.VPA, vpa, reason, message, "Warning", topic=reason):
                log.info("Trimmed a new pod's size", vpa=vpa.key, reason=reason, why=message)
        if self.dry_run:
            requests = {c.name: format_amounts(c.resources.requests) for c in sizing.pod.long_running}
            log.info("Would size a pod", pod=_name(sizing.pod), vpa=vpa.key, requests=requests)


def _read_pod(request: Request) -> Pod:
    """The updater has to see every limit here, or it would evict a pod whose replacement is not sized."""
    _refuse(excess_in(decode(request.object, _RawPod).spec))
    new = decode(request.object, _NewPod)
    _refuse(excess_of_node_rules(new.spec))
    return Pod(replace(new.metadata, namespace=request.namespace), new.spec)


def _refuse(excess: str) -> None:
    if excess:
        raise Unreviewable(Failure.TOO_LARGE, f"a pod with {excess} is not sized")


def _name(pod: Pod) -> Key:
    return Key(pod.metadata.namespace, pod.metadata.name or f"{pod.metadata.generate_name}*")
