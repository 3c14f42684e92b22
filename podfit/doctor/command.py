"""The command line of `podfit doctor`."""

import argparse
from collections.abc import Sequence

from podfit.kubectl.options import add_install_namespace, cluster_parser


def _parser() -> argparse.ArgumentParser:
    parser = cluster_parser(
        "doctor",
        "It changes nothing, and exits with 1 if a check fails. Without -n it looks at all namespaces.",
    )
    parser.add_argument("-A", "--all-namespaces", action="store_true", help="look at every namespace's VPAs")
    add_install_namespace(parser)
    return parser


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    options.all_namespaces = options.all_namespaces or not options.namespace

    from podfit.doctor.run import run
    from podfit.kubectl.session import run_in_session

    return run_in_session(options, run)
