"""Holds: sizes at which the updater pins a workload after its recommendation did harm.

They are kept in an annotation on the VPA, so that the webhook obeys them too and a restart forgets none.
Only the updater sets and releases them.
"""

from collections.abc import Mapping, Sequence
from typing import Final, Literal

from msgspec.structs import replace

from vpa_core.api.codec import Malformed, decode, encode
from vpa_core.api.meta import View, Whole
from vpa_core.api.quantity import Amounts
from vpa_core.api.vpa import ContainerRecommendation, Recommendation, ResourcePolicy, Vpa

HOLDS_ANNOTATION: Final = "podfit/holds"


class Hold(View, frozen=True):
    container: str
    bound: Literal["ceiling", "floor"]
    requests: Amounts
    target: Amounts
    """The recommendation that did the harm."""
    since: Whole
    nodes: str = ""
    """For a ceiling: a fingerprint of the nodes that had no room."""
    is_refused: bool = False
    """The other size was never created, so the nodes have no say in this hold."""

    def apply(self, amounts: Mapping[str, int]) -> Amounts:
        pick = min if self.bound == "ceiling" else max
        return Amounts.of({r: pick(amount, self.requests.get(r, amount)) for r, amount in amounts.items()})


def read_holds(vpa: Vpa) -> tuple[Hold, ...]:
    """An annotation that does not decode holds nothing; the updater reports and replaces it."""
    text = vpa.metadata.annotations.get(HOLDS_ANNOTATION)
    try:
        return decode(text, tuple[Hold, ...]) if text else ()
    except Malformed:
        return ()


def format_holds(holds: Sequence[Hold]) -> str | None:
    return encode(holds).decode() if holds else None


def with_holds(vpa: Vpa, holds: Sequence[Hold]) -> Vpa:
    """The VPA as if the recommender had kept within the holds. Everything that sizes a pod starts here."""
    if not holds:
        return vpa
    held = tuple(_held(entry, holds) for entry in vpa.status.recommendation.container_recommendations)
    for hold in holds:
        vpa = _with_room_for(vpa, hold)
    return replace(vpa, status=replace(vpa.status, recommendation=Recommendation(held)))


def _with_room_for(vpa: Vpa, hold: Hold) -> Vpa:
    """A floor beats maxAllowed, or the shrink that did the harm would be made and undone over and over."""
    policy = vpa.policy_for(hold.container)
    bounds = {resource: most for resource, most in policy.max_allowed.items() if most}
    if hold.bound != "floor" or (lifted := hold.apply(bounds)) == bounds:
        return vpa
    first = replace(policy, container_name=hold.container, max_allowed=lifted)
    policies = ResourcePolicy((first, *vpa.spec.resource_policy.container_policies))
    return replace(vpa, spec=replace(vpa.spec, resource_policy=policies))


def _held(entry: ContainerRecommendation, holds: Sequence[Hold]) -> ContainerRecommendation:
    for hold in holds:
        if hold.container == entry.container_name:
            entry = replace(
                entry,
                target=hold.apply(entry.target),
                lower_bound=hold.apply(entry.lower_bound),
                upper_bound=hold.apply(entry.upper_bound),
            )
    return entry
