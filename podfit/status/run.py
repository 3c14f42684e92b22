"""Shows the status once, or keeps showing it."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator

from msgspec.structs import replace
from rich.live import Live
from rich.text import Text

from podfit.kubectl.output import created, remark, show, show_data, text
from podfit.kubectl.session import Session
from podfit.status import report, table
from podfit.status.figures import Status, summarize
from podfit.survey.cluster_view import ClusterView
from vpa_core.api.quantity import CPU, MEMORY

_FRAME_SECONDS = 1.0
_USAGE_SECONDS = 10.0
_REST_PER_SECOND_OF_WORK = 4


async def run(session: Session) -> int:
    survey = await ClusterView.read(session)
    if session.options.watch:
        await _watch(session, survey)
        return 0
    status = _status(session, survey)
    _print(session, status)
    if path := session.options.html:
        place = session.place if session.namespace else "all namespaces"
        with created(path) as file:
            file.write(report.render(status, place))
        remark(f"Wrote {path}")
    return 0


def _status(session: Session, survey: ClusterView) -> Status:
    options, now = session.options, time.time()
    prices = {} if options.cpu_price is None else {CPU: options.cpu_price, MEMORY: options.memory_price}
    return summarize(survey.assess_all(now), survey.usage, prices, survey.notes(), now)


def _print(session: Session, status: Status) -> None:
    if session.options.output:
        show_data(status, session.options.output)
        return
    if status.items:
        show(table.lines(status, with_namespaces=not session.namespace))
    remark(*_remarks(session, status))


def _remarks(session: Session, status: Status) -> list[str]:
    return status.notes if status.items else [f"No VPAs found in {session.place}.", *status.notes]


async def _watch(session: Session, survey: ClusterView) -> None:
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(survey.cluster.run())
        tasks.create_task(survey.selection.informer.run())
        tasks.create_task(_keep_refreshing(survey))
        if sys.stdout.isatty() and not session.options.output:
            await _redraw(session, survey)
        else:
            await _print_changes(session, survey)


async def _keep_refreshing(survey: ClusterView) -> None:
    while True:
        await asyncio.sleep(_USAGE_SECONDS)
        await survey.refresh()


async def _frames(session: Session, survey: ClusterView) -> AsyncIterator[Status]:
    while True:
        started = time.monotonic()
        yield _status(session, survey)
        # In a large cluster the frames come more slowly, so that the watches keep up.
        await asyncio.sleep(max(_FRAME_SECONDS, (time.monotonic() - started) * _REST_PER_SECOND_OF_WORK))


async def _redraw(session: Session, survey: ClusterView) -> None:
    with Live(auto_refresh=False) as live:
        async for status in _frames(session, survey):
            lines = table.lines(status, with_namespaces=not session.namespace) if status.items else []
            lines += [text(note, "dim") for note in _remarks(session, status)]
            live.update(Text("\n").join(lines), refresh=True)


async def _print_changes(session: Session, survey: ClusterView) -> None:
    shown = None
    async for status in _frames(session, survey):
        # Where only the updater remembers when a wait began, the deadline moves with the clock.
        news = ([replace(row, until=None) for row in status.items], status.notes)
        if news != shown:
            shown = news
            if session.options.output != "json":
                print("---", flush=True)
            _print(session, status)
