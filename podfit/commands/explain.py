"""The command line of `podfit explain`."""

from typing import Any

import click

from podfit.commands.options import Subcommand, cluster_options, names_of, podfit_namespace_option
from podfit.kubectl.options import Options


@click.command(cls=Subcommand)
@cluster_options
@click.argument("name", shell_complete=names_of("vpa"))
@podfit_namespace_option
def explain(name: str, **flags: Any) -> int:
    """Show how a target came about, and what each pod awaits.

    NAME is a VPA, or its workload as KIND/NAME. This runs the updater's own planning, with the running
    updater's settings.
    """
    from podfit.explain.run import run
    from podfit.kubectl.session import run_in_session

    return run_in_session(Options(names=[name], **flags), run)
