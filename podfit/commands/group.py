"""The `podfit` command, which gathers the subcommands."""

import re

import click

from podfit.commands.brakes import pause, pre_uninstall, restore, resume
from podfit.commands.cluster import doctor, explain, export, migrate, status
from podfit.commands.completion import completion, register_shells
from podfit.commands.local import backtest, demo
from podfit.commands.options import FILE, connection_options
from podfit.components import SUMMARIES, serve, settings_class_of
from podfit.exit_status import exit_status_of


class _ComponentCommand(click.Command):
    """Leaves the arguments to the component, because click cannot read Go's flags, such as `-v=4`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = args
        return []

    def invoke(self, ctx: click.Context) -> int:
        from vpa_core.runtime.flags import format_help

        name, arguments = str(self.name), ctx.meta["arguments"]
        if {"-h", "--help"}.isdisjoint(arguments):
            return exit_status_of(name, lambda: serve(name, arguments))
        click.echo(f"Usage: podfit {name} [FLAGS]\n\n{self.help}\n{format_help(settings_class_of(name))}")
        return 0

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        from vpa_core.runtime.flags import describe_flags

        return [
            click.Option([flag.name], is_flag=True)
            if flag.syntax == "bool"
            else click.Option([flag.name], type=FILE if flag.syntax == "string" else str)
            for flag in describe_flags(settings_class_of(str(self.name)))
            if not flag.is_inert
        ]


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order given, not by name."""
        return list(self.commands)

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


_COMPONENTS = [_ComponentCommand(name, help=summary) for name, summary in SUMMARIES.items()]
_BRAKES = [pause, resume, restore, pre_uninstall]
_COMMANDS = [*_COMPONENTS, status, explain, doctor, export, migrate, *_BRAKES, completion, demo, backtest]
_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


@click.group(cls=_Group, commands=_COMMANDS, context_settings=_SETTINGS)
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
