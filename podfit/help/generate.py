"""Writes the stored help from the settings classes. Run by `make manifests`."""

from podfit.cli import COMMANDS
from podfit.components import settings_class_of
from podfit.help import STORED, path_of
from vpa_core.runtime.flags import format_help


def help_of(command: str) -> str:
    flags = format_help(settings_class_of(command))
    return f"Usage: podfit {command} [FLAGS]\n\n{COMMANDS[command].summary}.\n{flags}\n"


if __name__ == "__main__":
    for name in STORED:
        path_of(name).write_text(help_of(name), encoding="utf-8")
