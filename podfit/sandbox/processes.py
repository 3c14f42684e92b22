"""Child processes and a scratch directory that cannot outlive their owner, however it dies."""

import asyncio
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

# The keeper leads the children's process group and reads a pipe that only the owner holds. The kernel
# closes that pipe even after SIGKILL. Being in a group of their own, the children never see Ctrl-C.
KEEPER = 'read _; rm -rf -- "$1"; kill -s KILL 0'


class ProcessGroup:
    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="podfit-"))
        self._keeper = subprocess.Popen(
            ["/bin/sh", "-c", KEEPER, "podfit-keeper", self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._children: list[subprocess.Popen[bytes]] = []

    def start(
        self, name: str, command: Sequence[str | Path], environment: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        with self.log_path(name).open("ab") as log:
            child = subprocess.Popen(
                command,
                cwd=self.directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                process_group=self._keeper.pid,
            )
        self._children.append(child)
        return child

    def log_path(self, name: str) -> Path:
        return self.directory / f"{name}.log"

    def log_tail(self, name: str, lines: int = 10) -> str:
        return "\n".join(self.log_path(name).read_text(errors="replace").splitlines()[-lines:])

    def close(self) -> None:
        for child in self._children:
            child.kill()
        for child in self._children:
            child.wait()
        self._keeper.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def cancel_on_signals() -> None:
    """Makes Ctrl-C and SIGTERM cancel the calling task, so that it cleans up before the process exits."""
    task = asyncio.current_task()
    assert task is not None
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, task.cancel)


def free_port() -> int:
    """A loopback port that the kernel will give to nobody else for the next minute.

    Closing a connection from the server's side leaves its port in TIME_WAIT. Such a port is not handed
    out as a free one, but a server that asks for it with SO_REUSEADDR, as all of ours do, gets it.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        port: int = listener.getsockname()[1]
        return port
