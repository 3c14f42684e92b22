"""A running component's settings, in a ConfigMap, so that `podfit explain` can decide as it does."""

from typing import TypeVar

from vpa_core.api.codec import decode, encode
from vpa_core.api.levels import Reach
from vpa_core.api.meta import Key, Object, View
from vpa_core.api.scope import Scope
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import keep_trying
from vpa_core.kube.kinds import CONFIG_MAP
from vpa_core.log import get_logger

log = get_logger(__name__)

NAME_LABEL = "app.kubernetes.io/name"
_DATA_KEY = "settings.json"


class PublishedSettings(View, frozen=True):
    only_namespace: str = ""
    ignored_namespaces: tuple[str, ...] = ()
    followed_levels: tuple[Reach, ...] = (Reach.CLUSTER, Reach.NAMESPACE)

    @property
    def scope(self) -> Scope:
        return Scope(self.only_namespace, frozenset(self.ignored_namespaces))


P = TypeVar("P", bound=PublishedSettings)


class SettingsConfigMap(Object, frozen=True):
    data: dict[str, str] | None = None

    def read(self, model: type[P]) -> P:
        """Raises Malformed."""
        return decode((self.data or {}).get(_DATA_KEY, ""), model)


async def publish(
    client: KubeClient,
    key: Key,
    published: PublishedSettings,
    what: str = "the settings",
    loss: str = "`podfit explain` will assume the defaults",
) -> bool:
    """Tries until it has a definite answer, and returns whether that was yes."""
    metadata = {"name": key.name, "labels": {NAME_LABEL: "podfit"}}
    body = {"metadata": metadata, "data": {_DATA_KEY: encode(published).decode()}}

    async def write() -> None:
        if await client.find(CONFIG_MAP.path(*key), Object):
            await client.update(CONFIG_MAP.path(*key), body, Object)
        else:
            await client.create(CONFIG_MAP.path(key.namespace), body, Object)

    try:
        await keep_trying(write, f"Cannot publish {what} just now; retrying.")
    except ApiError as error:
        message = f"Cannot publish {what}, so {loss}."
        log.warning(message + error.advice(f"get, create and update on ConfigMap {key}"), error=error)
        return False
    return True
