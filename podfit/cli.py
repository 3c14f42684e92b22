"""The entry points of `podfit`, `kubectl podfit` and kubectl's completion."""

import sys
from collections.abc import Sequence

from podfit.components import SUMMARIES, serve
from podfit.exit_status import exit_status_of


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    # A component reads its own flags, so it starts without importing click.
    if name in SUMMARIES and {"-h", "--help"}.isdisjoint(rest):
        return exit_status_of(name, lambda: serve(name, rest))

    from podfit.commands.group import run

    return run([name, *rest])


def complete(words: Sequence[str] | None = None) -> int:
    """The program that kubectl asks when it completes `kubectl podfit`."""
    from podfit.commands.completion import answer_kubectl
    from podfit.commands.group import podfit

    answer_kubectl(podfit, sys.argv[1:] if words is None else words)
    return 0
