"""The VPA and the pods of a replay. They go through the code that sizes real ones."""

from collections.abc import Sequence
from typing import Final

from msgspec.structs import replace

from recommender.controller import status
from recommender.estimators.hints import plan_hints, templates_of
from recommender.estimators.protocol import Recommendation
from recommender.history.aggregate import History
from recommender.history.tuning import Rules
from updater.explain import Policy, ResourceDiff, assess, diffs_of
from vpa_core.api.meta import Annotations, Condition
from vpa_core.api.pod import Container, Pod, PodSpec, Resources
from vpa_core.api.quantity import CPU, MEMORY, Amounts
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import UpdateMode, UpdatePolicy, Vpa, VpaSpec
from vpa_core.policy.resolve import DEFAULTS
from vpa_core.sizing.originals import originals_to_record
from vpa_core.sizing.running_pod import size_running_pod
from vpa_core.state.hints import ContainerHints

CONTAINER: Final = "app"
RULES: Final = {CONTAINER: Rules()}
TUNING: Final = RULES[CONTAINER].tuning
BOUNDS_TOLERANCE: Final = 0.1
"""The default of the recommender's --bounds-tolerance."""

_POLICY: Final = Policy()
_SURROUNDINGS: Final = SizingContext()


class ReplayedPod:
    """Is resized the moment that the updater would want it."""

    def __init__(self, started: int, memory_limit: int | None = None) -> None:
        """It is submitted at the pod minimum, or with a memory request equal to `memory_limit`."""
        requests = {CPU: TUNING.cpu.pod_minimum, MEMORY: memory_limit or TUNING.memory.pod_minimum}
        limits = {MEMORY: memory_limit} if memory_limit else {}
        self.resources = Resources(Amounts.of(requests), Amounts.of(limits))
        pod = Pod(spec=PodSpec(containers=(Container(CONTAINER, self.resources),)))
        annotations = Annotations.kept(originals_to_record(pod))
        self.pod = replace(pod, metadata=replace(pod.metadata, annotations=annotations))
        self._resized_at = started
        self._judged_by: Vpa | None = None
        self._gaps: list[ResourceDiff] = []

    def review(self, vpa: Vpa, working_set: int, now: int) -> None:
        if vpa is not self._judged_by:
            gaps = diffs_of(self.pod, vpa, _SURROUNDINGS, _POLICY.sizing)
            is_met = all(gap.request == gap.target and not gap.lacks_limit for gap in gaps)
            self._judged_by, self._gaps = vpa, [] if is_met else gaps
        if not self._gaps or not assess(self._gaps, now - self._resized_at, _POLICY):
            return
        in_use = {CONTAINER: working_set}
        sized = size_running_pod(self.pod, vpa, _SURROUNDINGS, _POLICY.sizing, working_set=in_use).pod
        if (resources := sized.spec.containers[0].resources) != self.resources:
            self.pod, self.resources = sized, resources
            self._resized_at, self._judged_by = now, None


class ReplayedVpa:
    """Its status changes when the recommender would write it."""

    def __init__(self, pods: Sequence[ReplayedPod]) -> None:
        self._pods = pods
        self._vpa = Vpa(spec=VpaSpec(update_policy=UpdatePolicy(UpdateMode.IN_PLACE)))
        self._templates = templates_of(replayed.pod for replayed in pods)
        self._hints: ContainerHints = {}
        self._targets: list[int] = []
        self._conditions: list[Condition] = []

    def follow(self, recommendation: Recommendation, history: History, working_set: int, now: int) -> None:
        if not recommendation:
            return
        period = DEFAULTS.learning_period
        hints = plan_hints(
            recommendation, {CONTAINER: history}, RULES, self._templates, self._hints, period, now
        )
        targets = [result.target for result in recommendation[CONTAINER].values()]
        if hints != self._hints or targets != self._targets:
            self._hints, self._targets = hints, targets
            self._conditions = list(status.hint_conditions(recommendation, hints))
        if written := status.plan_status(self._vpa, recommendation, self._conditions, BOUNDS_TOLERANCE, now):
            self._vpa = replace(self._vpa, status=written)
        for pod in self._pods:
            pod.review(self._vpa, working_set, now)
