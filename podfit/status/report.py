"""The status as one HTML page. Its charts are plain boxes, so it needs no script and no library."""

from collections import Counter
from html import escape
from typing import Final

from podfit.html_page import page, table
from podfit.kubectl.output import counted
from podfit.status import details
from podfit.status.figures import HOURS_A_MONTH, Row, Status
from podfit.status.table import amounts, obstacles, state, total
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES, describe_amount

_CHART_ROWS: Final = 15
_TITLES: Final = {CPU: "CPU", MEMORY: "Memory", "monthlyCost": "Cost a month"}
_HEADINGS: Final = [
    "VPA",
    "Container",
    "Mode",
    "Pods",
    "CPU request",
    "target",
    "use",
    "Memory request",
    "target",
    "use",
]
_PAST_HEADINGS: Final = [
    "VPA",
    "Container",
    "CPU submitted",
    "recommended",
    "limit",
    "Memory submitted",
    "recommended",
    "limit",
    "History",
    "Resized",
    "Restarts",
]
_STYLE: Final = """
.cards { display: flex; flex-wrap: wrap; gap: 1em }
.card { flex: 1 1 14em; border: 1px solid #dde1e6; border-radius: 8px; padding: .8em 1em }
.card strong { display: block; font-size: 1.5em }
.chart { display: grid; grid-template-columns: minmax(6em, 1fr) minmax(6em, 2.5fr) auto; gap: .5em 1em;
         align-items: center; margin-top: 1em; overflow-wrap: anywhere }
.track { position: relative; height: 20px } .track > * { position: absolute; height: 100% }
.request { background: #c5ccd6 } .use { background: #0072b2 } .target { background: #d55e00 }
.track .use { top: 6px; height: 8px } .track .target { width: 3px; margin-left: -2px }
.key { display: inline-block; width: .8em; height: .8em; margin: 0 .3em 0 .8em }
table { font-size: 14px; width: 100% } th, td { padding: .25em .5em }
tr > :nth-child(-n+3), tr > :last-child { text-align: left } li { overflow-wrap: anywhere }
"""
_KEY: Final = "".join(f'<span class="key {name}"></span>{name}' for name in ("request", "use", "target"))


def render(status: Status, place: str) -> str:
    states = Counter(row.state for row in status.items)
    by_state = ", ".join(f"{count} {name}" for name, count in states.most_common())
    summary = f"{status.time:%Y-%m-%d %H:%M} UTC. {counted(len(status.items), 'container')}"
    parts = [
        f"<h1>Requests and targets in {escape(place)}</h1>",
        f"<p>{summary}{f': {by_state}' if by_state else ''}.</p>",
        *(f'<p class="note">{escape(note)}</p>' for note in status.notes),
        _cards(status),
        '<p class="note">If every pod requested its target. Freed requests lower a bill only once nodes are '
        f"removed. A month is {HOURS_A_MONTH} hours.</p>",
        *(_chart(status.items, resource) for resource in RESOURCES),
    ]
    if reasons := obstacles(status, with_namespaces=True):
        parts += ["<h2>In the way</h2><ul>", *(f"<li>{escape(reason)}</li>" for reason in reasons), "</ul>"]
    rows = (
        [
            f"{row.namespace}/{row.vpa}",
            row.container,
            row.mode,
            str(row.pods),
            *amounts(row),
            state(row, status.time),
        ]
        for row in status.items
    )
    parts += ["<h2>Each container</h2>", table([[*_HEADINGS, "State"], *rows])]
    past = ([f"{r.namespace}/{r.vpa}", r.container, *details.cells(r, status.time)] for r in status.items)
    parts += ["<h2>Limits and history</h2>", table([_PAST_HEADINGS, *past])]
    if rules := details.rules(status, with_namespaces=True):
        parts += ["<h2>Rules in force</h2><ul>", *(f"<li>{escape(rule)}</li>" for rule in rules), "</ul>"]
    return page(f"podfit status: {place}", parts, _STYLE)


def _cards(status: Status) -> str:
    cards = []
    for name, balance in status.totals.items():
        net = balance.freed - balance.lacking
        cards.append(
            f'<div class="card">{_TITLES[name]}'
            f"<strong>{total(name, abs(net))} {'more' if net < 0 else 'less'}</strong>"
            f'<span class="note">{total(name, balance.freed)} freed, '
            f"{total(name, balance.lacking)} lacking</span></div>"
        )
    return f'<div class="cards">{"".join(cards)}</div>'


def _chart(rows: list[Row], resource: str) -> str:
    """The containers that are furthest from their targets. A bar stands for all of a container's pods."""
    sized = [row for row in rows if row.pods and row.sizes(resource).target and row.state != "overridden"]
    sized.sort(key=lambda row: -row.sizes(resource).freed - row.sizes(resource).lacking)
    shown = [(row, row.sizes(resource)) for row in sized[:_CHART_ROWS]]
    if not shown:
        return ""
    widest = max(row.pods * max(s.request or 0, s.target or 0, s.usage or 0) for row, s in shown)
    bars = []
    for row, sizes in shown:
        request, use, target = (
            f"{(amount or 0) * row.pods / widest:.1%}"
            for amount in (sizes.request, sizes.usage, sizes.target)
        )
        before, after = (describe_amount(resource, amount or 0) for amount in (sizes.request, sizes.target))
        bars.append(
            f"<span>{escape(f'{row.namespace}/{row.vpa}: {row.container}')}</span>"
            f'<span class="track" role="img" aria-label="request {before}, target {after}">'
            f'<span class="request" style="width:{request}"></span>'
            f'<span class="use" style="width:{use}"></span>'
            f'<span class="target" style="left:{target}"></span></span>'
            f'<span class="note">{row.pods} &times; {before} &rarr; {after}</span>'
        )
    which = f"The {len(shown)} furthest from their targets. " if len(shown) < len(sized) else ""
    return (
        f'<h2>{_TITLES[resource]}</h2><p class="note">{which}Summed over pods:{_KEY}</p>'
        f'<div class="chart">{"".join(bars)}</div>'
    )
