"""The command line of `podfit export`."""

from typing import Any

import click

from podfit.commands.options import Subcommand, cluster_options, selection_options
from podfit.kubectl.options import Options


@click.command(cls=Subcommand)
@cluster_options
@selection_options
def export(**flags: Any) -> int:
    """Print the targets as kustomize patches.

    Save the output as sizes/kustomization.yaml, and add `components: [sizes]` to your kustomization.
    """
    from podfit.export.run import run
    from podfit.kubectl.session import run_in_session

    return run_in_session(Options(**flags), run)
