"""One workload in a cluster small enough to run in memory, driven by the updater's pure plans alone.

Time moves only to the next event or to a deadline that a plan asked for, so a forgotten timer shows.
"""

import heapq
import itertools
from dataclasses import dataclass

from msgspec.structs import replace

from tests.support import plans
from updater.plan.actions import Annotate, CancelResize, Evict, Resize, Unboost
from updater.plan.boost import plan_unboost, ready_since
from updater.plan.observed.failures import is_recorded
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.sizes import changes_between
from updater.plan.snapshot import Snapshot
from vpa_core.api.annotations import BOOST_PREFIX, IN_PLACE_UPDATED
from vpa_core.api.footprint import reserved
from vpa_core.api.meta import Condition, annotated, api_time
from vpa_core.api.pod import PodStatus
from vpa_core.api.sizing_context import SizingContext
from vpa_core.sizing.create import size_new_pod
from vpa_core.sizing.fit.qos import qos_class
from vpa_core.sizing.originals import as_running
from vpa_core.sizing.platform import restarted_containers
from vpa_core.state.manual_resize import given_size_to_record
from vpa_core.state.records import EVICTION_ANNOTATION, FAILURE_ANNOTATION, format_record
from vpa_core.state.sizes import Sizes

POLICY = Policy()
_MOST_PLANS_IN_AN_INSTANT = 20
_FAILURES = {
    "infeasible": ("PodResizePending", "Infeasible"),
    "deferred": ("PodResizePending", "Deferred"),
    "error": ("PodResizeInProgress", "Error"),
    "lasting-error": ("PodResizeInProgress", "Error"),
}


@dataclass(frozen=True)
class Setting:
    replicas: int
    template: dict
    """Keywords for `plans.pod`."""
    kubelet: str = "applies"
    """Or how it fails every resize: a key of `_FAILURES`. A lasting error outlives the resize."""
    webhook_works: bool = True
    replaces_when_gone: bool = False
    """As a StatefulSet does."""
    stop_seconds: int = 1
    version: tuple = (1, 34)
    dies_at: frozenset = frozenset()
    """The actions, by number, whose second write never happens."""
    nodes: tuple = ()
    """The CPU of each. With none, every pod has room and the plans know of no nodes."""
    hpas: tuple = ()


