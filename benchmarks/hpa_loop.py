"""One workload under an HPA and podfit, in a closed loop.

The HPA and the kubelet are models. Recommending, sizing and planning are podfit's own code.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from benchmarks.hpa_model import SYNC_SECONDS, HpaModel
from podfit.sandbox import objects
from recommender.controller import status
from recommender.estimators.hints import plan_hints, templates_of
from recommender.estimators.hpa_load import LoadTracker, Reading
from recommender.estimators.percentile import recommend
from recommender.history.aggregate import History
from recommender.history.tuning import Rules, Tuning
from recommender.replay import BOUNDS_TOLERANCE
from updater.plan.actions import Resize
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.retarget import ChangeHpa, SetMark, plan_retarget
from updater.plan.snapshot import Snapshot
from vpa_core.api.codec import convert, encode
from vpa_core.api.meta import Annotations, Condition, Metadata, api_time
from vpa_core.api.neighbours import (
    AVERAGE_VALUE,
    UTILIZATION,
    Hpa,
    HpaMetric,
    HpaSpec,
    HpaStatus,
    Measured,
    MetricStatus,
    MetricTarget,
    ResourceMetric,
)
from vpa_core.api.pod import Pod, PodStatus
from vpa_core.api.quantity import CPU, Quantity
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.policy.fields import HPA_CONFLICT
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.create import size_new_pod
from vpa_core.state.hints import last_hints
from vpa_core.state.loads import Load
from vpa_core.state.manual_resize import given_size_to_record
from vpa_core.state.retarget import MARK_ANNOTATION, TARGETS_ANNOTATION

FEWEST, MOST, TARGET = 2, 10, 50
START = 1_767_571_200

_APP = "app"
_POLICY = Policy()
_RULES = {_APP: Rules(resources=(CPU,))}
_ROUND_SECONDS = 60
_HAS_SYNCED = (MetricStatus(Measured(CPU)),)
# The percentiles move slowly, and working them out in every round would take hours.
_RECOMMEND_SECONDS = 6 * 3600


@dataclass(slots=True)
class Outcome:
    seconds: int = 0
    reserved: int = 0
    """Millicore-seconds."""
    above_target: int = 0
    """Beyond the tolerance."""
    above_request: int = 0
    replica_changes: list[int] = field(default_factory=list)
    request_changes: list[tuple[int, int]] = field(default_factory=list)
    """When the pods' mean request changed, and by how much."""
    target_changes: list[int] = field(default_factory=list)


