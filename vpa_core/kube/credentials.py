"""Credentials and connections: the only module that imports kubernetes-asyncio."""

# ruff: noqa: E402

import asyncio
import os
import ssl
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import aiohttp
import msgspec
from yarl import URL

from vpa_core.failure import Fatal
from vpa_core.kube.errors import ApiError
from vpa_core.kube.kubeconfig import BadKubeconfig, Choice, Kubeconfig
from vpa_core.kube.logins import Login, log_in
from vpa_core.patches import skip_generated_kubernetes_code
from vpa_core.proxies import parse_proxy, proxy_for

skip_generated_kubernetes_code()

from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.config import ConfigException, load_incluster_config, load_kube_config_from_dict

_DEFAULT_PATH = "~/.kube/config"


@dataclass(repr=False)
class Credentials:
    configuration: Configuration
    log_in: Callable[[], Awaitable[Login]]
    proxy: URL | None
    namespace: str = "default"
    """Of the kubeconfig's context."""
    impersonation: tuple[tuple[str, str], ...] = ()
    tls: ssl.SSLContext = field(init=False)
    """For the API server. A new client certificate gets a new one, and so new connections."""

    def __post_init__(self) -> None:
        self._login = Login(expires_at=0)
        self._renewal = asyncio.Lock()
        self._kubelet_contexts: list[ssl.SSLContext] = []
        try:
            self.tls = self._context("", verify=self.configuration.verify_ssl)
        except OSError as error:
            raise Fatal(f"cannot use the cluster's certificates: {error}") from error

    def open_session(self) -> aiohttp.ClientSession:
        # One line of a watch is a whole object, of up to 1.5 MiB.
        return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), read_bufsize=2**21)

    def kubelet_tls(self, ca_file: str, *, verify: bool) -> ssl.SSLContext:
        """A kubeconfig that skips the API server's certificate does not make it skip a kubelet's."""
        try:
            context = self._context(ca_file, verify=verify)
        except OSError as error:
            raise Fatal(f"cannot use the certificates for kubelets: {error}") from error
        self._kubelet_contexts.append(context)
        return context

    async def authorization(self) -> str:
        """For a kubelet. It ignores impersonation, and would grant the rights of the user behind it."""
        if self.impersonation:
            raise ApiError(0, "not asked: the kubeconfig has `as`, and kubelets do not support impersonation")
        return (await self.login()).authorization

    async def login(self) -> Login:
        """For the API server, to be sent together with `impersonation`."""
        try:
            return await self._current_login()
        except (BadKubeconfig, ConfigException, OSError) as error:
            raise ApiError(0, f"cannot renew the credentials: {error}") from error

    def refused(self, login: Login) -> None:
        """After a 401, the next request logs in again, unless another has done so since."""
        if login is self._login:
            self._login = Login(certificate_and_key=login.certificate_and_key, expires_at=0)

    async def _current_login(self) -> Login:
        async with self._renewal:
            if time.time() >= self._login.expires_at:
                login = await self.log_in()
                if login.certificate_and_key != self._login.certificate_and_key:
                    tls = self._context("", verify=self.configuration.verify_ssl)
                    for context in (tls, *self._kubelet_contexts):
                        _present(context, login)
                    self.tls = tls
                self._login = login
            return self._login

    def _context(self, ca_file: str, *, verify: bool) -> ssl.SSLContext:
        configuration = self.configuration
        context = ssl.create_default_context(cafile=ca_file or configuration.ssl_ca_cert)
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file)
        _present(context, self._login)
        # Python 3.13's strict X.509 checks reject the CAs of older clusters.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context


def _present(context: ssl.SSLContext, login: Login) -> None:
    if login.certificate_and_key:
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(login.certificate_and_key)
            file.flush()
            context.load_cert_chain(file.name)


async def load_credentials(kubeconfig: str = "", context: str = "") -> Credentials:
    """From the named file, else `$KUBECONFIG`, else the pod's service account, else `~/.kube/config`."""
    path = kubeconfig or os.environ.get("KUBECONFIG", "")
    if path or context or "KUBERNETES_SERVICE_HOST" not in os.environ:
        path = path or _DEFAULT_PATH
    source = f"kubeconfig {path}" if path else "the service account"
    try:
        credentials = await _from_kubeconfig(path, context) if path else _from_service_account()
        # A person may have to log in, which no request's deadline allows for.
        await credentials._current_login()
    except (BadKubeconfig, ValueError) as error:
        raise Fatal(f"cannot use {source}: {error}") from error
    except (ConfigException, OSError) as error:
        raise Fatal(f"cannot read {source}: {error} Pass --kubeconfig or set KUBECONFIG.") from error
    return credentials


def _from_service_account() -> Credentials:
    configuration = Configuration()
    load_incluster_config(configuration)

    async def read_token() -> Login:
        # The library knows when to read the file again.
        token = await configuration.get_api_key_with_prefix("BearerToken")
        return Login((token or "").strip(), expires_at=0)

    return Credentials(configuration, read_token, proxy_for(URL(str(configuration.host)), os.environ))


async def _from_kubeconfig(path: str, context: str) -> Credentials:
    choice = Kubeconfig(path).choose(context)
    configuration, cluster = Configuration(), choice.cluster
    await load_kube_config_from_dict(_tls_only(choice), "chosen", configuration)
    if cluster.proxy_url:
        proxy: URL | None = parse_proxy(cluster.proxy_url, "`proxy-url`")
    else:
        proxy = proxy_for(URL(cluster.server), os.environ)
    return Credentials(
        configuration,
        lambda: log_in(choice, lambda: Kubeconfig(path).choose(choice.context)),
        proxy,
        choice.namespace,
        choice.user.impersonation(),
    )


def _tls_only(choice: Choice) -> dict[str, object]:
    """A kubeconfig from which the library takes the address and the certificates, and runs nothing."""
    user = {
        key: value for key, value in msgspec.to_builtins(choice.user).items() if key.startswith("client-")
    }
    return {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": msgspec.to_builtins(choice.cluster)}],
        "users": [{"name": "chosen", "user": user}],
    }


def context_names(kubeconfig: str = "") -> list[str]:
    """Empty if there is no usable kubeconfig."""
    try:
        return Kubeconfig(kubeconfig or os.environ.get("KUBECONFIG") or _DEFAULT_PATH).context_names()
    except (BadKubeconfig, OSError):
        return []
