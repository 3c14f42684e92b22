"""`podfit completion`, and the adapters between click's completion and the shells and kubectl."""

import re
import shlex
from collections.abc import Sequence

import click
from click import shell_completion
from click.shell_completion import CompletionItem, ShellComplete

from podfit.commands.options import Subcommand

# The last line of an answer, as kubectl expects it from a plugin.
_OFFER_FILES, _NO_FILES = ":0", ":4"


class _WholeWord(ShellComplete):
    """Completes `--output=y` to `--output=yaml`. click offers only `yaml`, which would replace the flag."""

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem[str]]:
        items = super().get_completions(args, incomplete)
        if flag := re.match("-[^=]*=", incomplete):
            return [CompletionItem(flag[0] + item.value, item.type) for item in items]
        return items


class _Zsh(_WholeWord, shell_completion.ZshComplete):
    source_template = shell_completion.ZshComplete.source_template.replace(
        "_path_files -f", "compset -P '-*='; _path_files -f"
    )


class _Fish(_WholeWord, shell_completion.FishComplete):
    pass


class _Bash(shell_completion.BashComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem[str]]:
        """Joins the words that bash has split at `=` and `:`, as in `--context=arn:aws:eks`."""
        line = re.sub(" ([=:]) ", r"\1", shlex.join(args)).removesuffix(" =")
        return super().get_completions(shlex.split(line), incomplete)


_SHELLS = {"bash": _Bash, "zsh": _Zsh, "fish": _Fish}


def register_shells() -> None:
    for shell in _SHELLS.values():
        shell_completion.add_completion_class(shell)


def answer_kubectl(root: click.Command, words: Sequence[str]) -> None:
    """`words` follow `kubectl podfit`, and the last is the one being typed."""
    *before, typed = words or [""]
    items = _WholeWord(root, {}, "podfit", "").get_completions(before, typed)
    values = [item.value for item in items if item.type == "plain"]
    print(*values, _OFFER_FILES if len(values) < len(items) else _NO_FILES, sep="\n")


@click.command(cls=Subcommand)
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a completion script for bash, zsh or fish.

    \b
    In bash or zsh: source <(podfit completion SHELL)
    In fish:        podfit completion fish | source
    """
    print(_SHELLS[shell](ctx.find_root().command, {}, "podfit", "_PODFIT_COMPLETE").source())
