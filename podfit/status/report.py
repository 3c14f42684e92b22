"""The status as one HTML page. Its charts are plain boxes, so it needs no script."""

from collections import Counter
from typing import Final

from podfit.html_page import render_page
from podfit.kubectl.output import counted
from podfit.status import details, plain_words, spreads
from podfit.status.figures import Row, Status
from podfit.status.savings import HOURS_A_MONTH, Prices
from podfit.status.table import WITH_MESSAGE, after_learning, total, total_over_time
from vpa_core.api.quantity import RESOURCES

_CHART_ROWS: Final = 15


def render(status: Status, place: str, prices: Prices) -> str:
    rows = status.items
    containers = Counter((row.namespace, row.vpa) for row in rows)

    def name(row: Row) -> str:
        container = f" ({row.container})" if containers[row.namespace, row.vpa] > 1 else ""
        return f"{row.namespace}/{row.vpa}{container}"

    obstacles = (row for row in rows if row.state in WITH_MESSAGE and row.state != "paused")
    return render_page(
        "status.html",
        status=status,
        place=place,
        prices=prices,
        workloads=len(containers),
        learning=sum(rollup.learning for rollup in status.namespaces),
        possible={key: balance.freed - balance.lacking for key, balance in status.totals.items()},
        after_learning=after_learning(status),
        killed_pods=sum(row.restarts.oom_killed for row in rows if row.state != "overridden"),
        charts={resource: _chart(rows, resource) for resource in RESOURCES},
        obstacles=list(dict.fromkeys(f"{row.namespace}/{row.vpa}: {row.message}" for row in obstacles)),
        rules=details.rules_in_sentences(status) + spreads.lines(status, with_namespaces=True),
        hours_a_month=HOURS_A_MONTH,
        name=name,
        counted=counted,
        total=total,
        total_over_time=total_over_time,
        words=plain_words,
    )


def _chart(rows: list[Row], resource: str) -> tuple[list[Row], bool, int]:
    """The rows with the largest changes, whether others are left out, and the longest bar's amount."""

    def change(row: Row) -> int:
        sizes = row.sizes(resource)
        return abs(sizes.saved) + sizes.freed + sizes.lacking + abs(sizes.after_learning)

    sized = [row for row in rows if row.pods and row.sizes(resource).target and row.state != "overridden"]
    shown = sorted(sized, key=change, reverse=True)[:_CHART_ROWS]
    widest = 0
    for row in shown:
        sizes = row.sizes(resource)
        amounts = (sizes.submitted_request, sizes.request, sizes.target, sizes.usage)
        widest = max(widest, row.pods * max(filter(None, amounts)))
    return shown, len(shown) < len(sized), widest