class ModelCluster:
    def __init__(self, setting, vpa):
        self.setting, self.vpa, self.now = setting, vpa, plans.NOW
        self.pods = {}
        for number in range(setting.replicas):
            pod = plans.pod(f"old{number}", **setting.template)
            self.pods[pod.metadata.name] = _on(pod, self._node_for(pod))
        self.done = []
        self.fewest_serving = setting.replicas
        self._events = []
        self._order = itertools.count()
        self._actions = itertools.count()

    def run(self, seconds):
        """Returns the last plan."""
        end = self.now + seconds
        while True:
            plan, deadlines = self._settle()
            assert all(deadline > self.now for deadline in deadlines), "a deadline in the past is a hot loop"
            self.now = min([*deadlines, *(event[0] for event in self._events), end])
            if self.now == end:
                return plan
            while self._events and self._events[0][0] <= self.now:
                _, _, happen, name = heapq.heappop(self._events)
                happen(name)

    def _settle(self):
        for _ in range(_MOST_PLANS_IN_AN_INSTANT):
            self._schedule()
            boosts = [
                self._end_boost(pod) for pod in list(self.pods.values()) if pod.is_boosted and pod.is_live
            ]
            plan = plan_workload(self._snapshot(), POLICY, self.now)
            self.vpa = annotated(self.vpa, plan.annotations)
            for step in plan.actions:
                self._carry_out(step)
            if not plan.actions and not plan.annotations:
                return plan, list(filter(None, (plan.review_at, *boosts)))
        raise AssertionError(f"a hot loop: {plans.outcomes(plan)} {plan.annotations}")

    def _surroundings(self):
        setting = self.setting
        return SizingContext(
            nodes=self._rooms(),
            hpas=setting.hpas,
            replicas=setting.replicas,
            pods=list(self.pods.values()),
            server_version=setting.version,
        )

    def _rooms(self):
        rooms = {}
        for number, cpu in enumerate(self.setting.nodes):
            ((name, room),) = plans.room(f"node-{number}", cpu).items()
            here = [pod for pod in self.pods.values() if pod.spec.node_name == name]
            free = {r: room.usable[r] - sum(reserved(pod, r) for pod in here) for r in room.usable}
            rooms[name] = replace(room, free=free)
        return rooms

    def _node_for(self, pod):
        if not self.setting.nodes:
            return "node"
        name, room = max(self._rooms().items(), key=lambda entry: entry[1].free["cpu"])
        return name if reserved(pod, "cpu") <= room.free["cpu"] else ""

    def _schedule(self):
        for name, pod in list(self.pods.items()):
            if pod.spec.node_name or not pod.is_live:
                continue
            if node := self._node_for(pod):
                started = plans.pod(name, age=plans.NOW - self.now, ready=False).status
                self.pods[name] = _running_as_specified(replace(_on(pod, node), status=started))
                self._after(10, self._turn_ready, name)
            else:
                self._set(name, "PodScheduled", "False", "Unschedulable")

    def _lack_of_room(self, pod):
        """The kubelet's verdict on the spec, if it is not to apply it."""
        if not self.setting.nodes:
            return None
        room, wanted = self._rooms()[pod.spec.node_name], reserved(replace(pod, status=PodStatus()), "cpu")
        if wanted > room.usable["cpu"]:
            return _FAILURES["infeasible"]
        others = [p for p in self.pods.values() if p.spec.node_name == pod.spec.node_name and p is not pod]
        taken = sum(reserved(as_running(other), "cpu") for other in others)
        return _FAILURES["deferred"] if wanted + taken > room.usable["cpu"] else None

    def _snapshot(self):
        wanted, sizing_context = self.setting.replicas, self._surroundings()
        return Snapshot(
            vpa=self.vpa,
            pods=sizing_context.pods,
            sizing_context=sizing_context,
            wanted=wanted,
            replicas={plans.OWNER: wanted},
            working_sets={name: {"app": 2**20} for name in self.pods},
        )

    def _end_boost(self, pod):
        step = plan_unboost(pod, self.vpa, self._surroundings(), POLICY, ready_since(pod), self.now)
        if not isinstance(step, Unboost):
            return step.until
        marks = {BOOST_PREFIX + name: None for name in step.containers} | {IN_PLACE_UPDATED: "true"}
        self._resize(annotated(pod, marks), step.goal)
        return None

    def _carry_out(self, step):
        pod, name = step.pod, step.pod.metadata.name
        match step:
            case Annotate():
                raise AssertionError(f"nobody else resizes these pods: {step.message}")
            case Resize():
                self.pods[name] = annotated(pod, step.annotations)
            case CancelResize() if not is_recorded(pod, step.failure):
                self.pods[name] = annotated(pod, {FAILURE_ANNOTATION: format_record(step.failure)})
            case Evict():
                self.vpa = annotated(self.vpa, {EVICTION_ANNOTATION: format_record(step.record)})
        if next(self._actions) in self.setting.dies_at:
            return
        self.done.append(step)
        if isinstance(step, Evict):
            self._evict(pod)
        else:
            self._resize(self.pods[name], step.goal)

    def _resize(self, pod, goal):
        assert qos_class(goal) == qos_class(pod), "the server refuses a change of class"
        for change in changes_between(pod, goal):
            assert change.new is not None, "the server refuses to remove a value"
            if self.setting.version < (1, 34) and (change.resource, change.field) == ("memory", "limit"):
                assert not change.is_shrink or pod.spec.containers[0].restarts_on("memory"), (
                    "1.33 refuses this"
                )
        pod = annotated(pod, given_size_to_record(pod, goal))
        generation = pod.metadata.generation + bool(changes_between(pod, goal))
        pod = replace(pod, metadata=replace(pod.metadata, generation=generation))
        self.pods[pod.metadata.name] = Sizes.of(goal).applied_to(pod)
        self._after(2, self._kubelet_answers, pod.metadata.name)

    def _kubelet_answers(self, name):
        if (pod := self.pods.get(name)) is None or not pod.spec.node_name:
            return
        failure = _FAILURES.get(self.setting.kubelet) or self._lack_of_room(pod)
        if failure is None:
            self.pods[name] = _running_as_specified(pod)
            if pod.condition("PodResizePending"):
                self._set(name, "PodResizePending", "False")
            if restarted_containers(as_running(pod), pod):
                self._set(name, "Ready", "False")
                self._after(10, self._turn_ready, name)
        elif changes_between(as_running(pod), pod):
            self._set(name, failure[0], "True", failure[1])
        elif self.setting.kubelet != "lasting-error":
            self._set(name, failure[0], "False")

    def _evict(self, pod):
        name, setting = pod.metadata.name, self.setting
        gone = api_time(self.now + setting.stop_seconds)
        self.pods[name] = replace(pod, metadata=replace(pod.metadata, deletion_timestamp=gone))
        self._count_serving()
        self._after(setting.stop_seconds, self.pods.pop, name)
        delay = 1 + setting.stop_seconds * setting.replaces_when_gone
        self._after(delay, self._create, f"n{len(self.done):03}")

    def _create(self, name):
        pod = plans.pod(name, age=plans.NOW - self.now, nodeName="", **self.setting.template)
        if self.setting.webhook_works:
            sizing = size_new_pod(pod, self.vpa, self._surroundings(), POLICY.sizing)
            pod = annotated(sizing.pod, sizing.annotations)
        self.pods[name] = pod

    def _turn_ready(self, name):
        if name in self.pods:
            self._set(name, "Ready", "True")

    def _set(self, name, kind, status, reason=""):
        pod = self.pods[name]
        if (old := pod.condition(kind)) and (old.status, old.reason) == (status, reason):
            return
        others = (shown for shown in pod.status.conditions if shown.type != kind)
        shown = (*others, Condition(kind, status, reason, last_transition_time=api_time(self.now)))
        self.pods[name] = replace(pod, status=replace(pod.status, conditions=shown))
        self._count_serving()

    def _count_serving(self):
        self.fewest_serving = min(
            self.fewest_serving, sum(p.is_live and p.is_ready for p in self.pods.values())
        )

    def _after(self, seconds, happen, name):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), happen, name))


def _on(pod, node):
    return replace(pod, spec=replace(pod.spec, node_name=node))


def _running_as_specified(pod):
    shown = replace(pod.status.container_statuses[0], resources=pod.spec.containers[0].resources)
    return replace(pod, status=replace(pod.status, container_statuses=(shown,)))
