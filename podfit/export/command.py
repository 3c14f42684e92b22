"""The command line of `podfit export`."""

import argparse
from collections.abc import Sequence

from podfit.kubectl.options import add_selection, cluster_parser


def _parser() -> argparse.ArgumentParser:
    parser = cluster_parser(
        "export",
        "Save the output as sizes/kustomization.yaml, and add `components: [sizes]` to your kustomization.",
    )
    add_selection(parser)
    return parser


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)

    from podfit.export.run import run
    from podfit.kubectl.session import run_in_session

    return run_in_session(options, run)
