"""The resize scheduler, which decides when a workload's targets move.

Keeping a wrong target builds up regret. A resize is made once that exceeds its price, and the price rises as
the day's budget is spent.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Final

from msgspec.structs import replace

from recommender.estimators.adaptive.forecast import MINUTE, Basis
from recommender.estimators.adaptive.proposals import Proposal
from recommender.estimators.adaptive.state import AdaptiveState, Held, state_of
from recommender.estimators.percentile import apply_policy
from recommender.estimators.protocol import Recommendation
from recommender.history.aggregate import History
from recommender.history.tuning import DAY, Rules
from vpa_core.api.quantity import CPU
from vpa_core.api.vpa import Vpa
from vpa_core.policy.fields import DEFAULT_RESIZE_BUDGET
from vpa_core.state.hints import read_hints

# Regret is a loss summed over time, in units of this.
_REGRET_SECONDS: Final = 5 * MINUTE
_LARGEST_LOSS: Final = 6.0
_PRICE_AT_HALF_BUDGET: Final = 0.42
_PRICE_STEEPNESS: Final = 9.0
# Even with the whole budget left, a resize is priced as if this share were spent.
_LEAST_SPENT: Final = 0.3
# Memory pays the price for the last few resizes, since the very last holds CPU at the classic target.
_KEPT_FOR_CPU: Final = 2


def start(history: History, now: float) -> AdaptiveState:
    """Give a history its adaptive state, which begins with the peaks that the histograms know of."""
    state = history.estimator_state = AdaptiveState()
    for peaks, histogram in ((state.cpu_peaks, history.cpu), (state.memory_peaks, history.memory)):
        if peak := histogram.percentiles([0.99])[0]:
            peaks.add(now, peak)
    return state


def reconcile(histories: Mapping[str, History], vpa: Vpa, now: float) -> None:
    """A crash can come between a resize and its checkpoint. Keep that resize, and charge it."""
    for name, history in histories.items():
        state = state_of(history)
        if state is None or not state.is_restored:
            continue
        state.is_restored = False
        published, hints = vpa.recommendation_for(name), read_hints(vpa).get(name, {})
        before = dict(state.held)
        for resource, held in before.items():
            if published and resource in hints and hints[resource].in_place_only:
                amount = published.uncapped_target.get(resource, 0)
                if amount > 0 and amount != held.amount:
                    lowest = min(held.lowest, published.target.get(resource, amount))
                    state.held[resource] = Held(amount, Basis.BEFORE_RESTART, amount, lowest)
        if state.held != before:
            state.resizes = (*state.resizes, now)


def schedule(
    histories: Mapping[str, History],
    rules: Mapping[str, Rules],
    resources: Collection[str],
    budget: int,
    now: float,
) -> bool:
    """Call once a round. Moves the targets of all containers in one resize, if that is due. True if so."""
    proposals = list(_proposals(histories, rules, resources, now))
    if all(proposal.held and not proposal.is_worthwhile for proposal in proposals):
        return False
    latest = max((proposal.state.resizes for proposal in proposals), key=lambda times: times[-1:])
    resizes = [time for time in latest if time >= now - DAY]
    left = budget - len(resizes)
    price = _price(len(resizes), budget)
    # The budget's last resize is reserved for growth.
    may_fall = left > 1 or budget == 1

    # Waiting for regret to reach the price would let memory pass its request.
    is_pressing = left > _KEPT_FOR_CPU and any(proposal.is_pressing for proposal in proposals)

    if is_pressing or (left > 0 and any(_is_due(proposal, price, may_fall) for proposal in proposals)):
        resizes.append(now)
    else:
        # A container that is new to the workload arrives with new pods, so its first target is no resize.
        proposals = [proposal for proposal in proposals if proposal.held is None]
    if left <= 1:
        for proposal in proposals:
            proposal.raise_to_classic(Basis.LAST_RESIZE)
    if not any(proposal.change or proposal.held is None for proposal in proposals):
        return False
    for proposal in proposals:
        proposal.accept()
        proposal.state.resizes = tuple(resizes)
    return True


def overlay(
    classic: Recommendation,
    histories: Mapping[str, History],
    rules: Mapping[str, Rules],
    resources: Collection[str],
) -> Recommendation:
    """The classic recommendation, with the held targets for `resources`."""
    recommendation = {name: dict(estimates) for name, estimates in classic.items()}
    for name, estimates in recommendation.items():
        state = state_of(histories[name])
        for resource, result in classic[name].items():
            if state is None or resource not in resources or resource not in state.held:
                continue
            held = state.held[resource]
            # The lower bound includes every earlier target, so a pod left at one is not evicted.
            lower = min(result.lower, held.lowest)
            moved = replace(result, uncapped_target=held.amount, target=held.amount, lower=lower, cap=None)
            capped = apply_policy(moved, resource, rules[name])
            # Limits stay above the upper bound. maxAllowed is about requests, so it does not cap that.
            peaks = state.cpu_peaks if resource == CPU else state.memory_peaks
            upper = max(capped.target, result.target, rules[name].tuning.with_margin(peaks.highest))
            estimates[resource] = replace(
                capped, upper=upper, in_place_only=True, skips_budget=True, limit_covers_upper_bound=True
            )
    return recommendation


def _proposals(
    histories: Mapping[str, History], rules: Mapping[str, Rules], resources: Collection[str], now: float
) -> Iterator[Proposal]:
    """Also adds the time since the last round to each regret."""
    for name, container_rules in rules.items():
        history = histories.get(name)
        if history is None or (state := state_of(history)) is None:
            continue
        state.leave_the_future(now)
        weight, state.unweighed = state.unweighed / _REGRET_SECONDS, 0.0
        is_silent = state.is_silent(now)
        for resource in container_rules.resources:
            has_samples = state.cpu.age if resource == CPU else state.memory_peaks.days
            if resource not in resources or not has_samples:
                state.held.pop(resource, None)
                continue
            held = state.held.get(resource)
            proposal = Proposal(history, state, resource, container_rules, len(rules), held)
            if is_silent:
                proposal.wait_for_samples()
            else:
                proposal.follow_use(now)
            if proposal.loss:
                regret = state.regret.get(resource, 0.0) + min(proposal.loss, _LARGEST_LOSS) * weight
                state.regret[resource] = max(regret, 0.0)
            yield proposal


def _price(spent: int, budget: int) -> float:
    """Regret grows with the square of the time between resizes, and so does the price."""
    scale = _PRICE_AT_HALF_BUDGET * (DEFAULT_RESIZE_BUDGET / budget) ** 2
    return scale * math.exp(_PRICE_STEEPNESS * (min(max(spent / budget, _LEAST_SPENT), 1) - 0.5))


def _is_due(proposal: Proposal, price: float, may_fall: bool) -> bool:
    if proposal.held is None:
        return True
    if not proposal.is_worthwhile or (proposal.change < 0 and not may_fall):
        return False
    return proposal.basis is Basis.NO_SAMPLES or proposal.state.regret.get(proposal.resource, 0.0) > price
