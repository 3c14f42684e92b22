"""The status as lines for a terminal. The report takes its wording from here too."""

from datetime import datetime

from rich.text import Text

from podfit.kubectl.output import columns, text, time_between
from podfit.status.figures import Row, Status
from podfit.survey.outlook import STATE_STYLES
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES, describe_amount

_HEADINGS = "NAME CONTAINER MODE PODS CPU-REQ CPU-TARGET CPU-USE MEM-REQ MEM-TARGET MEM-USE STATE".split()  # noqa: SIM905
_WITH_REASON = ("held", "evicting", "waiting")
_WITH_MESSAGE = ("infeasible", "held", "overridden", "deferred", "trimmed")


def lines(status: Status, *, with_namespaces: bool) -> list[Text]:
    rows = [[text(heading, "bold") for heading in ("NAMESPACE", *_HEADINGS)]]
    for row in status.items:
        cells = (row.namespace, row.vpa, row.container or "-", row.mode, str(row.pods), *amounts(row))
        rows.append([*map(text, cells), text(state(row, status.time), STATE_STYLES[row.state])])
    table = columns(rows if with_namespaces else [row[1:] for row in rows])
    reasons = [text(line) for line in obstacles(status, with_namespaces=with_namespaces)]
    return [*table, Text(), *reasons, *([Text()] if reasons else []), *_totals(status)]


def amounts(row: Row) -> list[str]:
    return [
        "-" if amount is None else describe_amount(resource, amount)
        for resource, sizes in ((CPU, row.cpu), (MEMORY, row.memory))
        for amount in (sizes.request, sizes.target, sizes.usage)
    ]


def state(row: Row, now: datetime) -> str:
    """Such as `deferred 1/3 (4m10s left)`."""
    share = f" {row.pods_in_state}/{row.pods}" if row.pods_in_state < row.pods else ""
    details = [row.reason] if row.state in _WITH_REASON else []
    if row.until and row.state in ("deferred", "boosted"):
        details.append(f"{time_between(now, row.until)} left")
    if row.until and row.state == "settled":
        details.append(f"moves in {time_between(now, row.until)}")
    return f"{row.state}{share} ({', '.join(details)})" if details else f"{row.state}{share}"


def obstacles(status: Status, *, with_namespaces: bool) -> list[str]:
    found = (
        f"{f'{row.namespace}/' if with_namespaces else ''}{row.vpa}: {row.message}"
        for row in status.items
        if row.state in _WITH_MESSAGE
    )
    return list(dict.fromkeys(found))


def total(resource: str, amount: float) -> str:
    if resource == CPU:
        return f"{amount / 1000:,.2f} cores"
    return f"{amount / 2**30:,.2f} GiB" if resource == MEMORY else f"{amount:,.2f}"


def _totals(status: Status) -> list[Text]:
    rows = [[text(heading, "bold") for heading in ("AT THE TARGETS", "FREED", "LACKING", "NET FREED")]]
    for name, balance in status.totals.items():
        figures = (balance.freed, balance.lacking, balance.freed - balance.lacking)
        label = name if name in RESOURCES else "cost a month"
        rows.append([text(label), *(text(total(name, figure)) for figure in figures)])
    return columns(rows)
