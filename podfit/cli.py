"""Finds the subcommand and imports only that, so that help is instant and each process stays small."""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from vpa_core.failure import Fatal, first_of


class Command(NamedTuple):
    entry: str
    """`module:function`. The function takes the remaining arguments and returns the exit status."""
    summary: str


COMMANDS = {
    "recommender": Command("podfit.components:recommender", "Turn usage into CPU and memory targets"),
    "updater": Command("podfit.components:updater", "Move running pods to their targets"),
    "admission": Command("podfit.components:admission", "Serve the webhook that sizes and boosts new pods"),
    "run": Command("podfit.components:run", "Run all three components in one process"),
    "status": Command("podfit.status.command:main", "Show each container's request, target, usage and state"),
    "explain": Command(
        "podfit.explain.command:main", "Show how a target came about, and what each pod awaits"
    ),
    "doctor": Command("podfit.doctor.command:main", "Check the cluster and the install"),
    "export": Command("podfit.export.command:main", "Print the targets as kustomize patches"),
    "migrate": Command("podfit.migrate.command:main", "Move Auto and Recreate VPAs to InPlaceOrRecreate"),
    "completion": Command(
        "podfit.kubectl.completion:main", "Print a completion script for bash, zsh or fish"
    ),
    "demo": Command("podfit.demo.command:main", "Show it all on a local cluster; needs no Docker or root"),
    "backtest": Command("podfit.backtest.command:main", "Replay past usage through both algorithms"),
}
_LEADING_FLAGS = ("-n", "--namespace", "--context", "--kubeconfig")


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
    name, *rest = command_first(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name == "help" and rest:
        name, rest = rest[0], ["--help"]
    if name in ("-h", "--help", "help"):
        print(usage())
        return 0
    if name in ("--version", "version"):
        from importlib.metadata import version

        print(f"podfit {version('podfit')}")
        return 0
    if name == "__complete":
        return complete(rest)
    if name not in COMMANDS:
        print(f"podfit: unknown command {name!r}\n\n{usage()}", file=sys.stderr)
        return 2
    return _run(name, rest)


def complete(words: Sequence[str] | None = None) -> int:
    """Also a program of its own, which kubectl asks when it completes `kubectl podfit`."""
    from podfit.kubectl.completion import answer

    return answer(sys.argv[1:] if words is None else words)


def command_first(arguments: Sequence[str]) -> Sequence[str]:
    """As in kubectl, `-n shop status` means `status -n shop`."""
    index = 0
    while index < len(arguments) and arguments[index].partition("=")[0] in _LEADING_FLAGS:
        index += 1 if "=" in arguments[index] else 2
    return [*arguments[index:], *arguments[:index]]


def _run(name: str, arguments: list[str]) -> int:
    module, _, function = COMMANDS[name].entry.partition(":")
    status = 1
    try:
        status = getattr(importlib.import_module(module), function)(arguments)
    except* Fatal as failures:
        print(f"podfit {name}: {first_of(failures)}", file=sys.stderr)
    except* KeyboardInterrupt:
        status = 130
    except* BrokenPipeError:
        # The reader, such as `head`, has had enough. Without this, the last flush would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status
