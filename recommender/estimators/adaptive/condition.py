"""The Adaptive condition: which resources the algorithm moves, and each target in a sentence."""

from collections.abc import Mapping
from typing import Final

from recommender.estimators.adaptive.forecast import Basis
from recommender.estimators.adaptive.scope import Exclusion
from recommender.estimators.adaptive.state import Held, state_of
from recommender.estimators.protocol import Cap, Estimate, Recommendation
from recommender.history.aggregate import History
from vpa_core.api.meta import Condition
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES, describe_amount

ADAPTIVE: Final = "Adaptive"

_NAMES: Final = {CPU: "CPU", MEMORY: "memory"}
_REASONS: Final = {(CPU, MEMORY): "CPUAndMemory", (CPU,): "CPU", (MEMORY,): "Memory"}
_NO_SAMPLES: Final = Exclusion("NoSamples", "there are no samples yet")
_GROUNDS: Final = {
    Basis.EXPECTED: "{base} is expected from recent use and the time of day, plus {margin} headroom",
    Basis.BURST: "use has risen to {base}, plus {margin} headroom",
    Basis.KNOWN_PEAK: "use reached {base} at this time on each of the last two days, plus {margin} headroom",
    Basis.DAILY_PEAKS: "its recent daily peaks come to {base}, plus {margin} headroom",
    Basis.LAST_RESIZE: "the classic target stands in, because the resize budget is spent",
    Basis.NO_SAMPLES: "the classic target stands in, because samples have stopped",
    Basis.BEFORE_RESTART: "it was set just before the recommender restarted",
}
_CAPS: Final = {
    Cap.MIN_ALLOWED: "minAllowed",
    Cap.MAX_ALLOWED: "maxAllowed",
    Cap.GLOBAL_MAX: "the recommender's maximum",
}


def condition(
    recommendation: Recommendation, histories: Mapping[str, History], excluded: Mapping[str, Exclusion]
) -> Condition:
    """Its text changes only when a target does, so it costs no write of its own."""
    sentences, moved = [], set()
    for name, estimates in sorted(recommendation.items()):
        state = state_of(histories[name])
        for resource, result in estimates.items():
            if state and resource in state.held and resource not in excluded:
                moved.add(resource)
                sentences.append(explain(name, resource, state.held[resource], result))
    if not moved:
        first = next(iter(excluded.values()), _NO_SAMPLES)
        return Condition(ADAPTIVE, "False", first.reason, f"The classic numbers stand: {first.message}.")
    for resource, exclusion in excluded.items():
        if any(resource in estimates for estimates in recommendation.values()):
            sentences.append(f"For {_NAMES[resource]} the classic numbers stand: {exclusion.message}.")
    reason = _REASONS[tuple(resource for resource in RESOURCES if resource in moved)]
    return Condition(ADAPTIVE, "True", reason, " ".join(sentences))


def explain(container: str, resource: str, held: Held, result: Estimate) -> str:
    base = _describe(resource, held.base)
    if held.amount == result.minimum:
        grounds = "that is its share of the pod minimum"
    else:
        grounds = _GROUNDS[held.basis].format(base=base, margin=f"{held.amount / max(held.base, 1) - 1:.0%}")
    cap = f", held to {_CAPS[result.cap]}" if result.cap in _CAPS else ""
    target = _describe(resource, result.target)
    return f"Container {container} gets {target} of {_NAMES[resource]}: {grounds}{cap}."


def _describe(resource: str, amount: int) -> str:
    """A bare number of cores reads badly in a sentence."""
    return f"{amount}m" if resource == CPU else describe_amount(resource, amount)
