"""The webhook as a component: a certificate, then the listener, then registration and the status Lease."""

import asyncio
from pathlib import Path

from admission.certificates.files import FileCertificates
from admission.certificates.secret import SecretCertificates
from admission.certificates.tls import ServingTls
from admission.metrics import Metrics
from admission.registration.configuration import ClientConfig, Service, WebhookPlan, parse_labels
from admission.registration.registrar import Registrar
from admission.registration.status_lease import keep_renewing
from admission.rules.vpa import VpaRules
from admission.server.handler import Handler
from admission.server.listener import listen
from admission.server.reviewer import Reviewer
from admission.settings import Settings
from vpa_core.api.meta import Key
from vpa_core.cluster.caches import Extras
from vpa_core.log import get_logger
from vpa_core.runtime.component import ComponentSpec, Dependencies
from vpa_core.runtime.settings import Gate, own_namespace

log = get_logger(__name__)

_REQUEST_SECONDS = 10


class Admission:
    def __init__(self, settings: Settings, dependencies: Dependencies) -> None:
        self.is_ready = False
        self._settings = settings
        self._client = dependencies.client.within(_REQUEST_SECONDS)
        metrics = Metrics(dependencies.registry)
        rules = VpaRules(frozenset(Gate) - settings.gates, settings.migrate_to_in_place)
        reviewer = Reviewer(dependencies, metrics, settings.sizing_options(), rules, dry_run=settings.dry_run)
        self._handler = Handler(reviewer, metrics)
        self._tls = ServingTls(settings.min_tls_version, settings.tls_ciphers, metrics.certificate_expiry)
        name = settings.own_name(settings.webhook_config_name)
        self._registrar = Registrar(self._client, name, _plan(settings), metrics)

    async def run(self) -> None:
        settings = self._settings
        certificates = self._certificates()
        ca_bundle = await certificates.load()
        lease_namespace = settings.status_lease_namespace or own_namespace()
        lease = Key(lease_namespace, settings.own_name(settings.status_lease_name))
        async with (
            listen(self._handler, settings.bind_address, settings.port, self._tls.context),
            asyncio.TaskGroup() as tasks,
        ):
            if settings.register_webhook:
                await self._registrar.register(ca_bundle, _labels(settings))
            tasks.create_task(certificates.keep_fresh())
            tasks.create_task(self._registrar.monitor())
            tasks.create_task(keep_renewing(self._client, lease, settings.status_lease_update_interval))
            self.is_ready = True
            log.info("Answering reviews", port=settings.port)

    async def drain(self) -> None:
        """Endpoints learn of the shutdown a moment after we do, so reviews keep coming."""
        self._handler.is_draining = True
        if not self.is_ready:
            return
        if self._settings.unregister_on_exit:
            await self._registrar.unregister()
        else:
            await asyncio.sleep(self._settings.shutdown_delay)

    def _certificates(self) -> FileCertificates | SecretCertificates:
        settings = self._settings
        if settings.tls_secret:
            secret = Key(own_namespace(), settings.tls_secret)
            return SecretCertificates(self._client, secret, settings.tls_lifetime, self._tls, self._registrar)
        ca = Path(settings.client_ca_file) if settings.register_webhook else None
        certificate, key = Path(settings.tls_cert_file), Path(settings.tls_private_key)
        return FileCertificates(certificate, key, ca, self._tls, self._registrar, reload=settings.reload_cert)


def _plan(settings: Settings) -> WebhookPlan:
    by_service = ClientConfig(Service(own_namespace(), settings.webhook_service))
    return WebhookPlan(
        address=ClientConfig(url=settings.webhook_url) if settings.register_by_url else by_service,
        own_namespace=own_namespace(),
        scope=settings.scope,
        timeout_seconds=settings.webhook_timeout_seconds,
        fail_closed=settings.webhook_failure_policy_fail,
        dry_run=settings.dry_run,
    )


def _labels(settings: Settings) -> dict[str, str]:
    try:
        return parse_labels(settings.webhook_labels)
    except ValueError as error:
        log.warning("Ignoring --webhook-labels", error=error)
        return {}


SPEC = ComponentSpec("admission", Admission, "vpa-admission-controller", Extras.SIZING_CONTEXT)
