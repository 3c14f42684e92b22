"""The command line of `podfit backtest`. It imports the work only after the arguments are read."""

import argparse
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

from recommender.history.tuning import DEFAULT_RESIZE_BUDGET
from vpa_core.api.duration import parse_prometheus_duration
from vpa_core.failure import Fatal
from vpa_core.policy.fields import ALGORITHMS


def main(arguments: Sequence[str]) -> int:
    parser = build_parser()
    options = parser.parse_args(arguments)
    options.algorithms = [options.algorithm] if options.algorithm else list(ALGORITHMS)
    if problem := _problem(options):
        parser.error(problem)
    if options.html and not importlib.util.find_spec("matplotlib"):
        raise Fatal("--html needs matplotlib: in podfit's folder, pip install '.[report]'")

    from podfit.backtest.run import run

    run(options)
    return 0


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="podfit backtest",
        description="Replay past usage through podfit's algorithms, and compare what they would request.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="a CSV or gzipped CSV with columns workload,timestamp_s,cpu_millicores,memory_bytes",
    )
    add("--prometheus", metavar="URL", help="read cAdvisor's series from this server instead")
    add("-n", "--namespace", help="the namespace to read from Prometheus")
    add("--period", type=_seconds, default="7d", help="how far back to read from Prometheus (default 7d)")
    add("--step", type=_seconds, default="5m", help="the time between Prometheus samples (default 5m)")
    add("--algorithm", choices=ALGORITHMS, help="replay only this one (default both)")
    add(
        "--resize-budget",
        type=_count,
        default=DEFAULT_RESIZE_BUDGET,
        metavar="N",
        help="adaptive resizes in any 24 hours (default %(default)s)",
    )
    add("-o", "--output", choices=("table", "json"), default="table", help="how to print the scores")
    add("--requests-out", type=Path, metavar="FILE", help="write one algorithm's requests as CSV")
    add("--html", type=Path, metavar="FILE", help="write a report that plots usage against requests")
    add("--plots", type=_count, default=20, metavar="N", help="workloads that the report plots (default 20)")
    return parser


def _problem(options: argparse.Namespace) -> str | None:
    if (options.file is None) == (options.prometheus is None):
        return "give either FILE or --prometheus URL"
    if options.prometheus is not None and not options.namespace:
        return "--prometheus needs --namespace"
    if options.file and options.namespace:
        return "--namespace goes with --prometheus, not with FILE"
    if options.requests_out and not options.algorithm:
        return "--requests-out needs --algorithm=classic or --algorithm=adaptive"
    paths = [os.path.realpath(path) for path in (options.file, options.requests_out, options.html) if path]
    if len(set(paths)) < len(paths):
        return "FILE, --requests-out and --html must be different files"
    for path in filter(None, (options.requests_out, options.html)):
        if not path.parent.is_dir():
            return f"cannot write {path}: there is no folder {path.parent}"
    return None


def _seconds(text: str) -> int:
    try:
        seconds = parse_prometheus_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if not 1 <= seconds <= 10**9:
        raise argparse.ArgumentTypeError(f"{text!r} must be from 1s to 30y")
    return int(seconds)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
