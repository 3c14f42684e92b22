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


@dataclass
class FileCertificates:
    certificate: Path
    key: Path
    ca: Path | None
    """None when someone else registers the webhook."""
    tls: ServingTls
    registrar: Registrar
    reload: bool
    _ca_bundle: bytes = b""

    async def load(self) -> bytes:
        """Starts serving the pair, and returns the CA bundle to register."""
        try:
            self._serve_pair()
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
        while self.reload:
            await asyncio.sleep(_POLL_SECONDS)
            with failures.catching(message, OSError, ValueError, ApiError):
                self._serve_pair()
                # Only on a change: replicas see new files at different times, and must not undo each other.
                if (ca_bundle := self._read_ca_bundle()) != self._ca_bundle:
                    await self.registrar.publish(await self.registrar.read(), ca_bundle)
                    self._ca_bundle = ca_bundle

    def _serve_pair(self) -> None:
        self.tls.serve(KeyPair(self.certificate.read_bytes(), self.key.read_bytes()))

    def _read_ca_bundle(self) -> bytes:
        """An empty file changes nothing; at start it leaves the API server to trust its system's CAs."""
        ca_bundle = self.ca.read_bytes() if self.ca else b""
        if not ca_bundle.strip():
            return self._ca_bundle
        try:
            x509.load_pem_x509_certificates(ca_bundle)
        except ValueError:
            raise ValueError(f"{self.ca} holds no PEM certificate") from None
        return ca_bundle
