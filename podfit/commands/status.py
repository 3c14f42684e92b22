"""The command line of `podfit status`."""

import contextlib
from functools import partial
from pathlib import Path
from typing import Any

import click

from podfit.commands.options import (
    FILE,
    Subcommand,
    cluster_options,
    podfit_namespace_option,
    selection_options,
)
from podfit.kubectl.options import Options
from vpa_core.api.quantity import CPU, MEMORY


def _price(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 1e9:
            return float(text)
    raise ValueError(f"{text!r} is not a price such as 0.035, with no currency sign")


@click.command(cls=Subcommand)
@cluster_options
@selection_options
@podfit_namespace_option
@click.option("-w", "--watch", is_flag=True, help="Keep the table up to date until Ctrl-C.")
@click.option("--cpu-price", type=_price, metavar="PRICE", help="Of one core for an hour, in any currency.")
@click.option("--memory-price", type=_price, metavar="PRICE", help="Of one GiB for an hour.")
@click.option("--html", type=FILE, metavar="FILE", help="Also write a self-contained report with charts.")
def status(
    watch: bool, cpu_price: float | None, memory_price: float | None, html: Path | None, **flags: Any
) -> int:
    """Show each container's request, target, usage and state.

    Amounts are means over a VPA's pods; totals count every pod.
    """
    prices = {name: price for name, price in ((CPU, cpu_price), (MEMORY, memory_price)) if price is not None}
    if watch and html:
        raise click.UsageError("--watch and --html exclude each other")
    if len(prices) == 1:
        raise click.UsageError("give both --cpu-price and --memory-price; 0 leaves a resource out")

    from podfit.kubectl.session import run_in_session
    from podfit.status.run import show_once, show_until_stopped

    work = (
        partial(show_until_stopped, prices=prices) if watch else partial(show_once, prices=prices, html=html)
    )
    return run_in_session(Options(**flags), work)
