"""The commands that need no cluster: demo and backtest."""

import importlib.util
from typing import Any

import click

from podfit.commands.options import FILE, Subcommand, names_of
from podfit.sandbox import DEFAULT_VERSION
from vpa_core.api.duration import parse_prometheus_duration
from vpa_core.failure import Fatal
from vpa_core.policy.fields import ALGORITHMS, DEFAULT_RESIZE_BUDGET


def _duration(text: str) -> int:
    seconds = parse_prometheus_duration(text)
    if not 1 <= seconds <= 10**9:
        raise ValueError(f"{text!r} must be from 1s to 30y")
    return int(seconds)


@click.command(cls=Subcommand)
@click.option("--keep", is_flag=True, help="Print the kubeconfig at the end, and stay up until Ctrl-C.")
@click.option("--kubernetes-version", default=DEFAULT_VERSION, show_default=True, metavar="VERSION")
def demo(keep: bool, kubernetes_version: str) -> int:
    """Show it all on a local cluster; needs no Docker or root.

    Watch podfit boost, learn, resize and fall back, on a real Kubernetes control plane with simulated nodes.
    It takes about a minute.
    """
    from rich.console import Console

    from podfit.demo.show import run_demo

    return run_demo(Console(highlight=False), kubernetes_version, keep=keep)


@click.command(cls=Subcommand)
@click.argument("file", type=FILE, required=False)
@click.option("--prometheus", default="", metavar="URL", help="Read cAdvisor's series from this server.")
@click.option(
    "--prometheus-matchers",
    default="",
    metavar="MATCHERS",
    help='Pick one cluster from a store of several, such as cluster="prod".',
)
@click.option("--prometheus-tenant", default="", metavar="TENANT", help="The tenant in Mimir or Cortex.")
@click.option(
    "-n",
    "--namespace",
    default="",
    shell_complete=names_of("namespace"),
    help="The namespace to read from Prometheus.",
)
@click.option(
    "--period",
    type=_duration,
    default="7d",
    show_default=True,
    metavar="DURATION",
    help="How far back to read from Prometheus.",
)
@click.option(
    "--step",
    type=_duration,
    default="5m",
    show_default=True,
    metavar="DURATION",
    help="The time between Prometheus samples.",
)
@click.option("--algorithm", type=click.Choice(ALGORITHMS), help="Replay only this one.")
@click.option(
    "--scope",
    type=click.Choice(["workload", "pod"]),
    default="workload",
    show_default=True,
    help="With pod, size each replica apart. FILE then needs the column replica.",
)
@click.option(
    "--resize-budget",
    type=click.IntRange(1),
    default=DEFAULT_RESIZE_BUDGET,
    show_default=True,
    metavar="N",
    help="Adaptive resizes in any 24 hours.",
)
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table", help="How to print.")
@click.option("--requests-out", type=FILE, metavar="FILE", help="Write one algorithm's requests as CSV.")
@click.option("--html", type=FILE, metavar="FILE", help="Write a report that plots usage against requests.")
@click.option(
    "--plots",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    metavar="N",
    help="How many workloads to plot.",
)
def backtest(**flags: Any) -> None:
    """Replay past usage through both algorithms.

    FILE is a CSV or gzipped CSV with the columns workload,timestamp_s,cpu_millicores,memory_bytes.
    """
    from podfit.backtest.run import Options, run

    options = Options(**flags)
    if problem := options.problem():
        raise click.UsageError(problem)
    if options.html and not importlib.util.find_spec("matplotlib"):
        raise Fatal("--html needs matplotlib: in podfit's folder, pip install '.[report]'")
    run(options)
