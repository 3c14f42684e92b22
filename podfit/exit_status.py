"""Turns the ways in which a command can end into an exit status."""

import os
import sys
from collections.abc import Callable

from vpa_core.failure import Fatal, first_of
from vpa_core.terminal import harmless


def exit_status_of(command: str, work: Callable[[], int | None]) -> int:
    status = 1
    try:
        status = work() or 0
    except* Fatal as failures:
        lines = f"podfit {command}: {first_of(failures)}".split("\n")
        print(*map(harmless, lines), sep="\n", file=sys.stderr)
    except* KeyboardInterrupt:
        status = 130
    except* BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Without this, the last flush would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status
