"""The requests of pods that are sized apart from their workload. Like the hints, they are in a condition."""

from functools import cached_property, lru_cache
from typing import Annotated, Final, Literal

from msgspec import Meta

from vpa_core.api.meta import Condition, View, find_condition
from vpa_core.api.quantity import MAX_AMOUNT
from vpa_core.api.vpa import Vpa
from vpa_core.state.packed import pack, unpack

POD_SIZES: Final = "PodSizes"

_Amount = Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]


class Column(View, frozen=True):
    """One resource of one container, for every group. Amounts are millicores or bytes."""

    needs: tuple[_Amount, ...] = ()
    """Use plus margin, in the order of `groups`. 0 stands for the workload's target."""
    minimum: _Amount = 0
    """The container's share of the pod minimum, which the needs do not include."""
    killed: tuple[int, ...] = ()
    """The positions of the needs that an OOM kill has set."""
    without_kills: _Amount = 0
    """Stands for the workload's target while a kill has raised that."""

    def need_at(self, position: int | None) -> int:
        return self.needs[position] if position is not None and position < len(self.needs) else 0


class PodSizes(View, frozen=True, dict=True, gc=True):
    version: Literal[1]
    scope: str
    groups: tuple[str, ...] = ()
    """The keys of groups, and of kinds of node, by which newcomers start."""
    containers: dict[str, dict[str, Column]] = {}  # noqa: RUF012

    @cached_property
    def positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.groups)}

    def column(self, container: str, resource: str) -> Column | None:
        return self.containers.get(container, {}).get(resource)

    def as_condition(self) -> Condition:
        return Condition(POD_SIZES, "True", "Recorded", pack(self))


def last_pod_sizes(vpa: Vpa) -> PodSizes | None:
    """They are current only while the VPA's hints are."""
    condition = find_condition(vpa.status.conditions, POD_SIZES)
    if condition is None or not condition.is_true:
        return None
    return (_read_small if condition.message.startswith("{") else _read_large)(condition.message)


def _read(message: str) -> PodSizes | None:
    return unpack(message, PodSizes)


# Every pod of a workload asks. A cache also holds outdated versions, so few large ones are kept.
_read_small, _read_large = lru_cache(maxsize=1024)(_read), lru_cache(maxsize=16)(_read)
