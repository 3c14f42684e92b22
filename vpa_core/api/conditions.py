"""VPA conditions. The recommender and the updater each own some types and keep the rest."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from vpa_core.api.meta import Condition, api_time, find_condition


def merge_conditions(
    stored: tuple[Condition, ...], owned: Collection[str], wanted: Iterable[Condition], now: float
) -> tuple[Condition, ...]:
    """`stored`, with the `owned` types replaced by `wanted`. Equal to `stored` if nothing changed."""
    merged = [condition for condition in stored if condition.type not in owned]
    for condition in wanted:
        before = find_condition(stored, condition.type)
        since = before.last_transition_time if before and before.status == condition.status else api_time(now)
        merged.append(replace(condition, last_transition_time=since))
    if set(merged) == set(stored):
        return stored
    return tuple(sorted(merged, key=lambda condition: condition.type))
