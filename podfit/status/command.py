"""The command line of `podfit status`."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from podfit.kubectl.options import add_install_namespace, add_selection, cluster_parser


def _parser() -> argparse.ArgumentParser:
    parser = cluster_parser("status", "Amounts are means over a VPA's pods; totals count every pod.")
    add_selection(parser)
    add_install_namespace(parser)
    add = parser.add_argument
    add("-w", "--watch", action="store_true", help="keep the table up to date until Ctrl-C")
    add("--cpu-price", type=_price, metavar="PRICE", help="of one core for an hour, in any currency")
    add("--memory-price", type=_price, metavar="PRICE", help="of one GiB for an hour")
    add("--html", type=Path, metavar="FILE", help="also write a self-contained report with charts")
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if options.watch and options.html:
        parser.error("--watch and --html exclude each other")
    if (options.cpu_price is None) != (options.memory_price is None):
        parser.error("give both --cpu-price and --memory-price; 0 leaves a resource out")

    from podfit.kubectl.session import run_in_session
    from podfit.status.run import run

    return run_in_session(options, run)


def _price(text: str) -> float:
    try:
        price = float(text)
    except ValueError:
        price = math.nan
    if not 0 <= price <= 1e9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a price such as 0.035, with no currency sign")
    return price
