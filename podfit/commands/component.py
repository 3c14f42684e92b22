"""Help and completion for the components' commands, made from their settings."""

import click

from podfit.commands.options import FILE
from podfit.components import serve, settings_class_of
from podfit.exit_status import exit_status_of


class ComponentCommand(click.Command):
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
