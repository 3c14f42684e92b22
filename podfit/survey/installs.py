"""Finds the settings that the running updater and recommender have published."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Generic

from podfit.kubectl.session import Session
from recommender import explain as recommender
from updater import explain as updater
from vpa_core.api.codec import Malformed
from vpa_core.api.levels import Reach
from vpa_core.api.meta import Key
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.levels import Sources
from vpa_core.kube.errors import suppress_status
from vpa_core.kube.kinds import CONFIG_MAP
from vpa_core.runtime.names import CLUSTER_SETTINGS, DRY_RUN_SUFFIX
from vpa_core.runtime.published import NAME_LABEL, P, SettingsConfigMap
from vpa_core.state.savings import SAVINGS_MAP, Account, read_accounts

OURS = {"labelSelector": f"{NAME_LABEL}=podfit"}
_USUAL_NAMESPACES = ("podfit", "kube-system")
_NAMES = [name + suffix for name in (updater.NAME, recommender.NAME) for suffix in ("", DRY_RUN_SUFFIX)]


@dataclass(frozen=True)
class Found(Generic[P]):
    source: Key
    settings: P

    @property
    def is_dry_run(self) -> bool:
        return self.source.name.endswith(DRY_RUN_SUFFIX)

    @property
    def level_sources(self) -> Sources:
        config_map = Key(self.source.namespace, CLUSTER_SETTINGS + DRY_RUN_SUFFIX * self.is_dry_run)
        followed = self.settings.followed_levels
        return Sources(config_map if Reach.CLUSTER in followed else None, Reach.NAMESPACE in followed)


@dataclass(frozen=True)
class Installs:
    """Each list has first the install with the best claim: a real one, confined to a namespace."""

    updaters: list[Found[updater.Published]]
    recommenders: list[Found[recommender.Published]]
    is_complete: bool
    """False if there may be settings that this user cannot read."""
    accounts: Mapping[tuple[str, str], Account] = field(default_factory=dict)
    """By the namespace of the install, and the one that they are about."""

    def updater_of(self, namespace: str) -> Found[updater.Published] | None:
        return next((found for found in self.updaters if namespace in found.settings.scope), None)

    def recommender_of(self, vpa: Vpa) -> Found[recommender.Published] | None:
        names = [entry.name for entry in vpa.spec.recommenders] or ["default"]
        for found in self.recommenders:
            if vpa.metadata.namespace in found.settings.scope and found.settings.recommender_name in names:
                return found
        return None

    def sources_of(self, namespace: str) -> Sources:
        """With upstream's roles, podfit can neither publish its settings nor watch Namespaces."""
        recommenders = (found for found in self.recommenders if namespace in found.settings.scope)
        found = self.updater_of(namespace) or next(recommenders, None)
        return found.level_sources if found else Sources(reads_namespaces=not self.is_complete)

    def account_of(self, namespace: str) -> Account | None:
        found = self.updater_of(namespace)
        return self.accounts.get((found.source.namespace, namespace)) if found else None

    def why_assumed(self, component: str, subject: str = "this VPA") -> str:
        if self.is_complete:
            return f"No podfit {component} has published settings that cover {subject}"
        return f"Found no ConfigMap podfit-{component}-settings that you may read (see --podfit-namespace)"


async def find_installs(session: Session) -> Installs:
    maps, is_complete = await _read_config_maps(session)
    return Installs(
        _ranked(maps, updater.NAME, updater.Published),
        _ranked(maps, recommender.NAME, recommender.Published),
        is_complete,
        _accounts(maps),
    )


def _accounts(maps: list[SettingsConfigMap]) -> dict[tuple[str, str], Account]:
    """A namespace is in several ConfigMaps once the number of shards has changed."""
    accounts: dict[tuple[str, str], Account] = {}
    for stored in (found for found in maps if found.metadata.name.startswith(SAVINGS_MAP)):
        for namespace, account in read_accounts(stored.data).items():
            key = stored.metadata.namespace, namespace
            accounts[key] = account.plus(accounts.get(key))
    return accounts


async def _read_config_maps(session: Session) -> tuple[list[SettingsConfigMap], bool]:
    """ConfigMaps can hold secrets, so many users may read ours only by name."""
    given = session.options.podfit_namespace
    with suppress_status(403):
        return list(await session.read_all(CONFIG_MAP, SettingsConfigMap, given, OURS)), True
    maps = []
    namespaces = dict.fromkeys(filter(None, [given] if given else [session.namespace, *_USUAL_NAMESPACES]))
    for key in product(namespaces, (*_NAMES, SAVINGS_MAP)):
        with suppress_status(403, 404):
            maps.append(await session.client.get(CONFIG_MAP.path(*key), SettingsConfigMap))
    return maps, False


def _ranked(maps: list[SettingsConfigMap], name: str, model: type[P]) -> list[Found[P]]:
    found = []
    for config_map in maps:
        if config_map.metadata.name.removesuffix(DRY_RUN_SUFFIX) == name:
            with contextlib.suppress(Malformed):
                found.append(Found(config_map.key, config_map.read(model)))
    return sorted(found, key=lambda one: (one.is_dry_run, not one.settings.only_namespace, one.source))
