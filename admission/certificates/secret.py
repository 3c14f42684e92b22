"""Certificates that the replicas make and renew themselves, and share through a Secret.

Every write names the version that it read, so of two racing replicas one wins and the other adopts its pair.
"""

import math
import time
from datetime import UTC, datetime, timedelta

from msgspec import field

from admission.certificates.renewal import Keyring, renewed
from admission.certificates.tls import ServingTls
from admission.registration.registrar import Registrar
from admission.retry import pause, required_step
from vpa_core.api.meta import Key, Object
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import FailureLog
from vpa_core.log import get_logger

log = get_logger(__name__)

_LONGEST_SETTLING = 60.0
_RETRY_SECONDS = 2.0
_PERMISSION = "get, create and patch on that Secret"


class _Secret(Object, frozen=True):
    data: dict[str, bytes] = field(default_factory=dict)


class SecretCertificates:
    def __init__(
        self, client: KubeClient, secret: Key, lifetime: float, tls: ServingTls, registrar: Registrar
    ) -> None:
        self._client = client
        self._key = secret
        self._lifetime = timedelta(seconds=lifetime)
        self._settling = min(_LONGEST_SETTLING, lifetime / 120)
        self._tls = tls
        self._registrar = registrar
        self._published = b""
        self._published_at = math.inf

    async def load(self) -> bytes:
        """Starts serving the pair, and returns the CA bundle to register."""
        goal = f"keep certificates in the Secret {self._key}"
        return (await required_step(self._sync_secret, goal, _PERMISSION)).ca_bundle

    async def keep_fresh(self) -> None:
        changed = self._registrar.changes()
        failures = FailureLog(log, f"{_PERMISSION}, and get and patch on the webhook configuration")
        while True:
            delay = _RETRY_SECONDS
            with failures.catching("Cannot keep the certificate and caBundle up to date.", ApiError):
                await self._sync()
                delay = self._settling / 2
            await pause(delay, changed)

    async def _sync(self) -> None:
        # Read in this order, a bundle from an outdated Secret can never overwrite a newer one.
        configuration = await self._registrar.read()
        ca_bundle = (await self._sync_secret()).ca_bundle
        was_published = await self._registrar.publish(configuration, ca_bundle)
        if not was_published:
            self._published = b""
        elif ca_bundle != self._published:
            self._published, self._published_at = ca_bundle, time.monotonic()

    async def _sync_secret(self) -> Keyring:
        secret = await self._client.find(kinds.SECRET.path(*self._key), _Secret)
        stored = Keyring.read(secret.data) if secret else None
        has_settled = time.monotonic() - self._published_at >= self._settling
        trusted = self._published if has_settled else b""
        now = datetime.now(UTC)
        keyring = renewed(stored, self._registrar.host, self._lifetime, now, trusted_bundle=trusted)
        if keyring != stored:
            await self._write(secret, keyring)
            step = "Made the next certificate" if keyring.upcoming else "Stored a new serving certificate"
            log.info(step, secret=self._key)
        self._tls.serve(keyring.current.pair)
        return keyring

    async def _write(self, secret: _Secret | None, keyring: Keyring) -> None:
        data = keyring.as_data()
        if secret:
            patch = {"metadata": {"resourceVersion": secret.metadata.resource_version}, "data": data}
            await self._client.patch(kinds.SECRET.path(*self._key), patch, Object)
        else:
            body = {"metadata": {"name": self._key.name}, "data": {k: v for k, v in data.items() if v}}
            await self._client.create(kinds.SECRET.path(self._key.namespace), body, Object)
