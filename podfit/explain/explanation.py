"""Everything that `explain` has to say about one VPA, as data."""

import math
from collections.abc import Mapping
from datetime import datetime

from msgspec import field
from msgspec.structs import asdict

from podfit.explain.settings import Origin, origins
from podfit.kubectl.output import Data
from podfit.survey.cluster_view import Assessment
from podfit.survey.past import Happening, Restarts, last_evicted, resizes_of, restarts_of
from podfit.survey.pod_state import PodState, pod_state_of
from podfit.survey.rules import Remark
from podfit.survey.sizes import Goal, Sizes
from recommender.explain import ADAPTIVE, Calculation, History, Rules, calculate
from updater.explain import Annotate, CancelResize, Evict, Resize, Step, Unboost
from vpa_core.api.meta import api_time
from vpa_core.api.quantity import RESOURCES, Amounts
from vpa_core.state.hints import SIZING_HINTS, Hint, read_hints
from vpa_core.state.pod_sizes import POD_SIZES

_ACTIONS: dict[type[Step], str] = {
    Resize: "resize",
    Evict: "evict",
    CancelResize: "take back",
    Unboost: "unboost",
    Annotate: "annotate",
}


class Derivation(Sizes, frozen=True, kw_only=True):
    """The bounds and the calculation are those of the recommendation."""

    container: str
    resource: str
    lower_bound: int | None
    upper_bound: int | None
    is_adaptive: bool
    calculation: Calculation | None


class PodPlan(PodState, frozen=True, kw_only=True):
    name: str
    node: str
    requests: dict[str, dict[str, int]]
    """In force, by container."""
    limits: dict[str, dict[str, int]]
    own_targets: dict[str, dict[str, int]]
    """Those that it has apart from its workload, by container."""
    restarts: dict[str, Restarts]
    resizes: list[Happening]
    action: str
    adjustments: list[Remark] = field(name="trims")


class Explanation(Data, frozen=True):
    time: datetime
    namespace: str
    name: str
    workload: str
    mode: str
    updater: str
    last_eviction: datetime | None
    settings: list[Origin]
    targets: list[Derivation]
    pods: list[PodPlan]
    conditions: list[Remark] = field(name="findings")
    notes: list[str]


def derive(
    assessment: Assessment, histories: Mapping[str, History], rules: Mapping[str, Rules]
) -> list[Derivation]:
    """How each target came about: the recommender's own calculation, repeated on its checkpoints."""
    vpa, derivations = assessment.vpa, []
    hints = read_hints(vpa)
    for container, own_rules in rules.items():
        entry, history = vpa.recommendation_for(container), histories.get(container)
        derivations += [
            Derivation(
                container=container,
                resource=resource,
                **asdict(assessment.goals.sizes(container, resource)),
                lower_bound=entry.lower_bound.get(resource) if entry else None,
                upper_bound=entry.upper_bound.get(resource) if entry else None,
                is_adaptive=hints.get(container, {}).get(resource, Hint()).in_place_only,
                calculation=calculate(history, resource, own_rules, len(rules)) if history else None,
            )
            for resource in own_rules.resources
        ]
    return derivations


def explain(assessment: Assessment, targets: list[Derivation], notes: list[str], now: float) -> Explanation:
    vpa = assessment.vpa
    goals = {goal.pod.key: goal for goal in assessment.goals.live}
    pods = [
        _pod_plan(step, pod_state_of(step, assessment.updater, now), goals.get(step.pod.key))
        for step in assessment.steps
    ]
    return Explanation(
        time=api_time(now),
        namespace=vpa.metadata.namespace,
        name=vpa.metadata.name,
        workload=str(vpa.target),
        mode=vpa.mode.value,
        updater=assessment.updater.state,
        last_eviction=last_evicted(vpa, assessment.pods),
        settings=origins(vpa),
        targets=targets,
        pods=pods,
        conditions=_conditions(assessment, pods),
        notes=notes,
    )


def _pod_plan(step: Step, pod_state: PodState, goal: Goal | None) -> PodPlan:
    pod = step.pod
    own_targets: dict[str, dict[str, int]] = {}
    for (container, resource), size in goal.sizes.items() if goal else ():
        if size.is_own:
            own_targets.setdefault(container, {})[resource] = math.ceil(size.target)
    in_force = {container.name: pod.effective_resources(container) for container in pod.long_running}
    return PodPlan(
        name=pod.metadata.name,
        node=pod.spec.node_name,
        requests={name: _cpu_and_memory(own.requests) for name, own in in_force.items()},
        limits={name: _cpu_and_memory(own.limits) for name, own in in_force.items()},
        own_targets=own_targets,
        restarts={name: restarts_of([pod], name) for name in in_force},
        resizes=resizes_of(pod),
        action=_ACTIONS.get(type(step), "wait"),
        **asdict(pod_state),
        adjustments=[Remark(reason=str(each.reason), message=each.message) for each in step.adjustments],
    )


def _cpu_and_memory(amounts: Amounts) -> dict[str, int]:
    return {resource: amounts[resource] for resource in RESOURCES if resource in amounts}


def _conditions(assessment: Assessment, pods: list[PodPlan]) -> list[Remark]:
    """The plan's conditions, and those in the VPA's status: only the updater knows what it was refused."""
    found: dict[str, str] = {}
    if assessment.target_problem:
        found["ConfigUnsupported"] = assessment.target_problem
    if winner := assessment.overridden_by:
        found["Overridden"] = f"VPA {winner.metadata.name} controls these pods, so this one changes none"
    for condition in (*assessment.conditions, *assessment.vpa.status.conditions):
        is_for_people = condition.message and condition.type != SIZING_HINTS
        is_shown = not condition.is_true if condition.type == POD_SIZES else condition.is_true
        if is_for_people and (is_shown or condition.type == ADAPTIVE):
            name = condition.type if condition.type == ADAPTIVE else condition.reason or condition.type
            found.setdefault(str(name), condition.message)
    said = {pod.reason for pod in pods} | {each.reason for pod in pods for each in pod.adjustments}
    return [Remark(reason=reason, message=message) for reason, message in found.items() if reason not in said]
