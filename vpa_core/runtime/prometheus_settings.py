"""The flags that say how to reach Prometheus, for history and for shrink guards."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Self

from pydantic import SecretStr, model_validator

from vpa_core.prometheus import PrometheusClient, PrometheusError, basic_authorization
from vpa_core.runtime.flags import flag
from vpa_core.runtime.settings import CommonSettings


class PrometheusSettings(CommonSettings):
    prometheus_address: str = flag(
        "http://prometheus.monitoring.svc", "The server for --storage=prometheus, and for shrink guards."
    )
    prometheus_insecure: bool = flag(False, "Do not verify Prometheus's certificate.")
    prometheus_tenant: str = flag(
        "", "The tenant in Mimir or Cortex, sent as `X-Scope-OrgID`.", ours=True, pattern=r"^[!-~]*$"
    )
    username: str = flag("", "User for Prometheus's basic authentication. Else $PROMETHEUS_USERNAME.")
    password: SecretStr = flag(SecretStr(""), "That user's password. Else $PROMETHEUS_PASSWORD.")
    prometheus_bearer_token: SecretStr = flag(SecretStr(""), "A bearer token for Prometheus.")
    prometheus_bearer_token_file: str = flag("", "A file with that token, read again for each use.")

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if self.prometheus_bearer_token and self.prometheus_bearer_token_file and self.username:
            raise ValueError(
                "--prometheus-bearer-token, --prometheus-bearer-token-file and --username exclude each other"
            )
        return self

    def prometheus_client(
        self, timeout: float, on_response: Callable[[int, float], None] | None = None
    ) -> PrometheusClient:
        return PrometheusClient(
            self.prometheus_address,
            timeout=timeout,
            authorization=self.prometheus_authorization(),
            tenant=self.prometheus_tenant,
            verify=not self.prometheus_insecure,
            on_response=on_response,
        )

    def prometheus_authorization(self) -> str | None:
        """The Authorization header: a token before a password, and flags before the environment."""
        token = self.prometheus_bearer_token.get_secret_value()
        if path := self.prometheus_bearer_token_file:
            try:
                token = Path(path).read_text(encoding="ascii")
            except (OSError, UnicodeError) as error:
                raise PrometheusError(f"--prometheus-bearer-token-file cannot be read: {error}") from error
        if token := token.strip():
            if not token.isprintable():
                raise PrometheusError("the bearer token for Prometheus must be a single line")
            return f"Bearer {token}"
        for username, password in (
            (self.username, self.password.get_secret_value()),
            (os.environ.get("PROMETHEUS_USERNAME"), os.environ.get("PROMETHEUS_PASSWORD")),
        ):
            if username and password:
                return basic_authorization(username, password)
        return None
