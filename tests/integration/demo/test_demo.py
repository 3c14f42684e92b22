import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from podfit.demo.scenes import FALLBACKS
from tests.support.shared_sandbox import VERSION


@pytest.mark.timeout(480)
def test_the_demo_shows_every_step_stays_up_and_leaves_nothing_after_ctrl_c():
    command = [sys.executable, "-m", "podfit", "demo", "--keep", f"--kubernetes-version={VERSION}"]
    demo = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0)
    try:
        output = ""
        for line in demo.stdout:
            output += line
            if "/metrics" in line and "curl" in line:
                break
        assert "Every step was seen" in output, output
        assert "LowConfidence: Not lowered yet" in output, output
        assert output.index("podfit/learning-period") < output.index("resizes blog-"), output
        for scene in FALLBACKS:
            assert re.search(rf"attempts_total +{scene.reason} +1\b", output), output

        kubeconfig = Path(re.search(r"KUBECONFIG=(\S+)", output)[1])
        api_server = yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        ports = [urlsplit(url).port for url in (api_server, re.search(r"curl (\S+)", output)[1])]
        assert all(map(is_listening, ports))
        os.killpg(demo.pid, signal.SIGINT)
        demo.communicate(timeout=60)
    finally:
        demo.kill()
    assert demo.returncode == 0
    assert not any(map(is_listening, ports))
    assert not kubeconfig.parent.exists()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