class Loop:
    def __init__(self, request: int, setting: str | None) -> None:
        """`setting` is the value of podfit/hpa-conflict; None runs the HPA alone."""
        self.now, self.outcome = START, Outcome()
        self.model = HpaModel(FEWEST, MOST, TARGET)
        self._setting, self._target = setting, TARGET
        self._template = convert(objects.pod("web", objects.container(cpu=f"{request}m")), Pod)
        self._vpa = convert(
            objects.vpa("web", "InPlace", annotations={HPA_CONFLICT.annotation: setting or ""}), Vpa
        )
        self._submitted, self._learning_period = request, resolve(self._vpa).learning_period
        self._hpa = self._with_target(Hpa(Metadata(name="web")))
        self._history = History(Tuning())
        self._tracker = LoadTracker(Load(CPU))
        self._seen: tuple[int, ...] = ()
        self._names = itertools.count()
        self.pods: list[Pod] = []
        self.requests = 0
        self._scale(FEWEST)

    def run(self, loads: Sequence[int], seconds: Sequence[int]) -> Outcome:
        """Each load is the total of millicores, spread evenly, and lasts for its whole minutes."""
        for load, length in zip(loads, seconds, strict=True):
            end = self.now + length
            if self._setting:
                self._history.add_cpu("pod", end, load // len(self.pods), length // 60)
            while self.now < end:
                self._sync(load, end)
                if self._setting and self.now % _ROUND_SECONDS == 0:
                    self._round(load)
        return self.outcome

    def _sync(self, load: int, end: int) -> None:
        """Skips ahead to `end` where neither the HPA nor podfit can have anything to do before then."""
        outcome, model, replicas = self.outcome, self.model, len(self.pods)
        is_above = model.ratio(replicas, load, self.requests) > 1 + model.tolerance
        wanted = model.sync(replicas, load, self.requests, self.now)
        seconds = SYNC_SECONDS
        if wanted == replicas and model.is_at_rest(replicas) and not (is_above and self._may_grow(load)):
            seconds = end - self.now
            model.sync(replicas, load, self.requests, end - SYNC_SECONDS)
        outcome.seconds += seconds
        outcome.reserved += self.requests * seconds
        outcome.above_target += is_above * seconds
        outcome.above_request += (load > self.requests) * seconds
        if wanted != replicas:
            outcome.replica_changes.append(self.now)
            self._scale(wanted)
        self.now += seconds

    def _may_grow(self, load: int) -> bool:
        return self._setting is not None and load > self._tracker.load.needed * len(self.pods)

    def _round(self, load: int) -> None:
        replicas, tracker = len(self.pods), self._tracker
        set_point = self.requests / replicas * self._target / 100
        reading = Reading(
            per_pod=load / replicas,
            at_fewest=load / FEWEST,
            at_most=load / MOST if replicas == MOST else 0,
            scales_out_at=set_point * (1 + self.model.tolerance),
            submitted_set_point=self._submitted * TARGET / 100,
            is_in_place=True,
        )
        tracker.observe(reading, self.now - START, self._learning_period, self.now)
        seen = tracker.load.enough, tracker.load.needed, tracker.load.burst, self.now // _RECOMMEND_SECONDS
        if seen != self._seen:
            self._seen = seen
            self._publish()
            self._update()
        elif self.model.average_value:
            self._update()

    def _publish(self) -> None:
        histories, now, period = {_APP: self._history}, self.now, self._learning_period
        targets, templates = recommend(histories, _RULES), templates_of(self.pods)
        hints = plan_hints(targets, histories, _RULES, templates, last_hints(self._vpa), period, now)
        conditions = status.hint_conditions(targets, hints, [self._tracker.load])
        if written := status.plan_status(self._vpa, targets, conditions, BOUNDS_TOLERANCE, now):
            self._vpa = replace(self._vpa, status=written)

    def _update(self) -> None:
        """Until neither of the updater's controllers has anything left to do."""
        before, target = self.requests, self._target
        for _ in range(20):
            context = self._context()
            if step := plan_retarget(self._vpa, context, _POLICY.sizing, self.now):
                self._retarget(step)
                continue
            snapshot = Snapshot(vpa=self._vpa, pods=self.pods, sizing_context=context, wanted=len(self.pods))
            if not (actions := plan_workload(snapshot, _POLICY, self.now).actions):
                break
            for action in actions:
                assert isinstance(action, Resize), action
                records = {**action.annotations, **given_size_to_record(action.pod, action.goal)}
                metadata = _annotated(action.pod.metadata, records)
                self.pods[self.pods.index(action.pod)] = replace(action.goal, metadata=metadata)
        else:
            raise AssertionError("the updater never comes to rest")
        self._count()
        if self.requests != before:
            self.outcome.request_changes.append((self.now, (self.requests - before) // len(self.pods)))
        if self._target != target:
            self.outcome.target_changes.append(self.now)

    def _retarget(self, step: SetMark | ChangeHpa) -> None:
        if isinstance(step, SetMark):
            mark = {MARK_ANNOTATION: encode(step.mark).decode() if step.mark else None}
            self._vpa = replace(self._vpa, metadata=_annotated(self._vpa.metadata, mark))
            return
        for _, change in step.changes:
            self.model.utilization, self.model.average_value = change.percent, change.usage
        self._target = step.records[0].target
        metadata = _annotated(self._hpa.metadata, {TARGETS_ANNOTATION: encode(step.records).decode()})
        self._hpa = self._with_target(replace(self._hpa, metadata=metadata))

    def _with_target(self, hpa: Hpa) -> Hpa:
        target = MetricTarget(UTILIZATION, self.model.utilization)
        if usage := self.model.average_value:
            target = MetricTarget(AVERAGE_VALUE, average_value=Quantity(f"{usage}m"))
        metrics = (HpaMetric(ResourceMetric(CPU, target=target)),)
        return replace(hpa, spec=HpaSpec(metrics=metrics, min_replicas=FEWEST, max_replicas=MOST))

    def _scale(self, replicas: int) -> None:
        """New pods are Ready at once, and the newest go first."""
        del self.pods[replicas:]
        if len(self.pods) < replicas:
            pod, born = self._template, api_time(self.now)
            if self._setting:
                sizing = size_new_pod(pod, self._vpa, self._context(), _POLICY.sizing)
                pod = replace(sizing.pod, metadata=_annotated(pod.metadata, dict(sizing.annotations)))
            ready = PodStatus("Running", born, (Condition("Ready", "True", last_transition_time=born),))
            pod = replace(pod, spec=replace(pod.spec, node_name="node"), status=ready)
            for number in itertools.islice(self._names, replicas - len(self.pods)):
                metadata = replace(
                    pod.metadata, name=f"web-{number}", uid=str(number), creation_timestamp=born
                )
                self.pods.append(replace(pod, metadata=metadata))
        self._hpa = replace(self._hpa, status=HpaStatus(replicas, _HAS_SYNCED))
        self._count()

    def _context(self) -> SizingContext:
        return SizingContext(hpas=(self._hpa,), pods=list(self.pods), replicas=len(self.pods))

    def _count(self) -> None:
        self.requests = sum(pod.spec.containers[0].resources.requests[CPU] for pod in self.pods)


def _annotated(metadata: Metadata, changes: dict[str, str | None]) -> Metadata:
    merged = {key: text for key, text in {**metadata.annotations, **changes}.items() if text}
    return replace(metadata, annotations=Annotations.kept(merged))
