"""The command line of `podfit demo`."""

import click

from podfit.commands.options import Subcommand
from podfit.sandbox import DEFAULT_VERSION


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
