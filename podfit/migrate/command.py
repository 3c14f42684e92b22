"""The command line of `podfit migrate`."""

import argparse
from collections.abc import Sequence

from podfit.kubectl.options import add_selection, cluster_parser


def _parser() -> argparse.ArgumentParser:
    parser = cluster_parser(
        "migrate",
        "It only previews unless given --apply, skips VPAs labelled podfit/migrate=false, "
        "and can be interrupted and run again.",
    )
    add_selection(parser)
    parser.add_argument("--apply", action="store_true", help="make the changes")
    parser.add_argument("--rollback", action="store_true", help="restore the modes that a migration recorded")
    return parser


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)

    from podfit.kubectl.session import run_in_session
    from podfit.migrate.run import run

    return run_in_session(options, run)
