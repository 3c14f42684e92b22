"""Shows the status once, or keeps showing it."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from rich.live import Live
from rich.text import Text

from podfit.kubectl.output import created, remark, show, show_data, text
from podfit.kubectl.session import Session
from podfit.status import report, table
from podfit.status.figures import Status, summarize
from podfit.status.savings import Prices
from podfit.status.sorting import sorted_status
from podfit.survey.cluster_view import ClusterView

_FRAME_SECONDS = 1.0
_USAGE_SECONDS = 10.0
_REST_PER_SECOND_OF_WORK = 4


class Form(NamedTuple):
    prices: Prices
    order: str
    by_namespace: bool


async def show_once(session: Session, form: Form, html: Path | None) -> int:
    status = _status(await ClusterView.read(session), form)
    _print(session, form, status)
    if html:
        place = session.place if session.namespace else "all namespaces"
        with created(html) as file:
            file.write(report.render(status, place, form.prices))
        remark(f"Wrote {html}")
    return 0


def _status(view: ClusterView, form: Form) -> Status:
    now = time.time()
    # The updater counts for whole namespaces, which would mislead beside some of their VPAs.
    account_of = view.installs.account_of if view.selection.is_whole else lambda _: None
    status = summarize(view.assess_all(now), view.usage, form.prices, view.notes(), now, account_of)
    return sorted_status(status, form.order, form.prices)


def _lines(session: Session, form: Form, status: Status) -> list[Text]:
    if form.by_namespace:
        return table.lines_by_namespace(status)
    return table.lines(status, with_namespaces=not session.namespace)


def _print(session: Session, form: Form, status: Status) -> None:
    if session.options.output:
        show_data(status, session.options.output)
        return
    if status.items:
        show(_lines(session, form, status))
    remark(*_remarks(session, status))


def _remarks(session: Session, status: Status) -> list[str]:
    return status.notes if status.items else [f"No VPAs found in {session.place}.", *status.notes]


async def show_until_stopped(session: Session, form: Form) -> int:
    view = await ClusterView.read(session)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(view.cluster.run())
        tasks.create_task(view.selection.informer.run())
        tasks.create_task(_keep_refreshing(view))
        if sys.stdout.isatty() and not session.options.output:
            await _redraw(session, form, _frames(view, form))
        else:
            await _print_changes(session, form, _frames(view, form))
    return 0


async def _keep_refreshing(view: ClusterView) -> None:
    while True:
        await asyncio.sleep(_USAGE_SECONDS)
        await view.refresh()


async def _frames(view: ClusterView, form: Form) -> AsyncIterator[Status]:
    while True:
        started = time.monotonic()
        yield _status(view, form)
        # In a large cluster the frames come more slowly, so that the watches keep up.
        await asyncio.sleep(max(_FRAME_SECONDS, (time.monotonic() - started) * _REST_PER_SECOND_OF_WORK))


async def _redraw(session: Session, form: Form, frames: AsyncIterator[Status]) -> None:
    with Live(auto_refresh=False) as live:
        async for status in frames:
            lines = _lines(session, form, status) if status.items else []
            lines += [text(note, "dim") for note in _remarks(session, status)]
            live.update(Text("\n").join(lines), refresh=True)


async def _print_changes(session: Session, form: Form, frames: AsyncIterator[Status]) -> None:
    shown = None
    async for status in frames:
        # Where only the updater remembers when a wait began, the deadline moves with the clock.
        news = ([replace(row, until=None) for row in status.items], status.notes)
        if news != shown:
            shown = news
            if session.options.output != "json":
                print("---", flush=True)
            _print(session, form, status)
