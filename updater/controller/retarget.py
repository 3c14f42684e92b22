"""The controller that writes HPAs' targets. It is keyed by VPA, and also works for one that is gone."""

from collections.abc import Iterator

from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from updater.clock import Clock
from updater.controller.snapshot import controlled_pods
from updater.plan.policy import Policy
from updater.plan.retarget import (
    Act,
    ChangeHpa,
    SetMark,
    hpa_operations,
    plan_restore,
    plan_retarget,
    review_after,
    wants_retarget,
)
from updater.status.repeats import Repeats
from vpa_core.api.codec import encode
from vpa_core.api.keda import ScaledObject
from vpa_core.api.meta import Key, Object
from vpa_core.api.neighbours import Hpa
from vpa_core.api.pod import Pod
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube import kinds
from vpa_core.kube.client import JSON_PATCH, KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.events import EventRecorder
from vpa_core.kube.queue import WorkQueue
from vpa_core.log import get_logger
from vpa_core.pacing import paced
from vpa_core.runtime.metrics import Tally
from vpa_core.state.retarget import MARK_ANNOTATION, TARGETS_ANNOTATION, Mark, read_mark, read_retargets

log = get_logger(__name__)

_WORKERS = 4
_BURST_SECONDS = 0.25
_REFUSED_SECONDS = 60.0


