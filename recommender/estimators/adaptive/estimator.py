"""The adaptive algorithm as an estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from recommender.estimators import percentile
from recommender.estimators.adaptive import scheduler, scope
from recommender.estimators.adaptive.condition import condition
from recommender.estimators.adaptive.state import state_of
from recommender.estimators.protocol import NewSamples, Recommendation, Workload
from vpa_core.api.meta import Condition
from vpa_core.api.quantity import RESOURCES


@dataclass(frozen=True)
class AdaptiveEstimator:
    """Starts from the percentile estimate, and replaces the targets that are free to move."""

    resize_budget: int
    has_checkpoints: bool

    def observe(self, workload: Workload, samples: Mapping[str, NewSamples], now: float) -> bool:
        """A resize has to be saved at once, or a crash would refund it to the budget."""
        histories, rules = workload.histories, workload.rules
        scheduler.reconcile(histories, workload.vpa, now)
        for name in samples.keys() & rules.keys():
            state = state_of(histories[name]) or scheduler.start(histories[name], now)
            state.observe(now, samples[name].cpu, samples[name].memory)
        resources = _all_but(self._exclusions(workload, now))
        return scheduler.schedule(histories, rules, resources, self.resize_budget, now)

    def recommend(self, workload: Workload, now: float) -> tuple[Recommendation, Sequence[Condition]]:
        histories, rules = workload.histories, workload.rules
        scheduler.reconcile(histories, workload.vpa, now)
        excluded = self._exclusions(workload, now)
        classic = percentile.recommend(histories, rules)
        recommendation = scheduler.overlay(classic, histories, rules, _all_but(excluded))
        return recommendation, [condition(recommendation, histories, excluded)]

    def _exclusions(self, workload: Workload, now: float) -> dict[str, scope.Exclusion]:
        if not self.has_checkpoints:
            return dict.fromkeys(RESOURCES, scope.NO_CHECKPOINTS)
        return scope.exclusions(workload, now)


def _all_but(excluded: Mapping[str, scope.Exclusion]) -> list[str]:
    return [resource for resource in RESOURCES if resource not in excluded]
