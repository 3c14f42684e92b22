"""The `podfit` command, which finds its subcommands and imports only the one that is asked for."""

import importlib
import re

import click

from podfit.commands.completion import register_shells
from podfit.commands.component import ComponentCommand
from podfit.commands.options import connection_options
from podfit.components import SUMMARIES

_MODULES = ("status", "explain", "doctor", "export", "migrate", "completion", "demo", "backtest")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*SUMMARIES, *_MODULES]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in SUMMARIES:
            return ComponentCommand(cmd_name, help=SUMMARIES[cmd_name])
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(importlib.import_module(f"podfit.commands.{cmd_name}"), cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Accepts kubectl's `-o=json`, whose value click would read as `=json`."""
        words: list[str] = []
        for word in args:
            words += word.split("=", 1) if re.match("-[lno]=", word) else [word]
        return super().parse_args(ctx, words)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """As in kubectl, `-n shop status` means `status -n shop`."""
        name, command, rest = super().resolve_command(ctx, args)
        return name, command, [*(f"--{flag}={value}" for flag, value in ctx.params.items() if value), *rest]


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@connection_options
@click.version_option(package_name="podfit", message="podfit %(version)s")
def podfit(**_: str) -> None:
    """A vertical pod autoscaler for Kubernetes. `podfit COMMAND --help` lists a command's flags."""


def run(words: list[str]) -> int:
    if words[0] in ("help", "version"):
        words = [*words[1:2], f"--{words[0]}"]
    register_shells()
    try:
        return int(podfit.main(words, "podfit", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return 130
