"""From assessments to the rows and totals that every form of the status shows."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime

from msgspec.structs import asdict

from podfit.kubectl.output import Data
from podfit.status.pauses import Paused, pauses_of
from podfit.status.savings import MONTHLY_COST, Past, Prices, Rollup, cost, past_of
from podfit.survey.cluster_view import Assessment, Usage
from podfit.survey.past import Happening, Restarts, resizes_of, restarts_of
from podfit.survey.pod_state import STATE_STYLES, PodState, pod_state_of
from podfit.survey.sizes import Sizes, mean
from podfit.survey.spread import gain_by_pod
from vpa_core.api.meta import Key, api_time
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES
from vpa_core.policy.fields import POD_SCOPE, WORKLOAD_SCOPE
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.groups import group_of
from vpa_core.sizing.savings import is_learning, saved
from vpa_core.sizing.unboost import boosted_containers
from vpa_core.state.savings import Account

_URGENCY = {state: rank for rank, state in enumerate(STATE_STYLES)}

_Counted = set[tuple[Key, str, str, str]]


class Figures(Sizes, frozen=True, kw_only=True):
    usage: int | None
    freed: int = 0
    """This and the next three are sums over the pods."""
    lacking: int = 0
    saved: int = 0
    """Submitted less present requests."""
    after_learning: int = 0
    """How much more could be freed if learning ended now."""
    gain_by_pod: int = 0
    """About how much a size for each pod would free, if that is worth it."""

    @property
    def possible(self) -> int:
        return self.freed - self.lacking


class Row(PodState, frozen=True, kw_only=True):
    namespace: str
    vpa: str
    container: str
    mode: str
    pods: int
    pods_in_state: int
    cpu: Figures
    memory: Figures
    restarts: Restarts
    last_resize: Happening | None
    updater: str
    is_learning: bool
    """Of the whole workload, which is then left out of sums of money."""

    def sizes(self, resource: str) -> Figures:
        return self.cpu if resource == CPU else self.memory

    @property
    def learning_until(self) -> datetime | None:
        return max(filter(None, (self.cpu.learning_until, self.memory.learning_until)), default=None)


class Balance(Data, frozen=True):
    freed: float
    lacking: float


class Status(Data, frozen=True):
    time: datetime
    items: list[Row]
    totals: dict[str, Balance]
    """What is still possible: by resource, and `monthlyCost` if there are prices."""
    saved: dict[str, float]
    """What has been achieved, with the same keys."""
    after_learning: dict[str, float]
    """An early estimate, so it is by resource and never priced."""
    past: Past | None
    namespaces: list[Rollup]
    pauses: list[Paused]
    notes: list[str]


def summarize(
    assessments: Sequence[Assessment],
    usage: Usage,
    prices: Prices,
    notes: list[str],
    now: float,
    account_of: Callable[[str], Account | None] = lambda _: None,
) -> Status:
    counted: _Counted = set()
    rows = [
        _row(assessment, container, usage, counted, now)
        for assessment in assessments
        for container in _container_names(assessment)
    ]
    freed, lacking = _sum(rows, lambda f: f.freed, prices), _sum(rows, lambda f: f.lacking, prices)
    by_namespace: dict[str, list[Row]] = {}
    for row in rows:
        by_namespace.setdefault(row.namespace, []).append(row)
    accounts = {namespace: account_of(namespace) for namespace in by_namespace}
    whole = None
    for account in filter(None, accounts.values()):
        whole = account.plus(whole)
    return Status(
        time=api_time(now),
        items=rows,
        totals={name: Balance(freed=freed[name], lacking=lacking[name]) for name in freed},
        saved=_sum(rows, lambda figures: figures.saved, prices),
        after_learning=_sum(rows, lambda figures: figures.after_learning, {}),
        past=past_of(whole, prices),
        namespaces=[_rollup(name, own, accounts[name], prices) for name, own in by_namespace.items()],
        pauses=pauses_of((assessment.vpa for assessment in assessments), now),
        notes=notes,
    )


def _sum(rows: Sequence[Row], part: Callable[[Figures], int], prices: Prices) -> dict[str, float]:
    def by_resource(summed: Sequence[Row]) -> dict[str, float]:
        return {resource: sum(part(row.sizes(resource)) for row in summed) for resource in RESOURCES}

    if not prices:
        return by_resource(rows)
    learned = by_resource([row for row in rows if not row.is_learning])
    return by_resource(rows) | {MONTHLY_COST: cost(learned, prices)}


def _rollup(namespace: str, rows: Sequence[Row], account: Account | None, prices: Prices) -> Rollup:
    return Rollup(
        namespace=namespace,
        vpas=len({row.vpa for row in rows}),
        learning=len({row.vpa for row in rows if row.is_learning}),
        saved=_sum(rows, lambda figures: figures.saved, prices),
        possible=_sum(rows, lambda figures: figures.possible, prices),
        after_learning=_sum(rows, lambda figures: figures.after_learning, {}),
        past=past_of(account, prices),
    )


def _container_names(assessment: Assessment) -> list[str]:
    """A VPA with neither pods nor targets still gets a row."""
    running = [container.name for pod in assessment.pods for container in pod.long_running]
    entries = assessment.vpa.status.recommendation.container_recommendations
    return list(dict.fromkeys(running or [entry.container_name for entry in entries])) or [""]


def _row(assessment: Assessment, container: str, usage: Usage, counted: _Counted, now: float) -> Row:
    vpa = assessment.vpa
    pods = [pod for pod in assessment.pods if any(c.name == container for c in pod.long_running)]
    pod_state, pods_in_state = _most_pressing(assessment, container, pods, now)
    resizes = (resize for pod in pods for resize in resizes_of(pod, container))
    return Row(
        namespace=vpa.metadata.namespace,
        vpa=vpa.metadata.name,
        container=container,
        mode=vpa.mode.value,
        pods=len(pods),
        cpu=_figures(assessment, container, CPU, pods, usage, counted),
        memory=_figures(assessment, container, MEMORY, pods, usage, counted),
        restarts=restarts_of(pods, container),
        last_resize=max(resizes, key=lambda resize: resize.time, default=None),
        updater=assessment.updater.state,
        is_learning=is_learning(vpa),
        pods_in_state=pods_in_state,
        **asdict(pod_state),
    )


def _most_pressing(
    assessment: Assessment, container: str, pods: Sequence[Pod], now: float
) -> tuple[PodState, int]:
    """The most pressing state among the pods, and how many are in it."""
    vpa, keys = assessment.vpa, {pod.key for pod in pods}
    if problem := assessment.target_problem:
        return PodState(state="held", reason="ConfigUnsupported", message=problem), len(pods)
    if winner := assessment.overridden_by:
        message = f"VPA {winner.metadata.name} controls these pods"
        return PodState(state="overridden", message=message), len(pods)
    states = [
        pod_state_of(step, assessment.updater, now) for step in assessment.steps if step.pod.key in keys
    ]
    if not states:
        return PodState(state="idle", message="the target has no pods"), 0
    first = min(states, key=lambda pod_state: _URGENCY[pod_state.state])
    if first.state != "failing" and not any(container in boosted_containers(pod) for pod in pods):
        if vpa.policy_for(container).is_off:
            return PodState(state="off", message="the container's policy has mode Off"), len(pods)
        if vpa.recommendation_for(container) is None:
            return PodState(state="learning", message="there is no recommendation yet"), len(pods)
    return first, sum(pod_state.state == first.state for pod_state in states)


def _figures(
    assessment: Assessment,
    container: str,
    resource: str,
    pods: Sequence[Pod],
    usage: Usage,
    counted: _Counted,
) -> Figures:
    """Adds to `counted`, so that a pod under two VPAs enters the totals once."""
    surpluses, achieved, later = [], 0, 0
    for goal, learned in zip(assessment.goals.live, assessment.goals.once_learned, strict=True):
        pod, size = goal.pod, goal.sizes.get((container, resource))
        # A boost is given back anyway, so it is no saving.
        is_boost = resource == CPU and container in boosted_containers(pod)
        key = (pod.key, container, resource)
        own = next((c for c in pod.long_running if c.name == container), None)
        if own is None or assessment.overridden_by:
            continue
        if (*key, "saved") not in counted:
            counted.add((*key, "saved"))
            achieved += saved(pod, own, resource)
        if size and not is_boost and (*key, "possible") not in counted:
            counted.add((*key, "possible"))
            surpluses.append(pod.effective_resources(own).requests.get(resource, 0) - math.ceil(size.target))
            later += math.ceil(size.target) - math.ceil(learned.sizes.get((container, resource), size).target)
    used = [usage.get(pod.key, {}).get(container) for pod in pods]
    return Figures(
        **asdict(assessment.goals.sizes(container, resource)),
        usage=mean(amounts.get(resource) for amounts in used if amounts),
        freed=sum(surplus for surplus in surpluses if surplus > 0),
        lacking=-sum(surplus for surplus in surpluses if surplus < 0),
        saved=achieved,
        after_learning=later,
        gain_by_pod=_gain_by_pod(assessment, container, resource, usage),
    )


def _gain_by_pod(assessment: Assessment, container: str, resource: str, usage: Usage) -> int:
    if resolve(assessment.vpa).scope != WORKLOAD_SCOPE:
        return 0
    replicas = []
    for goal in assessment.goals.live:
        pod, size = goal.pod, goal.sizes.get((container, resource))
        if size and pod.is_ready and group_of(pod, POD_SCOPE, None):
            used = usage.get(pod.key, {}).get(container)
            replicas += [(size, used[resource])] if used and resource in used else []
    return gain_by_pod(replicas)
