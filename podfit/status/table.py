"""The status as lines for a terminal."""

from collections import defaultdict
from datetime import datetime

from rich.text import Text

from podfit.kubectl.output import amount, columns, counted, text, time_between
from podfit.status import details, spreads
from podfit.status.figures import Row, Status
from podfit.status.savings import COST, MONTHLY_COST, Past
from podfit.survey.pod_state import STATE_STYLES
from podfit.survey.rules import learning_left
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES

_HEADINGS = "NAME CONTAINER MODE PODS CPU-REQ CPU-TARGET CPU-USE MEM-REQ MEM-TARGET MEM-USE STATE".split()  # noqa: SIM905
_SHORT_NAMES = {CPU: "CPU", MEMORY: "MEM", MONTHLY_COST: "COST"}
_OF_THE_PAST = ("CORE-HOURS", "GIB-HOURS", "KILLS", "RESCUES", "UNDONE")
_WITH_REASON = ("held", "evicting", "waiting")
WITH_MESSAGE = ("failing", "paused", "infeasible", "held", "overridden", "deferred", "trimmed")


def lines(status: Status, *, with_namespaces: bool) -> list[Text]:
    present = [[text(heading, "bold") for heading in ("NAMESPACE", *_HEADINGS)]]
    past = [[text(heading, "bold") for heading in ("NAMESPACE", *_HEADINGS[:2], *details.HEADINGS)]]
    for row in status.items:
        names = (row.namespace, row.vpa, row.container or "-")
        cells = (*names, row.mode, str(row.pods), *_amounts(row))
        present.append([*map(text, cells), text(state(row, status.time), STATE_STYLES[row.state])])
        past.append([*map(text, (*names, *details.cells(row, status.time)))])
    first = 0 if with_namespaces else 1
    parts = (
        columns([row[first:] for row in present]),
        [text(line) for line in _obstacles(status, with_namespaces=with_namespaces)],
        columns([row[first:] for row in past]),
        [text(line) for line in details.rules(status, with_namespaces=with_namespaces)],
        [text(line) for line in spreads.lines(status, with_namespaces=with_namespaces)],
        _totals(status),
    )
    return [line for part in parts if part for line in (Text(), *part)][1:]


def _amounts(row: Row) -> list[str]:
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


def _obstacles(status: Status, *, with_namespaces: bool) -> list[str]:
    """One pause can hold every VPA, so it gets one line."""
    names: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for row in status.items:
        if row.state in WITH_MESSAGE:
            name = f"{f'{row.namespace}/' if with_namespaces else ''}{row.vpa}"
            names[row.message, "" if row.state == "paused" else name][name] = None
    return [f"{details.listed(list(which))}: {message}" for (message, _), which in names.items()]


def total(resource: str, figure: float) -> str:
    if resource == CPU:
        return f"{figure / 1000:,.2f} cores"
    return f"{figure / 2**30:,.2f} GiB" if resource == MEMORY else f"{figure:,.2f}"


def total_over_time(name: str, past: Past) -> str:
    if name == CPU:
        return f"{past.saved[CPU] / 1000:,.2f} core-hours"
    return f"{past.saved[MEMORY] / 2**30:,.2f} GiB-hours" if name == MEMORY else f"{past.saved[COST]:,.2f}"


def after_learning(status: Status) -> str:
    """Empty if learning holds nothing back."""
    return " and ".join(total(name, figure) for name, figure in status.after_learning.items() if figure > 0)


def _remarks_on_savings(status: Status) -> list[str]:
    remarks = []
    if past := status.past:
        counts = (
            (past.oom_kills, "OOM kill"),
            (past.rescues, "rescue"),
            (past.undone_shrinks, "undone shrink"),
        )
        since = f" since {past.since:%Y-%m-%d %H:%M} UTC" if past.since else ""
        remarks.append(f"Harm{since}: {', '.join(counted(*count) for count in counts)}.")
    if later := after_learning(status):
        remarks.append(f"Once learning ends, about {later} more could be freed, if use stays as it is.")
    if MONTHLY_COST in status.saved and (learning := sum(each.learning for each in status.namespaces)):
        remarks.append(f"Costs leave out {counted(learning, 'workload')} still learning.")
    return remarks


def lines_by_namespace(status: Status) -> list[Text]:
    names = {name: _SHORT_NAMES[name] for name in status.saved}
    headings = [f"{short}-{kind}" for short in names.values() for kind in ("SAVED", "POSSIBLE")]
    rows = [
        [text(heading, "bold") for heading in ("NAMESPACE", "VPAS", "LEARNING", *headings, *_OF_THE_PAST)]
    ]
    for rollup in status.namespaces:
        cells = [rollup.namespace, str(rollup.vpas), str(rollup.learning)]
        cells += (_short(name, part[name]) for name in names for part in (rollup.saved, rollup.possible))
        if past := rollup.past:
            cells += (f"{past.saved[CPU] / 1000:.2f}", f"{past.saved[MEMORY] / 2**30:.2f}")
            cells += map(str, (past.oom_kills, past.rescues, past.undone_shrinks))
        else:
            cells += ["-"] * len(_OF_THE_PAST)
        rows.append([*map(text, cells)])
    return [*columns(rows), Text(), *_totals(status)]


def _short(name: str, figure: float) -> str:
    """With no space, so that awk and sort can count columns."""
    return f"{figure / 2**30:.2f}Gi" if name == MEMORY else f"{figure / (1000 if name == CPU else 1):.2f}"


def _totals(status: Status) -> list[Text]:
    past = status.past
    so_far = [f"SAVED IN {time_between(past.since or status.time, status.time)}"] if past else []
    rows = [[text(heading, "bold") for heading in ("REQUESTS", "SAVED NOW", *so_far, "STILL POSSIBLE")]]
    for name, balance in status.totals.items():
        possible = total(name, balance.freed - balance.lacking)
        if balance.lacking:
            possible += f" ({total(name, balance.freed)} to free, {total(name, balance.lacking)} lacking)"
        over_time = [total_over_time(name, past) + ("" if name in RESOURCES else " in all")] if past else []
        label = name if name in RESOURCES else "cost a month"
        rows.append([*map(text, (label, total(name, status.saved[name]), *over_time, possible))])
    return [*columns(rows), *map(text, _remarks_on_savings(status))]
