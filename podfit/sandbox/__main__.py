"""`python -m podfit.sandbox KUBECONFIG`: a sandbox that stays up until it is interrupted."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from podfit.sandbox import DEFAULT_VERSION, SandboxError, objects
from podfit.sandbox.cluster import Sandbox, open_sandbox
from podfit.sandbox.processes import cancel_on_signals
from vpa_core.log import configure_logging


@click.command()
@click.argument("kubeconfig", type=click.Path(path_type=Path))
@click.option("--kubernetes-version", "version", default=DEFAULT_VERSION, show_default=True)
@click.option("--audit-log", type=click.Path(path_type=Path), help="Record every write in this file.")
@click.option("--controllers/--no-controllers", default=True, help="Run a controller manager and scheduler.")
@click.option("--simulator/--no-simulator", default=True, help="Simulate kubelets and the metrics API.")
def main(kubeconfig: Path, **options: Any) -> None:
    """Run a local cluster. KUBECONFIG is a new path, which is linked to its kubeconfig once it is ready."""
    if kubeconfig.exists():
        raise click.UsageError(f"{kubeconfig} exists already")
    configure_logging(logging.INFO, as_json=False)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            asyncio.run(_serve(kubeconfig, options))
    except SandboxError as error:
        sys.exit(str(error))


async def _serve(link: Path, options: dict[str, Any]) -> None:
    cancel_on_signals()
    nodes = [objects.node(name, "256", "1Ti", pods=2000) for name in ("node-1", "node-2")]
    async with open_sandbox(nodes, **options) as sandbox:
        with _announced(sandbox, link):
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
