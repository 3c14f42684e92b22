"""The listener's TLS settings, and a certificate that can be replaced while it serves."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from prometheus_client import Gauge

from vpa_core.log import get_logger
from vpa_core.pki import KeyPair

log = get_logger(__name__)

LARGEST_PEM = 2**14
"""What an empty pipe takes without blocking, on every platform."""

_VERSIONS = {"tls1_2": ssl.TLSVersion.TLSv1_2, "tls1_3": ssl.TLSVersion.TLSv1_3}
_OPENSSL_NAMES = {
    f"TLS_ECDHE_{signature}_WITH_{iana}": f"ECDHE-{signature}-{openssl}"
    for signature in ("ECDSA", "RSA")
    for iana, openssl in (
        ("AES_128_GCM_SHA256", "AES128-GCM-SHA256"),
        ("AES_256_GCM_SHA384", "AES256-GCM-SHA384"),
        ("CHACHA20_POLY1305_SHA256", "CHACHA20-POLY1305"),
        ("AES_128_CBC_SHA", "AES128-SHA"),
        ("AES_256_CBC_SHA", "AES256-SHA"),
    )
}


class ServingTls:
    def __init__(self, min_version: str, ciphers: str, expiry: Gauge) -> None:
        self._min_version = _VERSIONS[min_version]
        self._ciphers = _openssl_ciphers(ciphers)
        self._expiry = expiry
        self._pair: KeyPair | None = None
        self._loaded = self._new_context()
        self.context = self._new_context()
        self.context.sni_callback = self._use_loaded

    def serve(self, pair: KeyPair) -> None:
        """Raises ValueError for a bad pair, and then the last good one stays."""
        if pair == self._pair:
            return
        # A failed load breaks the context that it is tried on, so each pair gets a new one.
        context = self._new_context()
        try:
            with _as_path(pair.certificate) as certificate, _as_path(pair.key) as key:
                context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise ValueError("the certificate and key are not a matching pair in unencrypted PEM") from error
        expires = pair.expires
        self._pair, self._loaded = pair, context
        self._expiry.set(expires.timestamp())
        if expires < datetime.now(UTC):
            log.error(
                "The certificate has expired, so no pod will be sized. Renew it.", expired=expires.isoformat()
            )
        else:
            log.info("Serving a certificate", expires=expires.isoformat())

    def _use_loaded(self, connection: ssl.SSLObject | ssl.SSLSocket, _name: str | None, _: object) -> None:
        connection.context = self._loaded

    def _new_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = self._min_version
        if self._ciphers:
            context.set_ciphers(self._ciphers)
        return context


def _openssl_ciphers(iana_names: str) -> str:
    names = re.findall(r"[^,:\s]+", iana_names)
    if unknown := [name for name in names if name not in _OPENSSL_NAMES]:
        log.warning("Ignoring ciphers that are unknown, weak or not for TLS 1.2", ciphers=",".join(unknown))
    return ":".join(_OPENSSL_NAMES[name] for name in names if name in _OPENSSL_NAMES)


@contextmanager
def _as_path(pem: bytes) -> Iterator[str]:
    """`ssl` reads keys only from paths. A pipe keeps them off the disk, which may be read-only."""
    if len(pem) > LARGEST_PEM:
        raise ValueError(f"a certificate chain or key must be at most {LARGEST_PEM // 2**10} KiB")
    reader, writer = os.pipe()
    try:
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(pem)
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)
