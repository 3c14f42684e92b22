"""Runs the adaptive algorithm for the VPAs that choose it. The others pay nothing for it."""

from collections.abc import Mapping, Sequence

from recommender.controller.context import Context
from recommender.controller.registry import VpaState
from recommender.estimators.adaptive import scheduler, scope
from recommender.estimators.adaptive.condition import condition
from recommender.estimators.percentile import Recommendation
from recommender.history.tuning import Rules
from vpa_core.api.meta import Condition
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES
from vpa_core.api.vpa import Vpa
from vpa_core.policy.resolve import resolve

RoundUse = Mapping[str, Mapping[str, Sequence[int]]]
"""A round's new samples, by container name and resource."""


def advance(context: Context, vpa: Vpa, state: VpaState, used: RoundUse, now: float) -> None:
    """Call once a round, with or without samples."""
    if not _is_chosen(context, vpa):
        for history in state.histories.values():
            history.adaptive = None
        return
    scheduler.reconcile(state.histories, vpa, now)
    rules = context.defaults.rules(vpa, state.containers)
    for name in used.keys() & rules.keys():
        history = state.histories[name]
        adaptive = history.adaptive or scheduler.start(history, now)
        adaptive.observe(now, used[name].get(CPU, ()), used[name].get(MEMORY, ()))

    excluded = _exclusions(context, vpa, state, rules, now)
    resources = [resource for resource in RESOURCES if resource not in excluded]
    if scheduler.schedule(state.histories, rules, resources, context.settings.adaptive_resize_budget, now):
        # Overdue, so that the spent resize is saved in this round and a crash cannot refund it.
        overdue = now - context.settings.checkpoints_interval
        for name in rules.keys() & state.histories.keys():
            state.unsaved_since[name] = min(state.unsaved_since.get(name, now), overdue)


def review(
    context: Context, vpa: Vpa, state: VpaState, classic: Recommendation, now: float
) -> tuple[Recommendation, Condition | None]:
    """What to publish in place of `classic`, and the condition that says so."""
    if not _is_chosen(context, vpa):
        return classic, None
    scheduler.reconcile(state.histories, vpa, now)
    rules = context.defaults.rules(vpa, state.containers)
    excluded = _exclusions(context, vpa, state, rules, now)
    resources = [resource for resource in RESOURCES if resource not in excluded]
    recommendation = scheduler.overlay(classic, state.histories, rules, resources)
    return recommendation, condition(recommendation, state.histories, excluded)


def _is_chosen(context: Context, vpa: Vpa) -> bool:
    return resolve(vpa, context.settings.workload_defaults).algorithm == "adaptive"


def _exclusions(
    context: Context, vpa: Vpa, state: VpaState, rules: Mapping[str, Rules], now: float
) -> dict[str, scope.Exclusion]:
    if context.settings.storage == "prometheus":
        return dict.fromkeys(RESOURCES, scope.NO_CHECKPOINTS)
    cluster = context.cluster
    pods = cluster.pods.pods_of(vpa)
    return scope.exclusions(vpa, pods, state.histories, rules, cluster.server_version, now)
