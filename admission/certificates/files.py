"""Certificates that someone else renews, such as cert-manager, and that we read from files."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509

from admission.certificates.tls import ServingTls
from admission.registration.registrar import Registrar
from vpa_core.failure import Fatal
from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import FailureLog
from vpa_core.log import get_logger
from vpa_core.pki import KeyPair

log = get_logger(__name__)

# The kubelet updates a mounted Secret by swapping a symlink, so contents are compared, not watched.
_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class CertificatePaths:
    certificate: Path
    key: Path
    ca: Path | None
    """None when someone else registers the webhook."""


class FileCertificates:
    def __init__(
        self, paths: CertificatePaths, tls: ServingTls, registrar: Registrar, *, reload: bool
    ) -> None:
        self._paths = paths
        self._tls = tls
        self._registrar = registrar
        self._reload = reload
        self._ca_bundle = b""

    async def load(self) -> bytes:
        """Starts serving the pair, and returns the CA bundle to register."""
        try:
            self._tls.serve(self._read_pair())
            self._ca_bundle = self._read_ca_bundle()
        except (OSError, ValueError) as error:
            raise Fatal(
                f"cannot use the webhook's certificate: {error}. Check --tls-cert-file, --tls-private-key "
                "and --client-ca-file, or pass --tls-secret=NAME to have podfit make its own."
            ) from error
        return self._ca_bundle

    async def keep_fresh(self) -> None:
        failures = FailureLog(log)
        message = "Cannot reload the certificate files; keeping what was loaded."
        while self._reload:
            await asyncio.sleep(_POLL_SECONDS)
            with failures.catching(message, OSError, ValueError, ApiError):
                self._tls.serve(self._read_pair())
                # Only on a change: replicas see new files at different times, and must not undo each other.
                if (ca_bundle := self._read_ca_bundle()) != self._ca_bundle:
                    await self._registrar.publish(await self._registrar.read(), ca_bundle)
                    self._ca_bundle = ca_bundle

    def _read_pair(self) -> KeyPair:
        return KeyPair(self._paths.certificate.read_bytes(), self._paths.key.read_bytes())

    def _read_ca_bundle(self) -> bytes:
        """An empty file changes nothing; at start it leaves the API server to trust its system's CAs."""
        ca_bundle = self._paths.ca.read_bytes() if self._paths.ca else b""
        if not ca_bundle.strip():
            return self._ca_bundle
        try:
            x509.load_pem_x509_certificates(ca_bundle)
        except ValueError:
            raise ValueError(f"{self._paths.ca} holds no PEM certificate") from None
        return ca_bundle
