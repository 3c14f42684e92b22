"""Keeps the savings in a ConfigMap, so that they outlive the process and `podfit status` can show them."""

import asyncio
from collections.abc import Callable, Mapping

from updater.clock import Clock
from vpa_core.api.meta import Key, Object
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import FailureLog
from vpa_core.kube.kinds import CONFIG_MAP
from vpa_core.log import get_logger
from vpa_core.runtime.published import NAME_LABEL, SettingsConfigMap
from vpa_core.state.savings import KEPT_SECONDS, Account, format_accounts, read_accounts

log = get_logger(__name__)

_SAVE_SECONDS = 60.0
# At about 200 bytes each, these fit the MiB that a ConfigMap may hold.
_MOST_NAMESPACES = 3000


class SavingsStore:
    """Stores what earlier processes counted plus what this one has, so a write can be repeated."""

    def __init__(
        self, client: KubeClient, key: Key, counted: Callable[[], Mapping[str, Account]], clock: Clock
    ) -> None:
        self._client = client
        self._key = key
        self._counted = counted
        self._clock = clock
        self._earlier: dict[str, Account] | None = None
        self._failures = FailureLog(log, f"get, create and update on ConfigMap {key}")

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            await self.save()

    async def save(self) -> None:
        if not self._counted():
            return
        with self._failures.catching("Cannot store the savings over time for `podfit status`.", ApiError):
            stored = await self._client.find(CONFIG_MAP.path(*self._key), SettingsConfigMap)
            if self._earlier is None:
                self._earlier = read_accounts(stored.data if stored else None)
            metadata = {"name": self._key.name, "labels": {NAME_LABEL: "podfit"}}
            body = {"metadata": metadata, "data": format_accounts(self._sum(self._earlier))}
            if stored:
                await self._client.update(CONFIG_MAP.path(*self._key), body, Object)
            else:
                await self._client.create(CONFIG_MAP.path(self._key.namespace), body, Object)

    def _sum(self, earlier: Mapping[str, Account]) -> dict[str, Account]:
        accounts = {**earlier, **{name: own.plus(earlier.get(name)) for name, own in self._counted().items()}}
        latest = sorted(accounts.items(), key=lambda item: -item[1].until)[:_MOST_NAMESPACES]
        return {name: account for name, account in latest if account.until > self._clock() - KEPT_SECONDS}
