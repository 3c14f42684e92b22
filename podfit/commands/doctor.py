"""The command line of `podfit doctor`."""

from typing import Any

import click

from podfit.commands.options import (
    Subcommand,
    all_namespaces_option,
    cluster_options,
    podfit_namespace_option,
)
from podfit.kubectl.options import Options


@click.command(cls=Subcommand)
@cluster_options
@all_namespaces_option
@podfit_namespace_option
def doctor(all_namespaces: bool, **flags: Any) -> int:
    """Check the cluster and the install.

    It changes nothing, and exits with 1 if a check fails. Without -n it looks at all namespaces.
    """
    from podfit.doctor.run import run
    from podfit.kubectl.session import run_in_session

    return run_in_session(Options(all_namespaces=all_namespaces or not flags["namespace"], **flags), run)
