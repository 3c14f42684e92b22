"""The flags that several commands share, which are mostly kubectl's."""

import re
from collections.abc import Awaitable, Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click

from podfit.exit_status import exit_status_of

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

FILE = click.Path(readable=False, path_type=Path)


class Subcommand(click.Command):
    """A command that returns its exit status, and reports a failure in one line."""

    def invoke(self, ctx: click.Context) -> int:
        return exit_status_of(str(self.name), partial(super().invoke, ctx))


def in_session(work: Callable[..., Awaitable[int]], **flags: Any) -> int:
    from podfit.kubectl.session import Options, run_in_session

    return run_in_session(Options(**flags), work)


def names_of(what: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Completes the name of a `context`, `namespace` or `vpa`, given the flags typed so far."""

    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
        from podfit.kubectl.session import Options, look_up

        flags = ("kubeconfig", "context", "namespace", "all_namespaces")
        options = Options(**{flag: ctx.params[flag] for flag in flags if ctx.params.get(flag)})
        return [name for name in look_up(what, options) if name.startswith(typed)]

    return complete


def _namespace(text: str) -> str:
    """The API server answers some other names with a 404, which reads as a missing CRD."""
    if not re.fullmatch("[a-z0-9-]*", text):
        raise ValueError(f"{text!r} is not the name of a namespace")
    return text


def _together(*decorators: Decorator) -> Decorator:
    return lambda function: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), function)


_namespace_option = partial(
    click.option, type=_namespace, default="", metavar="NAMESPACE", shell_complete=names_of("namespace")
)

connection_options = _together(
    click.option(
        "--kubeconfig",
        type=click.Path(readable=False),
        default="",
        metavar="FILE",
        help="By default $KUBECONFIG, else ~/.kube/config.",
    ),
    click.option(
        "--context", default="", shell_complete=names_of("context"), help="The kubeconfig's context to use."
    ),
    _namespace_option("-n", "--namespace", help="By default the context's namespace."),
)
cluster_options = _together(
    connection_options,
    click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print data in this format."),
)
all_namespaces_option = click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
selection_options = _together(
    click.argument("names", nargs=-1, metavar="[NAME | KIND/NAME]...", shell_complete=names_of("vpa")),
    all_namespaces_option,
    click.option("-l", "--selector", default="", help="Only VPAs with these labels: team=shop,tier!=db."),
)
podfit_namespace_option = _namespace_option(
    "--podfit-namespace", help="Where podfit runs. By default it is looked for."
)
