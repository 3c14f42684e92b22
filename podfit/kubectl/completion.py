"""Shell completion. The scripts only ask `podfit __complete`, so they never go out of date."""

import argparse
import contextlib
import io
import re
from collections.abc import Sequence

from podfit import cli

_SCRIPTS = {
    "bash": r"""_podfit() {
    local words line=${COMP_LINE:0:COMP_POINT} answers
    read -ra words <<< "$line"
    [[ $line == *" " ]] && words+=("")
    answers=$(podfit __complete "${words[@]:1}" 2>/dev/null)
    COMPREPLY=($(grep -v '^:' <<< "$answers"))
    [[ $COMP_WORDBREAKS == *=* ]] && COMPREPLY=("${COMPREPLY[@]#*=}")
    [[ $answers == *:0 ]] && compopt -o default
}
complete -F _podfit podfit""",
    "zsh": r"""#compdef podfit
_podfit() {
    local -a answers=(${(f)"$(podfit __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    if [[ $answers[-1] == :0 ]]; then
        compset -P '*='
        _files
    else
        compadd -- ${answers:#:*}
    fi
}
if [[ $funcstack[1] == _podfit ]]; then _podfit "$@"; else compdef _podfit podfit; fi""",
    "fish": r"""function __podfit_complete
    set -l current (commandline -ct)
    set -l answers (podfit __complete (commandline -opc)[2..] "$current" 2>/dev/null)
    if test "$answers[-1]" = :0
        __fish_complete_path "$current"
    else
        string match -v ':*' -- $answers
    end
end
complete -c podfit -f -a '(__podfit_complete)'""",
}
# The last line of an answer, as kubectl expects it from a plugin.
_OFFER_FILES, _NO_FILES = ":0", ":4"
_FLAG = re.compile(r"(?:^  |, )(--?[A-Za-z][\w-]*)(?:[ =]([A-Z]+\b|\{[^}]*\}|(?<==)\w+))?")
_LOOKED_UP = {
    "-n": "namespace",
    "--namespace": "namespace",
    "--podfit-namespace": "namespace",
    "--context": "context",
}
_TAKE_VPAS = ("status", "explain", "export", "migrate")


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="podfit completion",
        description=f"{cli.COMMANDS['completion'].summary}. "
        "In bash or zsh: source <(podfit completion SHELL). In fish: podfit completion fish | source.",
    )
    parser.add_argument("shell", choices=_SCRIPTS)
    print(_SCRIPTS[parser.parse_args(arguments).shell])
    return 0


def answer(words: Sequence[str]) -> int:
    """`words` follow `podfit`, and the last is the one being typed."""
    *before, current = words or [""]
    prefix = ""
    if current.startswith("-") and "=" in current:
        flag, _, current = current.partition("=")
        before, prefix = [*before, flag], f"{flag}="
    candidates = _candidates(before, current)
    for candidate in candidates or ():
        if candidate.startswith(current):
            print(prefix + candidate)
    print(_OFFER_FILES if candidates is None else _NO_FILES)
    return 0


def _candidates(before: list[str], current: str) -> list[str] | None:
    """None for file names."""
    previous = before[-1] if before else ""
    command, *arguments = cli.command_first(before) or [""]
    if command not in cli.COMMANDS:
        if previous in _LOOKED_UP:
            return _look_up(_LOOKED_UP[previous], before[:-1])
        if previous == "--kubeconfig":
            return None
        return list(cli.COMMANDS) if command.startswith("-") or not command else []
    flags = _flags_of(command)
    value = flags.get(previous, "")
    if value.startswith("{"):
        return value.strip("{}").split(",")
    if value and previous in _LOOKED_UP:
        return _look_up(_LOOKED_UP[previous], before[:-1])
    if value:
        return None if value in ("FILE", "string") else []
    if current.startswith("-"):
        return [flag for flag in flags if flag.startswith("--")]
    if command == "completion":
        return list(_SCRIPTS)
    return _look_up("vpa", arguments) if command in _TAKE_VPAS else None


def _flags_of(command: str) -> dict[str, str]:
    """What each flag's value is called. Help is the one description that every command has."""
    help_text = io.StringIO()
    with contextlib.redirect_stdout(help_text), contextlib.suppress(SystemExit):
        cli.main([command, "--help"])
    flags: dict[str, str] = {}
    for line in help_text.getvalue().splitlines():
        if line.startswith("  -"):
            spellings = _FLAG.findall("  " + line.strip().partition("  ")[0])
            flags |= {name: spellings[-1][1] for name, _ in spellings}
    return flags


def _look_up(what: str, arguments: list[str]) -> list[str]:
    from podfit.kubectl.names import look_up

    return look_up(what, arguments)
