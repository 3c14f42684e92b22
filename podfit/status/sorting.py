"""The orders in which the status can be shown. The largest comes first."""

from collections.abc import Callable
from itertools import groupby

from msgspec.structs import replace

from podfit.status.figures import Row, Status
from podfit.status.savings import MONTHLY_COST, Prices, Rollup, cost
from vpa_core.api.quantity import RESOURCES


def sorted_status(status: Status, order: str, prices: Prices) -> Status:
    """`order` is `name`, `harm`, or such as `cpu-saved` and `cost-possible`. A VPA's rows stay together."""
    if order == "name":
        return status
    of_row, of_namespace = _measures(order, prices)
    vpas = [list(rows) for _, rows in groupby(status.items, lambda row: (row.namespace, row.vpa))]
    vpas.sort(key=lambda rows: -sum(map(of_row, rows)))
    namespaces = sorted(status.namespaces, key=lambda rollup: -of_namespace(rollup))
    return replace(status, items=[row for rows in vpas for row in rows], namespaces=namespaces)


def _measures(order: str, prices: Prices) -> tuple[Callable[[Row], float], Callable[[Rollup], float]]:
    if order == "harm":
        return lambda row: row.restarts.oom_killed, lambda rollup: rollup.harm
    what, _, kind = order.partition("-")

    def of_row(row: Row) -> float:
        amounts = {resource: getattr(row.sizes(resource), kind) for resource in RESOURCES}
        return amounts[what] if what in RESOURCES else 0 if row.is_learning else cost(amounts, prices)

    return of_row, lambda rollup: getattr(rollup, kind)[what if what in RESOURCES else MONTHLY_COST]
