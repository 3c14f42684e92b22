"""Finds etcd and the Kubernetes servers, fetching them from conda-forge the first time."""

import fcntl
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from podfit.sandbox import DEFAULT_VERSION, SandboxError

ETCD_VERSION = "3.4.16"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")


async def find_binaries(version: str = DEFAULT_VERSION) -> Path:
    """The directory that holds PROGRAMS."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        return _checked(Path(assets))
    packages = [f"kubernetes-server=={version}", f"etcd=={ETCD_VERSION}"]
    try:
        return await install(f"kubernetes-{version}", packages)
    except SandboxError as error:
        advice = f"Or point KUBEBUILDER_ASSETS at a directory with {', '.join(PROGRAMS)}."
        raise SandboxError(f"{error}\n{advice}") from error


async def install(name: str, packages: Sequence[str]) -> Path:
    """The directory that holds these conda-forge packages' programs, cached under `name`."""
    cache = _cache_directory()
    prefix = cache / name
    complete = prefix / ".complete"
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            await _fetch(packages, prefix, cache / "downloads")
            complete.touch()
    return prefix / "bin"


def _checked(assets: Path) -> Path:
    missing = [program for program in PROGRAMS if not (assets / program).is_file()]
    if missing:
        raise SandboxError(
            f"KUBEBUILDER_ASSETS={assets} lacks {', '.join(missing)}. "
            "Add them, or unset the variable to fetch everything from conda-forge."
        )
    return assets.absolute()


def _cache_directory() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "podfit"
    try:
        cache.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SandboxError(f"Cannot make {cache} ({error.strerror}). Set XDG_CACHE_HOME.") from error
    return cache


async def _fetch(packages: Sequence[str], prefix: Path, downloads: Path) -> None:
    wanted = " and ".join(packages)
    try:
        import rattler
        from rattler import exceptions
    except ImportError as error:
        raise SandboxError(f"Fetching {wanted} needs the demo extra: pip install '.[demo]'.") from error

    print(f"Fetching {wanted} from conda-forge into {prefix} (once)", file=sys.stderr)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)
    except (exceptions.GatewayError, exceptions.SolverError, exceptions.InstallerError) as error:
        raise SandboxError(f"Could not fetch {wanted} from conda-forge: {str(error).strip()}") from error
