"""The ways in which a kubeconfig's user proves who it is, and when each must be done again."""

import asyncio
import base64
import contextlib
import json
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from vpa_core.kube.kubeconfig import BadKubeconfig, Choice, Cluster, Exec, User

_TOKEN_FILE_SECONDS = 60
# Long enough for a person to log in with a browser.
_PLUGIN_SECONDS = 900


@dataclass(frozen=True, repr=False)
class Login:
    authorization: str = ""
    certificate_and_key: str = ""
    expires_at: float = math.inf


class _Status(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


async def log_in(choice: Choice, read_again: Callable[[], Choice]) -> Login:
    """Raises BadKubeconfig and OSError."""
    user = choice.user
    if user.token_file:
        token = Path(user.token_file).read_text(errors="replace")  # noqa: ASYNC240
        return Login(_bearer(token), expires_at=time.time() + _TOKEN_FILE_SECONDS)
    if user.token:
        return Login(_bearer(user.token))
    if user.username:
        return Login("Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode())
    if user.auth_provider:
        return _id_token(read_again().user)
    if user.exec and not (user.client_certificate or user.client_certificate_data):
        return await _run_plugin(user.exec, choice.cluster)
    return Login()


def _bearer(token: str) -> str:
    token = token.strip()
    if not token or not (token.isascii() and token.isprintable()):
        raise BadKubeconfig("the token must be one line of text")
    return f"Bearer {token}"


def _id_token(user: User) -> Login:
    """Renewing it here could use up the refresh token that kubectl has stored."""
    token = str(user.auth_provider.config.get("id-token", "")) if user.auth_provider else ""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        expires_at = float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
        if expires_at > time.time():
            return Login(_bearer(token), expires_at=expires_at)
    raise BadKubeconfig(
        "`auth-provider` oidc has no current `id-token`, and podfit does not renew it. "
        "Run kubectl once, or use an `exec` plugin."
    )


async def _run_plugin(plugin: Exec, cluster: Cluster) -> Login:
    name = f"`exec` plugin {plugin.command}"
    is_interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise BadKubeconfig(f"{name} has `interactiveMode: Always`, and there is no terminal")
    spec: dict[str, Any] = {"interactive": is_interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = json.dumps(
        {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}, default=str
    )
    try:
        # It keeps our stderr, on which it may ask the user to log in.
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env={
                **os.environ,
                **{one.name: one.value for one in plugin.env},
                "KUBERNETES_EXEC_INFO": request,
            },
            stdin=None if is_interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        raise BadKubeconfig(f"{name} cannot be run: {error}. {plugin.install_hint}".strip()) from error
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _PLUGIN_SECONDS)
    except TimeoutError:
        raise BadKubeconfig(f"{name} did not finish within {_PLUGIN_SECONDS}s") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise BadKubeconfig(f"{name} failed with exit status {process.returncode}")
    try:
        return _read_answer(output, plugin.api_version)
    except ValueError as error:
        raise BadKubeconfig(f"{name} gave no usable credentials: {error}") from None


def _read_answer(output: bytes, api_version: str) -> Login:
    answer = msgspec.json.decode(output, type=_ExecCredential)
    status = answer.status
    if answer.api_version != api_version:
        raise ValueError(f"its apiVersion is not {api_version}")
    pair = list(filter(None, (status.client_certificate_data, status.client_key_data)))
    if len(pair) == 1 or not (pair or status.token):
        raise ValueError("it needs a token, or a certificate and its key")
    expires_at = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
    return Login(status.token and _bearer(status.token), "\n".join(pair), expires_at)


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    info: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(cluster, extensions=[]))
    if path := info.pop("certificate-authority", ""):
        info.setdefault("certificate-authority-data", base64.b64encode(Path(path).read_bytes()).decode())
    configs = (one.extension for one in cluster.extensions if one.name == "client.authentication.k8s.io/exec")
    return info | {"config": next(configs, None)}
