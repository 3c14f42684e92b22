"""The running updater's settings, in a ConfigMap, so that `podfit explain` can decide as it does."""

import asyncio

from updater.plan.policy import Policy
from vpa_core.api.codec import decode, encode
from vpa_core.api.meta import Key, Object, View
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.kinds import Kind
from vpa_core.log import get_logger

log = get_logger(__name__)

CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
NAME = "podfit-updater-settings"
_DATA_KEY = "settings.json"
_RETRY_SECONDS = 5


class Published(View, frozen=True):
    policy: Policy = Policy()
    webhook_lease: Key | None = None
    """None if the updater does not look at the webhook."""
    webhook_lease_timeout: float = 60.0
    only_namespace: str = ""
    ignored_namespaces: tuple[str, ...] = ()


class SettingsConfigMap(Object, frozen=True):
    data: dict[str, str] | None = None

    def read(self) -> Published:
        """Raises Malformed."""
        return decode((self.data or {}).get(_DATA_KEY, ""), Published)


async def publish(client: KubeClient, key: Key, published: Published) -> None:
    """Tries until it has a definite answer."""
    metadata = {"name": key.name, "labels": {"app.kubernetes.io/name": "podfit"}}
    body = {"metadata": metadata, "data": {_DATA_KEY: encode(published).decode()}}
    while True:
        try:
            if await client.find(CONFIG_MAP.path(*key), Object):
                await client.update(CONFIG_MAP.path(*key), body, Object)
            else:
                await client.create(CONFIG_MAP.path(key.namespace), body, Object)
        except ApiError as error:
            if error.is_transient or error.is_conflict:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            log.warning(
                "Cannot publish the settings, so `podfit explain` will assume the defaults", error=error
            )
        return
