"""Credentials and connections: the only module that imports kubernetes-asyncio."""

# ruff: noqa: E402

import os
import ssl
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.request import getproxies

import aiohttp
import yaml

from vpa_core.failure import Fatal
from vpa_core.kube.errors import ApiError
from vpa_core.patches import skip_generated_kubernetes_code

skip_generated_kubernetes_code()

from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from kubernetes_asyncio.config import (
    ConfigException,
    list_kube_config_contexts,
    load_incluster_config,
    load_kube_config,
)
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

_DEFAULT_PATH = "~/.kube/config"
_KUBECONFIG_TOKEN_SECONDS = 60


@dataclass(frozen=True)
class Credentials:
    configuration: Configuration
    namespace: str = "default"
    """Of the kubeconfig's context."""

    def open_session(self) -> aiohttp.ClientSession:
        try:
            session: aiohttp.ClientSession = RESTClientObject(self.configuration, maxsize=0).pool_manager
        except (ssl.SSLError, OSError) as error:
            raise Fatal(f"cannot use the cluster's certificates: {error}") from error
        return session

    def kubelet_tls(self, ca_file: str, *, verify: bool) -> ssl.SSLContext:
        """A kubeconfig that skips the API server's certificate does not make it skip a kubelet's."""
        configuration = self.configuration
        try:
            context = ssl.create_default_context(cafile=ca_file or configuration.ssl_ca_cert)
            if configuration.cert_file:
                context.load_cert_chain(configuration.cert_file, configuration.key_file)
        except OSError as error:
            raise Fatal(f"cannot use the certificates for kubelets: {error}") from error
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context

    async def authorization(self) -> str | None:
        try:
            token: str | None = await self.configuration.get_api_key_with_prefix("BearerToken")
        except (ConfigException, OSError) as error:
            raise ApiError(0, f"cannot renew the credentials: {error}") from error
        # A token file usually ends with a newline, which no header may hold.
        return token and token.strip()


async def load_credentials(kubeconfig: str = "", context: str = "") -> Credentials:
    """From the named file, else `$KUBECONFIG`, else the pod's service account, else `~/.kube/config`."""
    configuration = Configuration()
    # Python 3.13's strict X.509 checks reject the CAs of older clusters.
    configuration.disable_strict_ssl_verification = True
    # With this on, aiohttp looks for a proxy and for ~/.netrc in two trips to a thread, at every request.
    configuration.trust_env = not getproxies().keys().isdisjoint(("http", "https"))
    path = kubeconfig or os.environ.get("KUBECONFIG", "")
    try:
        if not path and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
            load_incluster_config(configuration)
            return Credentials(configuration)
        path = path or _DEFAULT_PATH
        _check_choice(path, context)
        loader = await load_kube_config(path, context or None, configuration, persist_config=False)
    except (ConfigException, OSError) as error:
        source = f"kubeconfig {path}" if path else "the service account"
        raise Fatal(f"cannot read {source}: {error} Pass --kubeconfig or set KUBECONFIG.") from error
    except (yaml.YAMLError, TypeError, AttributeError, ValueError):
        # The parser's own message quotes the file, which holds secrets.
        raise Fatal(f"{path} is not a valid kubeconfig") from None
    _keep_token_fresh(configuration, loader)
    active_context = loader.current_context or {}
    return Credentials(configuration, active_context.get("context", {}).get("namespace") or "default")


def _check_choice(path: str, context: str) -> None:
    """The library's messages for these two slips do not name them."""
    if not any(Path(part).expanduser().exists() for part in path.split(os.pathsep) if part):
        raise Fatal(f"cannot read kubeconfig {path}: it does not exist. Pass --kubeconfig or set KUBECONFIG.")
    if context and (names := context_names(path)) and context not in names:
        raise Fatal(f"kubeconfig {path} has no context {context!r}; it has {', '.join(names)}")


def context_names(kubeconfig: str = "") -> list[str]:
    """Empty if there is no usable kubeconfig."""
    try:
        contexts, _ = list_kube_config_contexts(kubeconfig or os.environ.get("KUBECONFIG") or _DEFAULT_PATH)
    except (ConfigException, OSError, yaml.YAMLError, TypeError, AttributeError):
        return []
    return [context["name"] for context in contexts]


def _keep_token_fresh(configuration: Configuration, loader: KubeConfigLoader) -> None:
    """Tokens from exec plugins and token files expire, and the library reads them only once."""
    loaded_at = time.monotonic()

    async def refresh(configuration: Configuration) -> None:
        nonlocal loaded_at
        if time.monotonic() - loaded_at > _KUBECONFIG_TOKEN_SECONDS:
            loaded_at = time.monotonic()
            await loader.load_and_set(configuration)

    if "BearerToken" in configuration.api_key:
        configuration.refresh_api_key_hook = refresh
