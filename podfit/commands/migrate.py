"""The command line of `podfit migrate`."""

from functools import partial
from typing import Any

import click

from podfit.commands.options import (
    Subcommand,
    cluster_options,
    selection_options,
)
from podfit.kubectl.options import Options


@click.command(cls=Subcommand)
@cluster_options
@selection_options
@click.option("--apply", is_flag=True, help="Make the changes.")
@click.option("--rollback", is_flag=True, help="Restore the modes that a migration recorded.")
def migrate(apply: bool, rollback: bool, **flags: Any) -> int:
    """Move Auto and Recreate VPAs to InPlaceOrRecreate.

    It only previews unless given --apply, skips VPAs labelled podfit/migrate=false, and can be interrupted
    and run again.
    """
    from podfit.kubectl.session import run_in_session
    from podfit.migrate.run import run

    return run_in_session(Options(**flags), partial(run, apply=apply, rollback=rollback))
