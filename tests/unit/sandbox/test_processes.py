import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from podfit.sandbox.processes import free_port

# The child holds a connection to the test, which closes when it dies, even if nobody reaps it.
OWNER = """
import signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)
from podfit.sandbox.processes import ProcessGroup
with ProcessGroup() as group:
    child = f"import socket; socket.create_connection(('127.0.0.1', {sys.argv[1]})).recv(1)"
    group.start("child", [sys.executable, "-c", child])
    print(group.directory, flush=True)
    time.sleep(300)
"""


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_owner(signal_number):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", OWNER, str(listener.getsockname()[1])]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as owner:
            directory = Path(owner.stdout.readline().strip())
            child, _ = listener.accept()
            assert directory.is_dir()
            os.killpg(owner.pid, signal_number)
        with child:
            child.settimeout(60)
            assert child.recv(1) == b""
    assert not directory.exists()


def test_ports_are_not_handed_out_twice_and_can_be_bound():
    ports = [free_port() for _ in range(300)]
    assert len(set(ports)) == len(ports)
    socket.create_server(("127.0.0.1", ports[0])).close()
