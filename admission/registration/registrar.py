"""Our MutatingWebhookConfiguration: writing it, keeping its caBundle, and reporting what is wrong with it."""

import asyncio
from collections.abc import Mapping

from admission.metrics import Metrics
from admission.registration.configuration import Configuration, WebhookPlan
from admission.retry import pause, required_step
from vpa_core.api.meta import Object
from vpa_core.kube.client import STRATEGIC_PATCH, KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.informer import Informer
from vpa_core.kube.kinds import WEBHOOK_CONFIGURATION
from vpa_core.kube.store import Store
from vpa_core.log import get_logger

log = get_logger(__name__)

_CHECK_SECONDS = 60.0
_PERMISSION = "get, create and patch on mutatingwebhookconfigurations, or pass --register-webhook=false"


class Registrar:
    def __init__(self, client: KubeClient, name: str, plan: WebhookPlan, metrics: Metrics) -> None:
        self.host = plan.address.host
        self._client = client
        self._name = name
        self._path = WEBHOOK_CONFIGURATION.path(name=name)
        self._plan = plan
        self._metrics = metrics
        self._configurations: Store[Configuration] = Store()
        self._is_registered = True
        self._rivals: list[str] = []

    def changes(self) -> asyncio.Event:
        """A new event that is set whenever any mutating webhook configuration changes."""
        changed = asyncio.Event()
        self._configurations.subscribe(lambda _old, _new: changed.set())
        return changed

    async def read(self) -> Configuration | None:
        return await self._client.find(self._path, Configuration)

    async def register(self, ca_bundle: bytes, labels: Mapping[str, str]) -> None:
        """Once, at start. Later edits stand, so an administrator can delete it to switch the webhook off."""

        async def write() -> None:
            webhooks = self._plan.webhooks(ca_bundle)
            body = {"metadata": {"name": self._name, "labels": labels}, "webhooks": webhooks}
            if await self.read():
                await self._client.patch(self._path, body, Object)
            else:
                await self._client.create(WEBHOOK_CONFIGURATION.path(), body, Object)

        await required_step(write, f"register the webhook as {self._name}", _PERMISSION)
        log.info("Registered the webhook", configuration=self._name, host=self.host)

    async def unregister(self) -> None:
        try:
            configuration = await self.read()
            if configuration and self._plan.own_webhooks(configuration):
                await self._client.delete(self._path, configuration.metadata.uid)
                log.info("Unregistered the webhook", configuration=self._name)
        except ApiError as error:
            advice = f"Run: kubectl delete mutatingwebhookconfiguration {self._name}"
            log.warning(f"Cannot unregister the webhook. {advice}", error=error)

    async def publish(self, configuration: Configuration | None, ca_bundle: bytes) -> bool:
        """Gives our webhooks this caBundle. Returns whether they all had it already."""
        ours = self._plan.own_webhooks(configuration)
        outdated = [webhook for webhook in ours if webhook.client_config.ca_bundle != ca_bundle]
        if configuration and outdated:
            patch = {
                "metadata": {"resourceVersion": configuration.metadata.resource_version},
                "webhooks": [{"name": w.name, "clientConfig": {"caBundle": ca_bundle}} for w in outdated],
            }
            await self._client.patch(self._path, patch, Object, STRATEGIC_PATCH)
            log.info("Updated the webhook's caBundle", configuration=self._name)
        return bool(ours) and not outdated

    async def monitor(self) -> None:
        changed = self.changes()
        informer = Informer(
            self._client,
            WEBHOOK_CONFIGURATION,
            Configuration,
            self._configurations,
            without="a change to a webhook configuration is noticed late or not at all",
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(informer.run())
            while True:
                self._check_rivals()
                await self._check_own()
                await pause(_CHECK_SECONDS, changed)

    async def _check_own(self) -> None:
        try:
            is_registered = bool(self._plan.own_webhooks(await self.read()))
        except ApiError as error:
            # Upstream's chart grants no access when it owns the configuration.
            log.debug("Cannot read the webhook configuration", configuration=self._name, error=error)
            return
        self._metrics.registered.labels(self._name).set(is_registered)
        if self._is_registered and not is_registered:
            log.warning(
                "The webhook configuration is missing or points elsewhere, so new pods may not be sized. "
                "Restore it, or check --webhook-config-name and --webhook-service.",
                configuration=self._name,
                host=self.host,
            )
        self._is_registered = is_registered

    def _check_rivals(self) -> None:
        rivals = [] if self._plan.dry_run else self._plan.rivals(self._configurations, self._name)
        self._metrics.rival_webhooks.set(len(rivals))
        if rivals and rivals != self._rivals:
            log.warning(
                "Another VPA webhook also sizes pods, and may undo our work. Uninstall it, "
                "or delete its MutatingWebhookConfiguration if that was left behind.",
                configurations=",".join(rivals),
            )
        self._rivals = rivals
