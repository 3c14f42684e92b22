"""The frame of a report: one HTML file that loads nothing else."""

from collections.abc import Iterable
from html import escape
from typing import Final

_STYLE: Final = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1100px;
       margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em } h3 { margin: 2em 0 0 } h1, h3 { overflow-wrap: anywhere }
img { width: 100% } .table { overflow-x: auto } .note { color: #566070 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: right; border-bottom: 1px solid #dde1e6 }
td { white-space: nowrap } tr > :first-child { text-align: left; padding-left: 0 }
"""


def page(title: str, parts: Iterable[str], style: str = "") -> str:
    """`title` is text; `parts` are HTML."""
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title><style>{_STYLE}{style}</style>",
            *parts,
            "</html>\n",
        ]
    )


def table(rows: Iterable[list[str]]) -> str:
    """The cells are text, and the first row is the heading."""
    lines = []
    for number, row in enumerate(rows):
        tag = "td" if number else "th"
        lines.append("<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>")
    return '<div class="table"><table>\n' + "\n".join(lines) + "\n</table></div>"
