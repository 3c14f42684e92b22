"""The recommender without a cluster, for `podfit backtest`: a workload's samples in, its VPAs out."""

from collections.abc import Collection, Iterable, Sequence
from typing import Final

from msgspec.structs import replace

from recommender.controller import status
from recommender.estimators.adaptive import scheduler
from recommender.estimators.hints import Templates, plan_hints, templates_of
from recommender.estimators.percentile import recommend
from recommender.estimators.pod_sizes import plan_pod_sizes
from recommender.estimators.protocol import Recommendation
from recommender.history.aggregate import History
from recommender.history.groups import Groups
from recommender.history.tuning import MAX_AMOUNT, Rules
from vpa_core.api.meta import Condition
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES
from vpa_core.api.vpa import UpdateMode, UpdatePolicy, Vpa, VpaSpec
from vpa_core.policy.fields import POD_SCOPE
from vpa_core.policy.resolve import DEFAULTS
from vpa_core.state.hints import ContainerHints
from vpa_core.state.pod_sizes import PodSizes

CLASSIC: Final = "classic"
ADAPTIVE: Final = "adaptive"
CONTAINER: Final = "app"
LARGEST_SAMPLE: Final = MAX_AMOUNT
BOUNDS_TOLERANCE: Final = 0.1
"""The default of --bounds-tolerance."""

_RULES: Final = {CONTAINER: Rules()}
_TUNING: Final = _RULES[CONTAINER].tuning
POD_MINIMUM: Final = {CPU: _TUNING.cpu.pod_minimum, MEMORY: _TUNING.memory.pod_minimum}


class Replay:
    """Runs with the default flags. The algorithms share one history, and each has a VPA of its own."""

    def __init__(
        self, algorithms: Collection[str], pods: Iterable[Pod], resize_budget: int, now: int, *, by_pod: bool
    ) -> None:
        self._history = History(_TUNING)
        self._history.groups = Groups(POD_SCOPE) if by_pod else None
        self._histories = {CONTAINER: self._history}
        self._resize_budget = resize_budget
        self._adaptive = scheduler.start(self._history, now) if ADAPTIVE in algorithms else None
        templates = templates_of(pods)
        self._vpas = {name: _ReplayedVpa(self._histories, templates) for name in algorithms}

    def publish(self, now: int) -> dict[str, Vpa]:
        """The VPA of each algorithm that has a recommendation. One that is unchanged is the same object."""
        classic = recommend(self._histories, _RULES)
        recommendations = {CLASSIC: classic}
        if self._adaptive:
            scheduler.schedule(self._histories, _RULES, RESOURCES, self._resize_budget, now)
            if self._adaptive.held:
                recommendations[ADAPTIVE] = scheduler.overlay(classic, self._histories, _RULES, RESOURCES)
        return {
            name: vpa.publish(recommendations[name], now)
            for name, vpa in self._vpas.items()
            if recommendations.get(name)
        }

    def add_samples(
        self, now: int, minutes: int, ordinals: Sequence[int], cpu: Sequence[int], memory: Sequence[int]
    ) -> None:
        """Takes one sample for each replica, which stands for `minutes` of use."""
        groups = self._history.groups
        for replica, millicores, used in zip(ordinals, cpu, memory, strict=True):
            if groups and (group := groups.get(str(replica), now, _TUNING)):
                group.add(now, millicores, used, _TUNING, minutes)
            self._history.add_cpu(str(replica), now, millicores, minutes)
            self._history.add_memory(str(replica), now, used, _TUNING)
        if groups:
            groups.end_round(now, _TUNING.retention)
        if self._adaptive:
            self._adaptive.observe(now, cpu, memory)


class _ReplayedVpa:
    """Its status changes when the recommender would write it."""

    def __init__(self, histories: dict[str, History], templates: Templates) -> None:
        self._histories = histories
        self._templates = templates
        self._vpa = Vpa(spec=VpaSpec(update_policy=UpdatePolicy(UpdateMode.IN_PLACE)))
        self._hints: ContainerHints = {}
        self._targets: list[int] = []
        self._conditions: list[Condition] = []
        self._sizes: PodSizes | None = None

    def publish(self, recommendation: Recommendation, now: int) -> Vpa:
        period = DEFAULTS.learning_period
        hints = plan_hints(recommendation, self._histories, _RULES, self._templates, self._hints, period, now)
        targets = [result.target for result in recommendation[CONTAINER].values()]
        sizes = None
        if self._histories[CONTAINER].groups:
            sizes = plan_pod_sizes(
                POD_SCOPE, recommendation, self._histories, _RULES, self._sizes, period, now
            )
        if (hints, targets, sizes) != (self._hints, self._targets, self._sizes):
            self._hints, self._targets, self._sizes = hints, targets, sizes
            self._conditions = list(status.hint_conditions(recommendation, hints))
            self._conditions += [sizes.as_condition()] if sizes else []
        if written := status.plan_status(self._vpa, recommendation, self._conditions, BOUNDS_TOLERANCE, now):
            self._vpa = replace(self._vpa, status=written)
        return self._vpa
