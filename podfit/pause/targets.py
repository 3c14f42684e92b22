"""The objects whose annotations pause what a command's flags select."""

from collections.abc import Mapping
from typing import NamedTuple

from podfit.kubectl.output import remark
from podfit.kubectl.selection import Selection
from podfit.kubectl.session import Session
from podfit.survey.installs import find_installs
from vpa_core.api.levels import Holder, Reach
from vpa_core.api.meta import Key, Object
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient, retry_transient
from vpa_core.kube.errors import ApiError, suppress_status
from vpa_core.runtime.names import CLUSTER_SETTINGS

_KINDS = {Reach.CLUSTER: kinds.CONFIG_MAP, Reach.NAMESPACE: kinds.NAMESPACE, Reach.VPA: kinds.VPA}


class Target(NamedTuple):
    reach: Reach
    key: Key

    @property
    def path(self) -> str:
        return _KINDS[self.reach].path(*self.key)

    def __str__(self) -> str:
        if self.reach is Reach.CLUSTER:
            return f"the cluster (ConfigMap {self.key})"
        return f"{'VPA' if self.reach is Reach.VPA else self.reach} {self.key}"

    async def read(self, client: KubeClient) -> Mapping[str, str]:
        return (await client.get(self.path, Holder)).metadata.annotations

    async def write(self, client: KubeClient, annotations: Mapping[str, str | None]) -> None:
        await retry_transient(client.patch)(self.path, {"metadata": {"annotations": annotations}}, Object)

    def explain(self, error: ApiError) -> str:
        has_no_right = error.is_unauthorized and self.reach is not Reach.VPA
        return error.message + ("; --all acts on each VPA instead" if has_no_right else "")


def selects_vpas(session: Session, *, each_vpa: bool) -> bool:
    return bool(each_vpa or session.options.names or session.options.selector)


async def find_targets(session: Session, *, each_vpa: bool) -> list[Target]:
    """Where no install is known to obey a wider pause, as under upstream's roles, each VPA is one."""
    if selects_vpas(session, each_vpa=each_vpa):
        return [Target(Reach.VPA, vpa.key) for vpa in (await Selection.read(session)).vpas()]
    installs = await find_installs(session)
    if session.namespace:
        targets = [Target(Reach.NAMESPACE, Key("", session.namespace))]
        is_obeyed = installs.sources_of(session.namespace).reads_namespaces
    else:
        keys = {found.level_sources.config_map for found in installs.updaters}
        keys |= {found.level_sources.config_map for found in installs.recommenders}
        if given := session.options.podfit_namespace:
            keys.add(Key(given, CLUSTER_SETTINGS))
        targets = [Target(Reach.CLUSTER, key) for key in sorted(filter(None, keys))]
        targets = [target for target in targets if await _exists(session.client, target)]
        is_obeyed = bool(targets)
    if not is_obeyed:
        with suppress_status(404):
            if vpas := sorted(
                vpa.key for vpa in await session.read_all(kinds.VPA, Object, session.namespace)
            ):
                remark("Found no podfit that obeys so wide a pause, so this acts on each VPA.")
                targets += [Target(Reach.VPA, key) for key in vpas]
    return targets


async def _exists(client: KubeClient, target: Target) -> bool:
    """The chart's ConfigMap goes with the release. One made here would be in the way of the next."""
    with suppress_status(403):
        return await client.find(target.path, Object) is not None
    return True
