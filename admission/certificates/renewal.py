"""When to make and when to serve a certificate, so that the API server always trusts the one it meets.

Each serving pair has a CA of its own, whose key is thrown away. A renewal has two steps: the `upcoming`
pair is made and its CA published; once the API server has had time to trust it, it becomes `current`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from vpa_core.pki import CLOCK_SKEW, KeyPair, issue, make_ca


@dataclass(frozen=True)
class Identity:
    pair: KeyPair
    ca: bytes

    @classmethod
    def make(cls, hosts: Collection[str], lifetime: timedelta, now: datetime) -> Self:
        ca = make_ca("podfit webhook CA", lifetime=lifetime, now=now)
        pair = issue(ca, "podfit webhook", hosts=sorted(hosts), lifetime=lifetime, now=now)
        return cls(pair, ca.certificate)

    @classmethod
    def read(cls, data: Mapping[str, bytes], role: str) -> Self | None:
        """None if any part is missing or damaged."""
        try:
            identity = cls(KeyPair(data[f"{role}.crt"], data[f"{role}.key"]), data[f"{role}-ca.crt"])
            certificate = identity._certificate()
            certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(identity.ca))
            key = load_pem_private_key(identity.pair.key, password=None)
            return identity if identity.hosts and key.public_key() == certificate.public_key() else None
        except (KeyError, ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
            return None

    @property
    def hosts(self) -> frozenset[str]:
        names = self._certificate().extensions.get_extension_for_class(x509.SubjectAlternativeName)
        return frozenset(str(name.value) for name in names.value)

    @property
    def renewal_due(self) -> datetime:
        """After two thirds of its own life, so that replicas with different settings agree."""
        issued = self._certificate().not_valid_before_utc + CLOCK_SKEW
        return issued + (self.pair.expires - issued) * 2 / 3

    def _certificate(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.pair.certificate)


@dataclass(frozen=True)
class Keyring:
    """What the Secret holds."""

    current: Identity
    upcoming: Identity | None = None
    previous_ca: bytes = b""
    """Stays published, because other replicas serve the previous pair until they next read the Secret."""

    @classmethod
    def read(cls, data: Mapping[str, bytes]) -> Self | None:
        current = Identity.read(data, "current")
        if current is None:
            return None
        return cls(current, Identity.read(data, "upcoming"), data.get("previous-ca.crt", b""))

    @property
    def ca_bundle(self) -> bytes:
        return self.previous_ca + self.current.ca + (self.upcoming.ca if self.upcoming else b"")

    def as_data(self) -> dict[str, bytes | None]:
        """For a merge patch, in which None removes a key."""
        data: dict[str, bytes | None] = {"previous-ca.crt": self.previous_ca or None}
        for role, identity in (("current", self.current), ("upcoming", self.upcoming)):
            data[f"{role}.crt"] = identity.pair.certificate if identity else None
            data[f"{role}.key"] = identity.pair.key if identity else None
            data[f"{role}-ca.crt"] = identity.ca if identity else None
        return data


def renewed(
    stored: Keyring | None, host: str, lifetime: timedelta, now: datetime, *, trusted_bundle: bytes
) -> Keyring:
    """The keyring after its next step. `trusted_bundle` has been published long enough to be in use."""
    if stored is None:
        return Keyring(Identity.make({host}, lifetime, now))
    current, upcoming = stored.current, stored.upcoming
    if host not in current.hosts:
        # The other hosts are kept, or replicas with old and new settings would overwrite each other.
        return Keyring(Identity.make(current.hosts | {host}, lifetime, now), previous_ca=current.ca)
    has_expired = now >= current.pair.expires
    if upcoming and now < upcoming.renewal_due:
        is_trusted = upcoming.ca in trusted_bundle
        return Keyring(upcoming, previous_ca=current.ca) if is_trusted or has_expired else stored
    if has_expired:
        return Keyring(Identity.make(current.hosts, lifetime, now))
    if now >= current.renewal_due:
        return replace(stored, upcoming=Identity.make(current.hosts, lifetime, now))
    return stored
