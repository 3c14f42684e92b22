"""Savings achieved and savings still possible, in all and by namespace, with the harm beside them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Final

from podfit.kubectl.output import Data
from podfit.survey.sizes import moment
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES
from vpa_core.state.savings import Account

HOURS_A_MONTH: Final = 730
MONTHLY_COST: Final = "monthlyCost"
COST: Final = "cost"
_PRICED_UNITS: Final = {CPU: 1000, MEMORY: 2**30}

Prices = Mapping[str, float]
"""Of a core or a GiB for an hour. Empty if none were given."""


class Past(Data, frozen=True):
    """What the updater has counted for whole namespaces."""

    since: datetime | None
    saved: dict[str, float]
    """Millicore-hours and byte-hours by resource, and `cost` if there are prices."""
    oom_kills: int
    rescues: int
    undone_shrinks: int


class Rollup(Data, frozen=True):
    namespace: str
    vpas: int
    learning: int
    """How many of those VPAs are left out of sums of money."""
    saved: dict[str, float]
    possible: dict[str, float]
    """Both by resource, and `monthlyCost` if there are prices."""
    after_learning: dict[str, float]
    past: Past | None

    @property
    def harm(self) -> int:
        return self.past.oom_kills + self.past.rescues + self.past.undone_shrinks if self.past else 0


def cost(amounts: Mapping[str, float], prices: Prices, hours: float = HOURS_A_MONTH) -> float:
    hourly = sum(amounts[resource] * prices[resource] / _PRICED_UNITS[resource] for resource in RESOURCES)
    return round(hourly * hours, 2) or 0.0  # never -0.0


def past_of(account: Account | None, prices: Prices) -> Past | None:
    if account is None:
        return None
    saved = {resource: account.saved.get(resource, 0) for resource in RESOURCES}
    if prices:
        learned = {r: saved[r] - account.saved_while_learning.get(r, 0) for r in RESOURCES}
        saved[COST] = cost(learned, prices, hours=1)
    return Past(
        since=moment(account.since),
        saved=saved,
        oom_kills=account.kills,
        rescues=account.rescues,
        undone_shrinks=account.undone_shrinks,
    )
