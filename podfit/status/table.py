"""The status as lines for a terminal. The report takes its wording from here too."""

from datetime import datetime

from rich.text import Text

from podfit.kubectl.output import amount, columns, text, time_between
from podfit.status import details
from podfit.status.figures import Row, Status
from podfit.survey.pod_state import STATE_STYLES
from podfit.survey.rules import learning_left
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES

_HEADINGS = "NAME CONTAINER MODE PODS CPU-REQ CPU-TARGET CPU-USE MEM-REQ MEM-TARGET MEM-USE STATE".split()  # noqa: SIM905
_WITH_REASON = ("held", "evicting", "waiting")
_WITH_MESSAGE = ("failing", "infeasible", "held", "overridden", "deferred", "trimmed")


def lines(status: Status, *, with_namespaces: bool) -> list[Text]:
    present = [[text(heading, "bold") for heading in ("NAMESPACE", *_HEADINGS)]]
    past = [[text(heading, "bold") for heading in ("NAMESPACE", *_HEADINGS[:2], *details.HEADINGS)]]
    for row in status.items:
        names = (row.namespace, row.vpa, row.container or "-")
        cells = (*names, row.mode, str(row.pods), *amounts(row))
        present.append([*map(text, cells), text(state(row, status.time), STATE_STYLES[row.state])])
        past.append([*map(text, (*names, *details.cells(row, status.time)))])
    first = 0 if with_namespaces else 1
    parts = (
        columns([row[first:] for row in present]),
        [text(line) for line in obstacles(status, with_namespaces=with_namespaces)],
        columns([row[first:] for row in past]),
        [text(line) for line in details.rules(status, with_namespaces=with_namespaces)],
        _totals(status),
    )
    return [line for part in parts if part for line in (Text(), *part)][1:]


def amounts(row: Row) -> list[str]:
    return [
        amount(resource, value)
        for resource, sizes in ((CPU, row.cpu), (MEMORY, row.memory))
        for value in (sizes.request, sizes.target, sizes.usage)
    ]


def state(row: Row, now: datetime) -> str:
    """Such as `deferred 1/3 (4m10s left)`."""
    share = f" {row.pods_in_state}/{row.pods}" if row.pods_in_state < row.pods else ""
    extras = [row.reason] if row.state in _WITH_REASON else []
    if row.until and row.state in ("deferred", "boosted"):
        extras.append(f"{time_between(now, row.until)} left")
    if row.learning_until and row.state == "learning":
        extras.append(learning_left(row.learning_until, now))
    if row.until and row.state == "settled":
        extras.append(f"moves in {time_between(now, row.until)}")
    return f"{row.state}{share} ({', '.join(extras)})" if extras else f"{row.state}{share}"


def obstacles(status: Status, *, with_namespaces: bool) -> list[str]:
    found = (
        f"{f'{row.namespace}/' if with_namespaces else ''}{row.vpa}: {row.message}"
        for row in status.items
        if row.state in _WITH_MESSAGE
    )
    return list(dict.fromkeys(found))


def total(resource: str, figure: float) -> str:
    if resource == CPU:
        return f"{figure / 1000:,.2f} cores"
    return f"{figure / 2**30:,.2f} GiB" if resource == MEMORY else f"{figure:,.2f}"


def _totals(status: Status) -> list[Text]:
    rows = [[text(heading, "bold") for heading in ("AT THE TARGETS", "FREED", "LACKING", "NET FREED")]]
    for name, balance in status.totals.items():
        figures = (balance.freed, balance.lacking, balance.freed - balance.lacking)
        label = name if name in RESOURCES else "cost a month"
        rows.append([text(label), *(text(total(name, figure)) for figure in figures)])
    return columns(rows)
