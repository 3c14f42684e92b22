"""What this API server is and offers."""

import re

from vpa_core.api.meta import View
from vpa_core.cluster.lookups import ApiResources
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.kinds import Kind, discovery_path

SCHEDULING_GROUP = "scheduling.k8s.io"


class _Version(View, frozen=True):
    git_version: str
    emulation_major: str = ""
    emulation_minor: str = ""


class _GroupVersion(View, frozen=True):
    group_version: str


class _ApiGroup(View, frozen=True):
    name: str = ""
    versions: tuple[_GroupVersion, ...] = ()


class _ApiGroups(View, frozen=True):
    groups: tuple[_ApiGroup, ...] = ()


async def read_server_version(client: KubeClient) -> tuple[int, int]:
    """The version that the server behaves as, which during an upgrade is the emulated one."""
    version = await client.get("/version", _Version)
    emulated = f"{version.emulation_major}.{version.emulation_minor}"
    match = re.search(r"(\d+)\.(\d+)", f"{emulated} {version.git_version}")
    if match is None:
        raise ApiError(0, f"cannot make sense of the server's version {version.git_version!r}")
    return int(match[1]), int(match[2])


async def serves(client: KubeClient, kind: Kind) -> bool:
    """A list would not tell: without the right, it is forbidden whether or not the kind exists."""
    served = await client.find(discovery_path(kind.api_version), ApiResources)
    return served is not None and any(resource.name == kind.plural for resource in served.resources)


async def find_pod_group_kind(client: KubeClient) -> Kind | None:
    """PodGroups are behind a feature gate, and their API version changes with each release."""
    groups = await client.get("/apis", _ApiGroups)
    versions = (v.group_version for g in groups.groups if g.name == SCHEDULING_GROUP for v in g.versions)
    for api_version in versions:
        if await serves(client, kind := Kind(api_version, "PodGroup", "podgroups")):
            return kind
    return None
