"""Reads the usage, replays it on every core, and writes what was asked for."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Final

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from podfit.backtest.csv_files import read_usage, write_requests
from podfit.backtest.replay import Requests, replay
from podfit.backtest.scores import CURRENT, Results, comparison, judge, scope
from podfit.backtest.usage import Workload
from podfit.kubectl.output import created, show_data
from vpa_core.failure import Fatal
from vpa_core.policy.fields import ALGORITHMS, POD_SCOPE

# With fewer, starting a process takes longer than it saves.
_SAMPLES_PER_PROCESS: Final = 20_000
_MOST_PROCESSES: Final = 8


@dataclass(frozen=True)
class Options:
    """The values of the flags, and which of them go together."""

    file: Path | None
    prometheus: str
    prometheus_matchers: str
    prometheus_tenant: str
    namespace: str
    period: int
    step: int
    algorithm: str | None
    scope: str
    resize_budget: int
    output: str
    requests_out: Path | None
    html: Path | None
    plots: int

    def problem(self) -> str | None:
        if bool(self.file) == bool(self.prometheus):
            return "give either FILE or --prometheus URL"
        if self.prometheus and not self.namespace:
            return "--prometheus needs --namespace"
        if self.file and self.namespace:
            return "--namespace goes with --prometheus, not with FILE"
        if self.file and (self.prometheus_matchers or self.prometheus_tenant):
            return "--prometheus-matchers and --prometheus-tenant go with --prometheus, not with FILE"
        if self.prometheus and self.scope == POD_SCOPE:
            return "--scope=pod needs a FILE with the column replica"
        if self.requests_out and not self.algorithm:
            return "--requests-out needs --algorithm=classic or --algorithm=adaptive"
        paths = [os.path.realpath(path) for path in (self.file, self.requests_out, self.html) if path]
        if len(set(paths)) < len(paths):
            return "FILE, --requests-out and --html must be different files"
        for path in filter(None, (self.requests_out, self.html)):
            if not path.parent.is_dir():
                return f"cannot write {path}: there is no folder {path.parent}"
        return None


def run(options: Options) -> None:
    algorithms = [options.algorithm] if options.algorithm else ALGORITHMS
    console, by_pod = Console(stderr=True), options.scope == POD_SCOPE
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Reading", total=None)
        workloads = _read(options, lambda warning: console.print(f"Warning: {warning}", highlight=False))
        if by_pod and not any(workload.replicas for workload in workloads):
            raise Fatal(f"{options.file}: --scope=pod needs the column replica, to tell whose each row is")
        progress.update(task, description="Replaying", total=sum(len(w.times) for w in workloads))
        replays = []
        for index, requests in enumerate(
            replay_all(workloads, algorithms, options.resize_budget, by_pod=by_pod)
        ):
            requested = workloads[index].requested
            replays.append({CURRENT: Requests(*requested), **requests} if requested else requests)
            progress.advance(task, len(workloads[index].times))
        results = judge(workloads, replays)

        progress.update(task, description="Writing")
        if options.requests_out and options.algorithm:
            with created(options.requests_out) as file:
                write_requests(
                    file, workloads, [requests[options.algorithm] for requests in replays], by_pod=by_pod
                )
        if options.html:
            from podfit.backtest.report import render

            source = options.file.name if options.file else f"namespace {options.namespace}"
            page = render(source, workloads, replays, results, options.plots)
            with created(options.html) as file:
                file.write(page)
    if options.output == "json":
        show_data(results, "json")
    else:
        _print_table(results)


def replay_all(
    workloads: Sequence[Workload], algorithms: Sequence[str], budget: int, *, by_pod: bool = False
) -> Iterator[dict[str, Requests]]:
    """In the order of `workloads`."""
    play = partial(replay, algorithms=algorithms, budget=budget, by_pod=by_pod)
    worthwhile = sum(len(workload.times) for workload in workloads) // _SAMPLES_PER_PROCESS
    processes = min(os.cpu_count() or 1, len(workloads), worthwhile, _MOST_PROCESSES)
    if processes < 2:
        yield from map(play, workloads)
        return
    # Forking is unsafe beside the progress bar's thread.
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _end_with_parent) as pool:
        yield from pool.map(play, workloads)


def _end_with_parent() -> None:
    """A worker leaves Ctrl-C to its parent, and would otherwise outlive one that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _read(options: Options, warn: Callable[[str], None]) -> list[Workload]:
    if options.file:
        return read_usage(options.file, warn)
    from podfit.backtest.prometheus import fetch_usage

    given = {
        "address": options.prometheus,
        "matchers": options.prometheus_matchers,
        "tenant": options.prometheus_tenant,
    }
    flags = [f"--prometheus-{name}={value}" for name, value in given.items() if value]
    return asyncio.run(fetch_usage(flags, options.namespace, options.period, options.step))


def _print_table(results: Results) -> None:
    header, *rows = comparison(results.algorithms)
    columns = (Column(title, justify="right" if title else "left") for title in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(highlight=False)
    console.print(scope(results), soft_wrap=True)
    console.print(table)
