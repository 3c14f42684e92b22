"""Finds the subcommand and imports only that, so that help is instant and each process stays small."""

import importlib
import sys
from collections.abc import Sequence
from typing import NamedTuple

from vpa_core.failure import Fatal


class Command(NamedTuple):
    entry: str
    """`module:function`. The function takes the remaining arguments and returns the exit status."""
    summary: str


COMMANDS = {
    "recommender": Command("podfit.components:recommender", "Turn usage into CPU and memory targets"),
    "updater": Command("podfit.components:updater", "Move running pods to their targets"),
    "admission": Command("podfit.components:admission", "Serve the webhook that sizes and boosts new pods"),
    "run": Command("podfit.components:run", "Run all three components in one process"),
    "demo": Command("podfit.demo.command:main", "Show it all on a local cluster; needs no Docker or root"),
}


def usage() -> str:
    lines = [f"  {name:<13}{command.summary}" for name, command in COMMANDS.items()]
    return "\n".join(
        [
            "podfit: a vertical pod autoscaler for Kubernetes",
            "",
            "Usage: podfit COMMAND [FLAGS]",
            "",
            *lines,
            "",
            "`podfit COMMAND --help` lists a command's flags; `podfit --version` prints the version.",
        ]
    )


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help", "help"):
        print(usage())
        return 0
    if name in ("--version", "version"):
        from importlib.metadata import version

        print(f"podfit {version('podfit')}")
        return 0
    if name not in COMMANDS:
        print(f"podfit: unknown command {name!r}\n\n{usage()}", file=sys.stderr)
        return 2
    return _run(name, rest)


def _run(name: str, arguments: list[str]) -> int:
    module, _, function = COMMANDS[name].entry.partition(":")
    status = 1
    try:
        status = getattr(importlib.import_module(module), function)(arguments)
    except* Fatal as failures:
        print(f"podfit {name}: {_first(failures)}", file=sys.stderr)
    except* KeyboardInterrupt:
        status = 130
    return status


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
