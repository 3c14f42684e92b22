"""One sandbox for a whole pytest run, xdist workers included, started when a test first wants it."""

import os
import sys
import time
from pathlib import Path

import pytest

from podfit.sandbox import DEFAULT_VERSION
from podfit.sandbox.processes import ProcessGroup

DIRECTORY_VARIABLE = "PODFIT_TEST_RUN_DIRECTORY"
VERSION = os.environ.get("PODFIT_TEST_KUBERNETES_VERSION", DEFAULT_VERSION)
START_ON_DEMAND = 'until [ -e wanted ]; do sleep 0.3; done; "$@"; touch exited'


def reserve(config):
    """Runs in pytest's main process, which outlives every worker and so owns the sandbox."""
    processes = ProcessGroup()
    config.add_cleanup(processes.close)
    os.environ[DIRECTORY_VARIABLE] = str(processes.directory)
    sandbox = [sys.executable, "-m", "podfit.sandbox", "kubeconfig", f"--kubernetes-version={VERSION}"]
    processes.start("sandbox", ["/bin/sh", "-c", START_ON_DEMAND, "podfit-tests", *sandbox])


def ends_with_the_run():
    return not os.environ.get("PODFIT_TEST_KUBECONFIG")


def kubeconfig():
    if not ends_with_the_run():
        return Path(os.environ["PODFIT_TEST_KUBECONFIG"]).absolute()
    directory = Path(os.environ[DIRECTORY_VARIABLE])
    (directory / "wanted").touch()
    while not (directory / "kubeconfig").exists():
        if (directory / "exited").exists():
            pytest.fail(
                f"the sandbox did not start:\n{(directory / 'sandbox.log').read_text()}", pytrace=False
            )
        time.sleep(0.1)
    return directory / "kubeconfig"
