"""`python -m podfit.sandbox KUBECONFIG`: a sandbox that stays up until it is interrupted."""

import argparse
import asyncio
import contextlib
import logging
import sys
from collections.abc import Iterator
from pathlib import Path

from podfit.sandbox import DEFAULT_VERSION, SandboxError, objects
from podfit.sandbox.cluster import Sandbox, open_sandbox
from podfit.sandbox.processes import cancel_on_signals
from vpa_core.log import configure_logging


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m podfit.sandbox", description="Run a local cluster.")
    parser.add_argument("kubeconfig", type=Path, help="a new path, linked to the kubeconfig once it is ready")
    parser.add_argument("--kubernetes-version", default=DEFAULT_VERSION)
    parser.add_argument("--audit-log", type=Path, help="record every write in this file")
    parser.add_argument("--no-controllers", action="store_true", help="no controller manager or scheduler")
    parser.add_argument("--no-simulator", action="store_true", help="no kubelets or metrics API")
    arguments = parser.parse_args()
    if arguments.kubeconfig.exists():
        parser.error(f"{arguments.kubeconfig} exists already")
    configure_logging(logging.INFO, as_json=False)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            asyncio.run(_serve(arguments))
    except SandboxError as error:
        sys.exit(str(error))


async def _serve(arguments: argparse.Namespace) -> None:
    cancel_on_signals()
    async with open_sandbox(
        [objects.node(name, "256", "1Ti", pods=2000) for name in ("node-1", "node-2")],
        version=arguments.kubernetes_version,
        controllers=not arguments.no_controllers,
        simulator=not arguments.no_simulator,
        audit_log=arguments.audit_log,
    ) as sandbox:
        with _announced(sandbox, arguments.kubeconfig):
            await sandbox.control_plane.supervise()


@contextlib.contextmanager
def _announced(sandbox: Sandbox, link: Path) -> Iterator[None]:
    link.unlink(missing_ok=True)  # at most a dangling link, from a sandbox that was killed
    link.symlink_to(sandbox.kubeconfig)
    print(f"Ready: export KUBECONFIG={link.absolute()}\nLogs: {sandbox.processes.directory}", flush=True)
    try:
        yield
    finally:
        link.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
