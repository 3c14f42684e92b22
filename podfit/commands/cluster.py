"""The commands that work on a cluster: status, explain, doctor, export and migrate."""

import contextlib
from functools import partial
from pathlib import Path
from typing import Any

import click

from podfit.commands.options import (
    FILE,
    Subcommand,
    all_namespaces_option,
    cluster_options,
    in_session,
    names_of,
    podfit_namespace_option,
    selection_options,
)
from vpa_core.api.quantity import CPU, MEMORY

_ORDERS = (
    "name",
    *(f"{what}-{kind}" for kind in ("saved", "possible") for what in (CPU, MEMORY, "cost")),
    "harm",
)


def _price(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 1e9:
            return float(text)
    raise ValueError(f"{text!r} is not a price such as 0.035, with no currency sign")


@click.command(cls=Subcommand)
@cluster_options
@selection_options
@podfit_namespace_option
@click.option("-w", "--watch", is_flag=True, help="Keep the table up to date until Ctrl-C.")
@click.option("--cpu-price", type=_price, metavar="PRICE", help="Of one core for an hour, in any currency.")
@click.option("--memory-price", type=_price, metavar="PRICE", help="Of one GiB for an hour.")
@click.option("--html", type=FILE, metavar="FILE", help="Also write a self-contained report with charts.")
@click.option("--by-namespace", is_flag=True, help="Show one line of savings and harm for each namespace.")
@click.option(
    "--sort-by",
    type=click.Choice(_ORDERS),
    default="name",
    metavar="ORDER",
    help=f"The largest first: {', '.join(_ORDERS[1:])}. By default by name.",
)
def status(
    watch: bool,
    by_namespace: bool,
    sort_by: str,
    cpu_price: float | None,
    memory_price: float | None,
    html: Path | None,
    **flags: Any,
) -> int:
    """Show each container's request, target, usage and state, and what is saved.

    Amounts are means over a VPA's pods; totals count every pod.
    """
    prices = {name: price for name, price in ((CPU, cpu_price), (MEMORY, memory_price)) if price is not None}
    if watch and html:
        raise click.UsageError("--watch and --html exclude each other")
    if len(prices) == 1:
        raise click.UsageError("give both --cpu-price and --memory-price; 0 leaves a resource out")
    if sort_by.startswith("cost") and not prices:
        raise click.UsageError(f"--sort-by={sort_by} needs --cpu-price and --memory-price")

    from podfit.status.run import Form, show_once, show_until_stopped

    form = Form(prices, sort_by, by_namespace)
    if watch:
        return in_session(partial(show_until_stopped, form=form), **flags)
    return in_session(partial(show_once, form=form, html=html), **flags)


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

    return in_session(run, names=[name], **flags)


@click.command(cls=Subcommand)
@cluster_options
@all_namespaces_option
@podfit_namespace_option
def doctor(all_namespaces: bool, **flags: Any) -> int:
    """Check the cluster and the install.

    It changes nothing, and exits with 1 if a check fails. Without -n it looks at all namespaces.
    """
    from podfit.doctor.run import run

    return in_session(run, all_namespaces=all_namespaces or not flags["namespace"], **flags)


@click.command(cls=Subcommand)
@cluster_options
@selection_options
def export(**flags: Any) -> int:
    """Print the targets as kustomize patches.

    Save the output as sizes/kustomization.yaml, and add `components: [sizes]` to your kustomization.
    """
    from podfit.export.run import run

    return in_session(run, **flags)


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
    from podfit.migrate.run import run

    return in_session(partial(run, apply=apply, rollback=rollback), **flags)
