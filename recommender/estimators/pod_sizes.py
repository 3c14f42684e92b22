"""From the histories of a workload's groups of pods to the request of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from recommender.estimators.percentile import as_uncapped_target
from recommender.estimators.protocol import Estimate, Recommendation
from recommender.history.aggregate import History
from recommender.history.groups import Group
from recommender.history.peaks import PEAK_DAYS
from recommender.history.tuning import DAY, MAX_AMOUNT, MIB, Rules, amount
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.state.pod_sizes import Column, PodSizes

# A need is published a little high and then left alone, as each change of it is a write.
_HEADROOM: Final = {CPU: 1.0, MEMORY: 1.03}  # a percentile is already the upper edge of its bucket
_STALE_BELOW, _STALE_BELOW_MINIMUM = 0.9, 0.5
# A newcomer's first minutes show how it starts, and not what it needs.
_STARTUP_SECONDS: Final = 600.0
# Memory below the workload's has half as much again for two days of history, and less from then on.
_DOUBT, _DOUBTFUL_DAYS = 0.5, 2
_MOST_KINDS: Final = 500
_NO_COLUMN: Final = Column()


def plan_pod_sizes(
    scope: str,
    recommendation: Recommendation,
    histories: Mapping[str, History],
    rules: Mapping[str, Rules],
    previous: PodSizes | None,
    learning_period: float,
    now: float,
) -> PodSizes:
    """`recommendation` is the workload's. `previous` is what was last published."""
    if previous is None or previous.scope != scope:
        previous = PodSizes(1, scope)
    plans: dict[tuple[str, str], _Plan] = {}
    for name in sorted(recommendation):
        history = histories[name]
        groups = history.groups.by_key if history.groups and history.groups.scope == scope else {}
        for resource, result in recommendation[name].items():
            column = previous.column(name, resource) or _NO_COLUMN
            published = dict(zip(previous.groups, column.needs, strict=False))
            ceiling = history.floor.ceiling if history.floor and resource == MEMORY else 0
            plan = _Plan(resource, result, rules[name], len(rules), published, ceiling, now)
            plan.size(groups, learning_period, column.without_kills)
            plans[name, resource] = plan
    keys = tuple(sorted({key for plan in plans.values() for key in plan.needs}))
    containers: dict[str, dict[str, Column]] = {}
    for (name, resource), plan in plans.items():
        containers.setdefault(name, {})[resource] = plan.as_column(keys)
    return PodSizes(1, scope, keys, containers)


@dataclass
class _Plan:
    """One resource of one container."""

    resource: str
    workload: Estimate
    rules: Rules
    containers: int
    published: Mapping[str, int]
    ceiling: int
    """The day's cap on growth after an OOM kill, or 0."""
    now: float

    def __post_init__(self) -> None:
        self.minimum = as_uncapped_target(0, self.resource, self.rules, self.containers)
        self.most = self.rules.allowed(self.resource).most or MAX_AMOUNT
        self.needs: dict[str, int] = {}
        self.killed: set[str] = set()
        self.without_kills = 0

    def size(self, groups: Mapping[str, Group], learning_period: float, without_kills: int) -> None:
        if not groups:
            # Without checkpoints, a restart leaves only what was published.
            self.needs, self.without_kills = dict(self.published), without_kills
            return
        if len(groups) == 1:
            return  # it is the workload, whose algorithm knows more
        by_use = {key: need for key, group in groups.items() if (need := self._by_use(group))}
        floors = {key: g.floor for key, g in groups.items() if g.floor} if self.resource == MEMORY else {}
        # The workload's floor can outlast the group's, and then still belongs to that group.
        if floors or (without_kills and self.workload.is_oom_floor):
            usual = self._steadied(without_kills, _most_of(list(by_use.values())))
            self.without_kills = min(usual, self.workload.target)

        peers: dict[str, list[int]] = {}
        learning = []
        for key, used in by_use.items():
            group = groups[key]
            if group.observed < learning_period:
                learning.append(key)
                continue
            need = used if self.resource == CPU else self._with_doubt(used, group.observed, learning_period)
            self.needs[key] = self._steadied(self.published.get(key, 0), need)
            if group.kind:
                peers.setdefault(group.kind, []).append(need)
        for kind in sorted(peers, key=lambda kind: (-len(peers[kind]), kind))[:_MOST_KINDS]:
            need = _most_of([need or self._shared for need in peers[kind]])
            self.needs[kind] = self._steadied(self.published.get(kind, 0), need)

        for key in learning:
            self._size_newcomer(key, groups[key], by_use[key])
        for key, floor in floors.items():
            if (wanted := self._rounded(floor)) > self.needs.get(key, 0):
                self.needs[key] = max(wanted, self.needs.get(key) or min(self._shared, self.most))
                self.killed.add(key)

    @property
    def _shared(self) -> int:
        return self.without_kills or self.workload.with_margin

    def _with_doubt(self, need: int, observed: float, learning_period: float) -> int:
        """A peak of memory can come to any replica, so one must be clearly smaller to get less. Else 0."""
        unit = min(learning_period, DAY) * _DOUBTFUL_DAYS
        wary = int(need * (1 + _DOUBT * unit / min(max(observed, unit, 1), PEAK_DAYS * DAY)))
        return 0 if need <= self._shared <= wary else need if need > self._shared else wary

    def as_column(self, keys: Sequence[str]) -> Column:
        needs = tuple([self.needs.get(key, 0) for key in keys])
        killed = tuple(i for i, key in enumerate(keys) if key in self.killed) if self.killed else ()
        return Column(needs, self.minimum, killed, self.without_kills)

    def _by_use(self, group: Group) -> int:
        tuning = self.rules.tuning
        if self.resource != CPU:
            return int(group.highest_memory * (1 + tuning.margin))
        need = tuning.with_margin(group.usual_cpu(tuning))
        if self.now < group.surge_until:
            # Only as far as one size for all would have given it: a nightly job is a surge too.
            return max(need, min(tuning.with_margin(group.surge), self.workload.with_margin))
        return need

    def _size_newcomer(self, key: str, group: Group, need: int) -> None:
        """It may grow from where it starts, but not shrink."""
        start = self.published.get(key) or self.needs.get(group.kind, 0)
        has_started = self.resource != CPU or group.observed >= _STARTUP_SECONDS
        if has_started and need > (start or self._shared):
            self.needs[key] = self._steadied(start, need)
        elif start:
            self.needs[key] = min(start, self.most)

    def _steadied(self, published: int, need: int) -> int:
        stale = _STALE_BELOW if published >= self.minimum else _STALE_BELOW_MINIMUM
        if published * stale <= need <= published <= self.most:
            return published
        wanted = self._rounded(amount(need * _HEADROOM[self.resource]))
        # A leak also raises use, so the day's ceiling has to hold that too.
        return min(wanted, max(self.ceiling, published)) if self.ceiling else wanted

    def _rounded(self, need: int) -> int:
        if not need:
            return 0
        if self.resource == MEMORY:
            need = -(-need // MIB) * MIB
        if need >= self.workload.minimum:
            need = as_uncapped_target(need, self.resource, self.rules, self.containers)
        return min(need, self.most)


def _most_of(needs: list[int]) -> int:
    """What is enough for nine in ten."""
    return sorted(needs)[-1 - len(needs) // 10] if needs else 0
