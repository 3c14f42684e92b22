"""The commands that stop podfit or undo its work: pause, resume, restore and pre-uninstall."""

from functools import partial
from typing import Any

import click

from podfit.commands.options import (
    Subcommand,
    cluster_options,
    connection_options,
    in_session,
    podfit_namespace_option,
    selection_options,
)
from vpa_core.api.duration import parse_prometheus_duration
from vpa_core.policy.pause import LONGEST_REASON

_LONGEST_SECONDS = 365 * 86400


def _duration(text: str) -> float:
    seconds = parse_prometheus_duration(text)
    if not 1 <= seconds <= _LONGEST_SECONDS:
        raise ValueError(f"{text!r} is not between 1s and 365d")
    return seconds


def _reason(text: str) -> str:
    if len(text) > LONGEST_REASON or not text.isprintable():
        raise ValueError(f"it has to be one line of at most {LONGEST_REASON} characters")
    return text


_each_vpa_option = click.option(
    "--all", "each_vpa", is_flag=True, help="Act on each VPA, and not on the Namespace or the cluster."
)
_reason_option = partial(
    click.option, "--reason", type=_reason, metavar="TEXT", help="Why it is paused, for `status` to show."
)


@click.command(cls=Subcommand)
@cluster_options
@selection_options
@_each_vpa_option
@_reason_option(default="")
@click.option("--for", "seconds", type=_duration, metavar="DURATION", help="Resume by itself, as after 2h.")
@podfit_namespace_option
def pause(each_vpa: bool, reason: str, seconds: float | None, **flags: Any) -> int:
    """Stop resizing and evicting pods, and sizing new ones.

    With no NAME or selector it pauses the namespace, or with -A the cluster. Learning and startup boosts
    go on, and harm is still undone.
    """
    from podfit.pause import run

    return in_session(partial(run.pause, each_vpa=each_vpa, reason=reason, seconds=seconds), **flags)


@click.command(cls=Subcommand)
@cluster_options
@selection_options
@_each_vpa_option
@podfit_namespace_option
def resume(each_vpa: bool, **flags: Any) -> int:
    """End a pause.

    It selects as `pause` does, and names the VPAs that another pause still holds. With -A it also ends a
    pause of shrinks.
    """
    from podfit.pause import run

    return in_session(partial(run.resume, each_vpa=each_vpa), **flags)


@click.command(cls=Subcommand)
@cluster_options
@selection_options
@_each_vpa_option
@click.option("--apply", is_flag=True, help="Make the changes.")
@click.option("--evict", is_flag=True, help="Replace the pods that cannot be restored in place.")
@_reason_option(default="its pods were restored")
@click.option(
    "--timeout",
    type=_duration,
    default="2m",
    metavar="DURATION",
    help="How long to wait for the kubelets, and for each replacement. The default is 2m.",
)
@podfit_namespace_option
def restore(each_vpa: bool, apply: bool, evict: bool, reason: str, timeout: float, **flags: Any) -> int:
    """Pause, and return pods to their submitted sizes in place.

    It only previews unless given --apply, restarts nothing, and needs no running podfit. With --apply it
    exits with 1 unless every pod is restored, and can be interrupted and run again.
    """
    from podfit.restore.run import run

    work = partial(run, apply=apply, evict=evict, each_vpa=each_vpa, reason=reason, timeout=timeout)
    return in_session(work, **flags)


@click.command("pre-uninstall", cls=Subcommand)
@connection_options
@click.option("--release", default="", metavar="NAME", help="Only this Helm release.")
def pre_uninstall(release: str, **flags: Any) -> int:
    """Stop the podfit in a namespace, and end its boosts.

    `helm uninstall` runs this by itself. It removes the webhook, scales podfit's Deployments to zero so
    that history is saved, and shrinks the pods that are boosted or too large for any node.
    """
    from podfit.restore.pre_uninstall import run

    return in_session(partial(run, release=release), **flags)
