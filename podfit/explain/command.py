"""The command line of `podfit explain`."""

import argparse
from collections.abc import Sequence

from podfit.kubectl.options import add_install_namespace, cluster_parser


def _parser() -> argparse.ArgumentParser:
    parser = cluster_parser(
        "explain", "It runs the updater's own planning, with the running updater's settings."
    )
    parser.add_argument("names", nargs=1, metavar="NAME", help="a VPA, or its workload as KIND/NAME")
    add_install_namespace(parser)
    return parser


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)

    from podfit.explain.run import run
    from podfit.kubectl.session import run_in_session

    return run_in_session(options, run)
