"""What podfit's recommender knows beyond the numbers in `status.recommendation`.

The hints are JSON in a condition, so that they change in the same write as the targets that they describe,
and need no right that upstream's roles lack. Another recommender writes none, and its targets are trusted.
"""

import zlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, field

from vpa_core.api.codec import decode_or_none, encode
from vpa_core.api.meta import Condition, View, Whole, find_condition
from vpa_core.api.quantity import CPU, MAX_AMOUNT, MEMORY
from vpa_core.api.vpa import Vpa
from vpa_core.state.loads import Load

SIZING_HINTS: Final = "SizingHints"

_Amount = Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]


class Hint(View, frozen=True):
    """About one resource of one container. Amounts are millicores or bytes, and times are Unix seconds."""

    since: Whole = 0
    """When its history begins."""
    learning_until: Whole = 0
    """An estimate. Learning lasts until the recommender removes it."""
    lowest_limit: _Amount = 0
    """The highest use of any replica, plus a margin."""
    enough: _Amount = 0
    """Set if the target is only the pod minimum: the request that would cover use and margin."""
    is_capped: bool = False
    """maxAllowed, or the recommender's own maximum, holds the target."""
    template: tuple[_Amount, _Amount] | None = None
    """The largest request and limit that its pods were submitted with; 0 for none."""
    raised_at: Whole = 0
    """When those last rose, for as long as that restarts learning."""
    is_oom_floor: bool = False
    """The target comes from a limit that was hit, not from usage."""
    in_place_only: bool = False
    """Every move of the target is to be followed, but never by a restart or an eviction."""
    skips_budget: bool = False
    """The recommender rations this target's moves, so they do not spend the disruption budget."""
    limit_covers_upper_bound: bool = False
    """The limit stays at or above `upperBound`, however low the target goes."""

    def is_raised_by(self, request: int, limit: int) -> bool:
        if self.template is None:
            return False
        return request > self.template[0] or limit > self.template[1] > 0


ContainerHints = Mapping[str, Mapping[str, Hint]]
"""By container name, then by resource."""


class _Hints(View, frozen=True):
    version: Literal[1]
    targets: int
    """A checksum. A recommender that takes the VPA over may leave the condition behind."""
    containers: dict[str, dict[str, Hint]]
    loads: tuple[Load, ...] = ()
    floors: dict[str, Any] = field(default_factory=dict)
    """By container, the recommender's OOM floor. Without checkpoints, nothing else outlives a restart."""


def read_hints(vpa: Vpa) -> ContainerHints:
    """Empty unless there are hints about the targets that the VPA shows."""
    hints = _stored(vpa)
    return hints.containers if hints and _is_current(hints, vpa) else {}


def read_loads(vpa: Vpa) -> dict[tuple[str, str], Load]:
    """By container and resource, and like `read_hints` only about the targets that the VPA shows."""
    condition = find_condition(vpa.status.conditions, SIZING_HINTS)
    # Every new pod asks, and few have an HPA.
    hints = _stored(vpa) if condition and '"loads"' in condition.message else None
    return last_loads(vpa) if hints and _is_current(hints, vpa) else {}


def last_loads(vpa: Vpa) -> dict[tuple[str, str], Load]:
    hints = _stored(vpa)
    return {(load.container, load.resource): load for load in hints.loads} if hints else {}


def last_floors(vpa: Vpa) -> Mapping[str, object]:
    hints = _stored(vpa)
    return hints.floors if hints else {}


def last_hints(vpa: Vpa) -> ContainerHints:
    """Whatever targets they were about."""
    hints = _stored(vpa)
    return hints.containers if hints else {}


def hints_condition(
    hints: ContainerHints,
    targets: Mapping[str, Mapping[str, int]],
    loads: Iterable[Load] = (),
    floors: Mapping[str, object] | None = None,
) -> Condition:
    containers = {name: dict(hints[name]) for name in sorted(hints)}
    message = encode(
        _Hints(1, _checksum(targets.items()), containers, tuple(loads), dict(floors or {}))
    ).decode()
    return Condition(SIZING_HINTS, "True", "Recorded", message)


def _stored(vpa: Vpa) -> _Hints | None:
    condition = find_condition(vpa.status.conditions, SIZING_HINTS)
    return decode_or_none(condition.message, _Hints) if condition else None


def _is_current(hints: _Hints, vpa: Vpa) -> bool:
    entries = vpa.status.recommendation.container_recommendations
    return hints.targets == _checksum((entry.container_name, entry.target) for entry in entries)


def _checksum(targets: Iterable[tuple[str, Mapping[str, int]]]) -> int:
    amounts = sorted((name, target.get(CPU, 0), target.get(MEMORY, 0)) for name, target in targets)
    return zlib.crc32(encode(amounts))
