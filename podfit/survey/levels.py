"""Reads the settings that VPAs inherit, from where their install reads them."""

from podfit.kubectl.session import Session
from podfit.survey.installs import Installs
from vpa_core.api.levels import Holder
from vpa_core.api.meta import Key
from vpa_core.cluster.caches import Cluster
from vpa_core.cluster.levels import Levels
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError
from vpa_core.kube.informer import Informer
from vpa_core.kube.kinds import Kind
from vpa_core.kube.store import Store


class LevelReader:
    """By name where it can, since many users may read their own Namespace but list none."""

    def __init__(self, session: Session, cluster: Cluster, installs: Installs) -> None:
        self._session = session
        self._cluster = cluster
        self._installs = installs
        self._levels = Levels(cluster, lambda namespace: self._installs.sources_of(namespace))

    async def read(self, installs: Installs) -> list[str]:
        """Call once the VPAs are cached. Returns a note for each level that could not be read."""
        self._installs, levels = installs, self._levels
        sources = {installs.sources_of(vpa.metadata.namespace) for vpa in self._cluster.vpas}
        notes = []
        for key in sorted({source.config_map for source in sources if source.config_map}):
            notes += await self._read(kinds.CONFIG_MAP, key, levels.config_maps)
        if any(source.reads_namespaces for source in sources):
            notes += await self._read(kinds.NAMESPACE, Key("", self._session.namespace), levels.namespaces)
        levels.refresh(self._cluster.vpas)
        return notes

    async def _read(self, kind: Kind, key: Key, store: Store[Holder]) -> list[str]:
        client = self._session.client
        try:
            if not key.name:
                await Informer(client, kind, Holder, store).list()
            elif holder := await client.find(kind.path(*key), Holder):
                store.put(holder)
            else:
                store.drop(key)
        except ApiError as error:
            what = f"{kind.name} {key}" if key.name else str(kind)
            fault = f"Not allowed to read {what}" if error.status == 403 else f"Cannot read {what} ({error})"
            return [f"{fault}, so any settings there are left out."]
        return []
