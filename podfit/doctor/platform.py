"""Checks of what the cluster offers."""

from collections.abc import AsyncIterator
from functools import reduce
from typing import Any

from podfit.doctor.check import Install, Result, failed, ok, warning
from podfit.kubectl.session import Session
from vpa_core.api.vpa import UpdateMode
from vpa_core.cluster.capabilities import read_server_version
from vpa_core.cluster.lookups import ApiResources
from vpa_core.kube import kinds
from vpa_core.kube.client import Page
from vpa_core.kube.errors import ApiError
from vpa_core.kube.kinds import Kind, discovery_path
from vpa_core.sizing.platform import RESIZE

_CRD = Kind(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False
)
_INSTALL_CRDS = "Run: kubectl apply --server-side -f deploy/crds"


async def server_version(session: Session, _: Install) -> AsyncIterator[Result]:
    version = await read_server_version(session.client)
    name = "Kubernetes {}.{}".format(*version)
    if version >= RESIZE:
        yield ok(name)
    else:
        advice = "Upgrade the cluster. Until then, use modes Off, Initial or Recreate."
        yield failed(f"{name} is older than 1.33", advice)


async def resize_support(session: Session, _: Install) -> AsyncIterator[Result]:
    if "pods/resize" in await _served(session, kinds.POD):
        yield ok("the API server offers pods/resize")
    else:
        yield failed(
            "the API server does not offer pods/resize, so no pod is resized in place and no boost can end",
            "Turn on the feature gate InPlacePodVerticalScaling on the control plane and on every kubelet.",
        )


async def crds(session: Session, _: Install) -> AsyncIterator[Result]:
    served = await _served(session, kinds.VPA)
    needed = (kinds.VPA.plural, f"{kinds.VPA.plural}/status", kinds.CHECKPOINT.plural)
    if missing := [name for name in needed if name not in served]:
        yield failed(f"{kinds.VPA.api_version} does not serve {', '.join(missing)}", _INSTALL_CRDS)
        return
    try:
        crd = await session.client.get(_CRD.path(name=str(kinds.VPA)), dict[str, Any])
    except ApiError as error:
        if not error.is_unauthorized:
            raise
        yield ok("both are served; you may not read them, so their age is unknown")
        return
    schemas = {version["name"]: version["schema"]["openAPIV3Schema"] for version in crd["spec"]["versions"]}
    if lacking := _lacking(schemas["v1"]):
        yield warning(f"the VPA CRD is from an older release, and lacks {', '.join(lacking)}", _INSTALL_CRDS)
    else:
        yield ok("both are served, with every mode and startupBoost")


def _lacking(schema: dict[str, Any]) -> list[str]:
    def field(*path: str) -> Any:
        return reduce(lambda parent, name: parent.get("properties", {}).get(name, {}), path, schema)

    modes = field("spec", "updatePolicy", "updateMode").get("enum") or UpdateMode
    lacking = [f"mode {mode}" for mode in UpdateMode if mode not in modes]
    return lacking if field("spec", "startupBoost") else [*lacking, "startupBoost"]


async def metrics_api(session: Session, install: Install) -> AsyncIterator[Result]:
    advice = "Install or mend metrics-server, until `kubectl top pods -A` works."
    try:
        page = await session.client.get(kinds.POD_METRICS.path(session.namespace), Page)
    except ApiError as error:
        if error.is_unauthorized:
            raise
        has_other_source = any(d.is_on("use-external-metrics") for d in install.ours)
        yield (warning if has_other_source else failed)(f"metrics.k8s.io does not answer: {error}", advice)
        return
    if page.items:
        yield ok("metrics.k8s.io reports usage")
    else:
        message = f"metrics.k8s.io has usage for no pod in {session.place}"
        yield warning(message, f"If pods run there: {advice}")


async def _served(session: Session, kind: Kind) -> set[str]:
    found = await session.client.find(discovery_path(kind.api_version), ApiResources)
    return {resource.name for resource in found.resources} if found else set()
