"""The webhook's flags."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator

from vpa_core.runtime.flags import Duration, Interval, flag
from vpa_core.runtime.settings import SizingSettings


class Settings(SizingSettings):
    address: str = flag(":8944", "Where to serve /metrics, /health-check and /ready.")
    port: int = flag(8000, "The webhook's HTTPS port.", ge=1, le=65535)
    bind_address: str = flag("", "The IP address on which the webhook listens; empty for all.", ours=True)
    shutdown_delay: Duration = flag(
        5.0, "How long to keep answering after SIGTERM, while traffic moves away.", ours=True, le=15
    )

    tls_cert_file: str = flag("/etc/tls-certs/serverCert.pem", "The serving certificate, in PEM.")
    tls_private_key: str = flag("/etc/tls-certs/serverKey.pem", "Its key, in PEM.")
    client_ca_file: str = flag("/etc/tls-certs/caCert.pem", "The CA bundle to register for the webhook.")
    reload_cert: bool = flag(False, "Follow changes to the certificate, key and CA files.")
    tls_secret: str = flag(
        "",
        "Instead of reading files, make and renew certificates in this Secret of $NAMESPACE, "
        "and keep the webhook's caBundle right.",
        ours=True,
    )
    tls_lifetime: Interval = flag(
        365 * 86400.0,
        "How long a certificate in --tls-secret lasts. It is renewed after two thirds of that.",
        ours=True,
        ge=60,
        le=100 * 365 * 86400,
    )
    min_tls_version: Literal["tls1_2", "tls1_3"] = flag("tls1_2", "tls1_2 or tls1_3.")
    tls_ciphers: str = flag("", "IANA names of the TLS 1.2 ciphers to allow, separated by commas or colons.")

    register_webhook: bool = flag(True, "Create or update the MutatingWebhookConfiguration at start.")
    unregister_on_exit: bool = flag(
        False, "Delete that configuration on a clean exit. For a single process, as on a laptop.", ours=True
    )
    webhook_config_name: str = flag("vpa-webhook-config", "The name of that configuration.", ours=True)
    webhook_service: str = flag("vpa-webhook", "The Service in $NAMESPACE that leads to the webhook.")
    register_by_url: bool = flag(False, "Register --webhook-address and --webhook-port, not the Service.")
    webhook_address: str = flag("", "The host at which the API server reaches this process.")
    webhook_port: str = flag("", "The port at which it does; by default --port.")
    webhook_timeout_seconds: int = flag(5, "How long the API server waits for the webhook.", ge=1, le=30)
    webhook_failure_policy_fail: bool = flag(False, "Refuse new pods and VPAs while the webhook is down.")
    webhook_labels: str = flag("", "Labels for the configuration, as key:value,key:value.")

    status_lease_name: str = flag("vpa-admission-controller", "The Lease that shows the webhook is alive.")
    status_lease_namespace: str = flag("", "Its namespace; by default $NAMESPACE, else kube-system.")
    status_lease_update_interval: Interval = flag(10.0, "Time between its renewals.")

    migrate_to_in_place: bool = flag(
        False,
        "Change Auto and Recreate VPAs to InPlaceOrRecreate as they are applied, "
        "unless they are labelled podfit/migrate=false.",
        ours=True,
    )

    @field_validator("min_tls_version", mode="before")
    @classmethod
    def _empty_means_default(cls, text: str) -> str:
        return text or "tls1_2"

    @model_validator(mode="after")
    def _check_webhook(self) -> Self:
        if self.shard_count > 1:
            raise ValueError("the webhook is not sharded, since any replica gets any pod; drop --shard-count")
        if self.register_by_url and not _is_webhook_url(self.webhook_url):
            raise ValueError(
                "--register-by-url needs --webhook-address=HOST, at which the API server reaches this "
                "process over https. Give any port in --webhook-port"
            )
        return self

    @property
    def webhook_url(self) -> str:
        address = self.webhook_address if "//" in self.webhook_address else f"https://{self.webhook_address}"
        return f"{address.rstrip('/')}:{self.webhook_port or self.port}"


def _is_webhook_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme == "https" and bool(parts.hostname and parts.port)
    except ValueError:
        return False