class Retargeter:
    """Every write names the version that it was planned on, so a cache that is behind changes nothing."""

    def __init__(
        self,
        client: KubeClient,
        cluster: Cluster,
        policy: Policy,
        events: EventRecorder,
        registry: CollectorRegistry,
        clock: Clock,
        *,
        is_dry_run: bool,
    ) -> None:
        self._client = client.urgent()
        self._cluster = cluster
        self._policy = policy
        self._events = events
        self._clock = clock
        self._is_dry_run = is_dry_run
        self._repeats = Repeats(clock)
        self._refused_until: dict[Key, float] = {}
        documentation = "Changes to the target of an HPA or a ScaledObject."
        self._writes = Tally("podfit_updater_hpa_writes_total", documentation, ("reason",), registry)
        self.queue = WorkQueue[Key]("retargets")
        self._concerned: set[Key] = set()
        """The VPAs that have the setting, or something of it left to undo."""
        cluster.vpas.subscribe(self._on_vpa)
        cluster.hpas.subscribe(self._on_hpa)
        cluster.scaled_objects.subscribe(self._on_scaled_object)
        cluster.pods.subscribe(self._on_pod)

    async def run(self) -> None:
        async for vpa in paced(self._cluster.vpas):
            self._on_vpa(None, vpa)
        async for hpa in paced(self._cluster.hpas):
            self._add_recorded(hpa)
        async for scaled_object in paced(self._cluster.scaled_objects):
            self._add_recorded(scaled_object.as_hpa())
        await self.queue.run(self._reconcile, _WORKERS)

    def _on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        if (vpa := new or old) and (vpa.key in self._concerned or wants_retarget(vpa) or read_mark(vpa)):
            self.queue.add(vpa.key)

    def _on_hpa(self, old: Hpa | None, new: Hpa | None) -> None:
        hpa = new or old
        if hpa is None or (old and new and _without_status(old) == _without_status(new)):
            return
        self._add_recorded(hpa)
        for key in self._concerned:
            if key.namespace == hpa.metadata.namespace:
                self.queue.add_after(key, _BURST_SECONDS)

    def _add_recorded(self, hpa: Hpa) -> None:
        for record in read_retargets(hpa):
            self.queue.add(Key(hpa.metadata.namespace, record.vpa))

    def _on_scaled_object(self, old: ScaledObject | None, new: ScaledObject | None) -> None:
        self._on_hpa(old.as_hpa() if old else None, new.as_hpa() if new else None)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if self._concerned and (pod := new or old):
            for vpa in self._cluster.pods.vpas_of(pod):
                if vpa.key in self._concerned:
                    self.queue.add_after(vpa.key, _BURST_SECONDS)

    async def _reconcile(self, key: Key) -> None:
        vpa, now = self._cluster.vpas.get(key), self._clock()
        context = self._context_of(vpa) if vpa else SizingContext()
        recorded = list(self._recorded_by(key))
        if recorded or (vpa and wants_retarget(vpa)):
            self._concerned.add(key)
        else:
            self._concerned.discard(key)
        own = {hpa.source.metadata.uid for hpa in context.hpas}
        step: SetMark | ChangeHpa | None = None
        if abandoned := [hpa for hpa in recorded if hpa.metadata.uid not in own]:
            step = plan_restore(abandoned[0])
        elif vpa:
            step = plan_retarget(vpa, context, self._policy.sizing, now)
        if delay := review_after(context.hpas, now):
            self.queue.add_after(key, delay)
        if isinstance(step, ChangeHpa) and now < (until := self._refused_until.get(key, 0)):
            self.queue.add_after(key, until - now)
            return
        self._refused_until.pop(key, None)
        if isinstance(step, ChangeHpa):
            await self._change(key, vpa, step)
        elif vpa and isinstance(step, SetMark):
            await self._mark(vpa, step.mark)

    def _context_of(self, vpa: Vpa) -> SizingContext:
        """A VPA that another one overrides has no HPA."""
        cluster, pods = self._cluster, controlled_pods(self._cluster, vpa)
        if pods:
            return replace(cluster.sizing_context(pods[0], vpa), pods=pods)
        return SizingContext(hpas=() if cluster.pods.pods_of(vpa) else cluster.hpas_of(vpa))

    def _recorded_by(self, vpa: Key) -> Iterator[Hpa]:
        """KEDA copies a ScaledObject's annotations to its HPA, where they are not ours to change."""
        hpas = (hpa for hpa in self._cluster.hpas.in_namespace(vpa.namespace) if not hpa.metadata.controller)
        scaled_objects = self._cluster.scaled_objects.in_namespace(vpa.namespace)
        marked = (item.as_hpa() for item in scaled_objects if TARGETS_ANNOTATION in item.metadata.annotations)
        return (hpa for hpa in (*hpas, *marked) if any(r.vpa == vpa.name for r in read_retargets(hpa)))

    async def _change(self, key: Key, vpa: Vpa | None, step: ChangeHpa) -> None:
        hpa = step.hpa
        kind = kinds.SCALED_OBJECT if hpa.is_scaled_object else kinds.HPA
        if not self._is_dry_run:
            try:
                await self._client.patch(kind.path(*hpa.key), hpa_operations(step), Object, JSON_PATCH)
            except ApiError as error:
                if error.is_transient or error.is_conflict or error.is_not_found:
                    raise
                await self._report_refusal(key, vpa, hpa, error)
                return
        for act, change in step.changes:
            message = f"{hpa} has the {change}{_REMARKS[act]}"
            if not self._is_dry_run or self._repeats.is_due(hpa.metadata.uid, message):
                log.info(f"Changed an HPA{' (dry run)' if self._is_dry_run else ''}", vpa=key, why=message)
                self._writes.inc(reason=act)
                topic = f"{hpa.metadata.resource_version} {change}"
                self._events.record(kinds.VPA if vpa else kind, vpa or hpa, act, message, topic=topic)
        if vpa and (mark := read_mark(vpa)) and mark.state == "refused":
            await self._mark(vpa, None, any_version=True)

    async def _report_refusal(self, key: Key, vpa: Vpa | None, hpa: Hpa, error: ApiError) -> None:
        advice = "set the chart value retargetHpas=true" if error.is_unauthorized else error.message[:500]
        message = f"The target of {hpa} cannot be changed: {advice}"
        if self._repeats.is_due(hpa.metadata.uid, message):
            log.warning(message, vpa=key, error=error)
        if vpa and not wants_retarget(vpa):
            self._events.record(kinds.VPA, vpa, "RetargetRefused", message, "Warning")
        mark = vpa and read_mark(vpa)
        if (
            vpa
            and wants_retarget(vpa)
            and not (mark and (mark.state == "stopped" or mark.message == message))
        ):
            await self._mark(vpa, Mark("refused", message))
        self._refused_until[key] = self._clock() + _REFUSED_SECONDS
        self.queue.add_after(key, _REFUSED_SECONDS)

    async def _mark(self, vpa: Vpa, mark: Mark | None, *, any_version: bool = False) -> None:
        metadata: dict[str, object] = {"annotations": {MARK_ANNOTATION: mark and encode(mark).decode()}}
        if not any_version:
            metadata["resourceVersion"] = vpa.metadata.resource_version
        if not self._is_dry_run:
            await self._client.patch(kinds.VPA.path(*vpa.key), {"metadata": metadata}, Object)


_REMARKS = {Act.BRIDGED: " while its pods change size", Act.RETARGETED: "", Act.RESTORED: " again"}


def _without_status(hpa: Hpa) -> tuple[object, ...]:
    return hpa.spec, hpa.metadata.annotations
