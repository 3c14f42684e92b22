"""The status as one HTML page. Its charts are plain boxes, so it needs no script."""

from collections import Counter
from typing import Final

from podfit.html_page import render_page
from podfit.kubectl.output import counted
from podfit.status import details
from podfit.status.figures import Row, Status
from podfit.status.savings import HOURS_A_MONTH
from podfit.status.table import amounts, obstacles, state, total
from vpa_core.api.quantity import RESOURCES, describe_amount

_CHART_ROWS: Final = 15


def render(status: Status, place: str) -> str:
    rows, now = status.items, status.time
    states = Counter(row.state for row in rows).most_common()
    return render_page(
        "status.html",
        status=status,
        place=place,
        containers=counted(len(rows), "container"),
        states=", ".join(f"{count} {name}" for name, count in states),
        charts={resource: _chart(rows, resource) for resource in RESOURCES},
        obstacles=obstacles(status, with_namespaces=True),
        present=[[*_names(row), row.mode, row.pods, *amounts(row), state(row, now)] for row in rows],
        past=[[*_names(row), *details.cells(row, now)] for row in rows],
        rules=details.rules(status, with_namespaces=True),
        hours_a_month=HOURS_A_MONTH,
        total=total,
        describe=describe_amount,
    )


def _names(row: Row) -> tuple[str, str]:
    return f"{row.namespace}/{row.vpa}", row.container


def _chart(rows: list[Row], resource: str) -> tuple[list[Row], bool, int]:
    """The rows furthest from their targets, whether others are left out, and the longest bar's amount."""
    sized = [row for row in rows if row.pods and row.sizes(resource).target and row.state != "overridden"]
    sized.sort(key=lambda row: -row.sizes(resource).freed - row.sizes(resource).lacking)
    shown = sized[:_CHART_ROWS]
    widest = 0
    for row in shown:
        sizes = row.sizes(resource)
        widest = max(widest, row.pods * max(sizes.request or 0, sizes.target or 0, sizes.usage or 0))
    return shown, len(shown) < len(sized), widest
