"""One resource of one container over a VPA's pods: what it came with, has and should have."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from msgspec.structs import replace

from podfit.kubectl.output import Data
from podfit.survey.rules import Remark, hpa_rule, rules_behind
from podfit.survey.spread import Spread, spread_of
from updater.explain import as_judged, recent_kills
from vpa_core.api.meta import api_time, unix_time
from vpa_core.api.pod import Container, Pod, PodSpec, PodStatus, Resources
from vpa_core.api.quantity import CPU, Amount
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.constraints.types import Desired
from vpa_core.sizing.desired import desired
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import as_submitted, managed_containers, submitted_resources
from vpa_core.sizing.savings import without_shrink_pause
from vpa_core.sizing.unboost import boosted_containers
from vpa_core.state.hints import SIZING_HINTS, Hint, hints_condition, read_hints, read_loads

_LATEST_TIME = 10**11


class Sizes(Data, frozen=True, kw_only=True):
    """Millicores or bytes, as means over the pods."""

    request: int | None
    target: int | None
    """The desired request: the recommendation, after `rules`."""
    recommended: int | None
    limit: int | None
    lowest_limit: int | None
    submitted_request: int | None
    submitted_limit: int | None
    history_since: datetime | None
    learning_until: datetime | None
    rules: list[Remark]
    spread: Spread | None = None


@dataclass(frozen=True)
class Goal:
    pod: Pod
    sizes: Mapping[tuple[str, str], Desired]
    """By container and resource."""


class Goals:
    """The desired size of each of a VPA's pods. `vpa` carries the overrides of the present plan."""

    def __init__(
        self, vpa: Vpa, pods: Sequence[Pod], context: SizingContext, options: SizingOptions, now: float
    ) -> None:
        self._vpa, self._context, self._options, self._now = without_shrink_pause(vpa), context, options, now
        self._hints = read_hints(vpa)
        self.live = [self._of_running(pod, now) for pod in pods if pod.is_live]
        self._shown = self.live or [self._of_new(_next_pod(vpa, pods))]

    def sizes(self, container: str, resource: str) -> Sizes:
        in_force = [goal.pod.effective_resources(c) for goal, c in _having(self.live, container)]
        shown = [(goal, submitted_resources(goal.pod, c)) for goal, c in _having(self._shown, container)]
        submitted = [own for _, own in shown]
        wanted = [(size, own) for goal, own in shown if (size := goal.sizes.get((container, resource)))]
        rules = [rule for size, resources in wanted for rule in rules_behind(size, resources)]
        rules += hpa_rule(self._vpa, self._context.hpas, container, resource, rules)
        entry = self._vpa.recommendation_for(container)
        hint = self._hints.get(container, {}).get(resource, Hint())
        return Sizes(
            request=mean(own.requests.get(resource) for own in in_force),
            target=mean(size.target for size, _ in wanted),
            recommended=entry.target.get(resource) if entry else None,
            limit=mean(own.limits.get(resource) for own in in_force),
            lowest_limit=mean(size.lowest_limit or None for size, _ in wanted),
            submitted_request=mean(own.requests.get(resource) for own in submitted),
            submitted_limit=mean(own.limits.get(resource) for own in submitted),
            history_since=moment(hint.since),
            learning_until=moment(hint.learning_until),
            rules=list(dict.fromkeys(rules)),
            spread=spread_of([size for size, _ in wanted]),
        )

    @cached_property
    def once_learned(self) -> list[Goal]:
        """What `live` would be if learning ended now, under every other rule."""
        if not any(size.is_learning for goal in self.live for size in goal.sizes.values()):
            return self.live
        pods = [goal.pod for goal in self.live]
        return Goals(_as_learned(self._vpa), pods, self._context, self._options, self._now).live

    def _of_running(self, pod: Pod, now: float) -> Goal:
        kills = recent_kills(pod, now)
        sizes = _by_name(desired(as_judged(pod), self._vpa, self._context, self._options, oom_killed=kills))
        if boosted := boosted_containers(pod):
            # A rule that keeps the present size would take the boost for it.
            steady = self._of_new(pod).sizes
            sizes |= {key: size for key, size in steady.items() if key[0] in boosted and key[1] == CPU}
        return Goal(pod, sizes)

    def _of_new(self, pod: Pod) -> Goal:
        new = replace(as_submitted(pod), status=PodStatus())
        containers = managed_containers(new, self._vpa, self._options)
        return Goal(new, _by_name(desired(new, self._vpa, self._context, self._options, as_new=containers)))


def mean(amounts: Iterable[Amount | None]) -> int | None:
    known = [math.ceil(amount) for amount in amounts if amount is not None]
    return round(sum(known) / len(known)) if known else None


def moment(seconds: float) -> datetime | None:
    """For a time from an annotation or a condition, where anyone may have written any number."""
    return api_time(seconds) if 0 < seconds < _LATEST_TIME else None


def _as_learned(vpa: Vpa) -> Vpa:
    hints = {
        name: {resource: replace(hint, learning_until=0, raised_at=0) for resource, hint in own.items()}
        for name, own in read_hints(vpa).items()
    }
    targets = {e.container_name: e.target for e in vpa.status.recommendation.container_recommendations}
    others = (condition for condition in vpa.status.conditions if condition.type != SIZING_HINTS)
    conditions = (*others, hints_condition(hints, targets, read_loads(vpa).values()))
    return replace(vpa, status=replace(vpa.status, conditions=conditions))


def _next_pod(vpa: Vpa, ended: Sequence[Pod]) -> Pod:
    """For a workload with no live pod: its last one, or one that asks for nothing."""
    if ended:
        return max(ended, key=lambda pod: unix_time(pod.metadata.creation_timestamp))
    entries = vpa.status.recommendation.container_recommendations
    return Pod(spec=PodSpec(containers=tuple(Container(e.container_name, Resources()) for e in entries)))


def _having(goals: Sequence[Goal], name: str) -> list[tuple[Goal, Container]]:
    return [(goal, c) for goal in goals for c in goal.pod.long_running if c.name == name]


def _by_name(sizes: list[Desired]) -> dict[tuple[str, str], Desired]:
    return {(size.container.name, size.resource): size for size in sizes}
