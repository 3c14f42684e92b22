"""Kubeconfig files, merged and checked as kubectl does. What podfit cannot do is refused by name."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import msgspec
import yaml
from msgspec import Struct, field


class BadKubeconfig(Exception):
    """The message names fields, and never quotes a secret."""


class _Section(Struct, rename="kebab", omit_defaults=True):
    pass


class _Variable(Struct):
    name: str
    value: str = ""


class Exec(Struct, rename="camel"):
    command: str
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    args: list[str] = []
    env: list[_Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = ""


class AuthProvider(Struct):
    name: str
    config: dict[str, Any] = {}


class User(_Section):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    def impersonation(self) -> tuple[tuple[str, str], ...]:
        """As headers."""
        headers = [("Impersonate-User", self.as_user)] if self.as_user else []
        headers += [("Impersonate-Uid", self.as_uid)] if self.as_uid else []
        headers += [("Impersonate-Group", group) for group in self.as_groups]
        for key, values in self.as_user_extra.items():
            headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
        return tuple(headers)


class _Extension(Struct):
    name: str
    extension: Any = None


class Cluster(_Section):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[_Extension] = []


class _Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(Struct):
    """Its content is checked only if it is chosen."""

    name: str = ""
    cluster: dict[str, Any] = {}
    user: dict[str, Any] = {}
    context: _Context = field(default_factory=_Context)


class _File(_Section):
    current_context: str = ""
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


@dataclass(frozen=True, repr=False)
class Choice:
    """What a context stands for. Its paths are absolute."""

    context: str
    cluster: Cluster
    user: User
    namespace: str


class Kubeconfig:
    """The first file that sets a value, or defines a name, wins. Raises BadKubeconfig and OSError."""

    def __init__(self, paths: str) -> None:
        found = [
            path for part in paths.split(os.pathsep) if part and (path := Path(part).expanduser()).exists()
        ]
        if not found:
            raise FileNotFoundError("it does not exist.")
        self._files = [(_read(path), path.absolute().parent) for path in found]

    def context_names(self) -> list[str]:
        return list(dict.fromkeys(entry.name for file, _ in self._files for entry in file.contexts))

    def choose(self, name: str = "") -> Choice:
        name = name or next((file.current_context for file, _ in self._files if file.current_context), "")
        if name not in (names := self.context_names()):
            missing = f"context {name!r}" if name else "current-context"
            raise BadKubeconfig(f"it has no {missing}; it has {', '.join(names) or 'no contexts'}")
        context = self._find("contexts", name)[0].context
        cluster, user = self._cluster(context.cluster), self._user(context.user)
        if cluster.server.startswith("http://"):
            # Credentials are never sent in the clear.
            user = User(
                as_user=user.as_user,
                as_uid=user.as_uid,
                as_groups=user.as_groups,
                as_user_extra=user.as_user_extra,
            )
        return Choice(name, cluster, user, context.namespace or "default")

    def _find(self, section: str, name: str) -> tuple[_Entry, Path]:
        entries = ((entry, folder) for file, folder in self._files for entry in getattr(file, section))
        return next((pair for pair in entries if pair[0].name == name), (_Entry(), Path()))

    def _cluster(self, name: str) -> Cluster:
        entry, folder = self._find("clusters", name)
        try:
            cluster = msgspec.convert(entry.cluster, Cluster)
            if not cluster.server.startswith(("https://", "http://")):
                raise ValueError("`server` must start with https:// or http://")
            has_authority = cluster.certificate_authority or cluster.certificate_authority_data
            if has_authority and cluster.insecure_skip_tls_verify:
                raise ValueError("`insecure-skip-tls-verify` and a certificate authority exclude each other")
        except ValueError as error:
            raise BadKubeconfig(f"cluster {name!r}: {error}") from None
        cluster.certificate_authority = _within(folder, cluster.certificate_authority)
        return cluster

    def _user(self, name: str) -> User:
        entry, folder = self._find("users", name)
        try:
            user = msgspec.convert(entry.user, User)
            _check(user)
        except ValueError as error:
            raise BadKubeconfig(f"user {name!r}: {error}") from None
        user.client_certificate = _within(folder, user.client_certificate)
        user.client_key = _within(folder, user.client_key)
        user.token_file = _within(folder, user.token_file)
        if user.exec and os.sep in user.exec.command:
            user.exec.command = _within(folder, user.exec.command)
        return user


def _check(user: User) -> None:
    if user.impersonation() and not user.as_user:
        raise ValueError("`as-uid`, `as-groups` and `as-user-extra` need `as`")
    if not all(value.isprintable() for _, value in user.impersonation()):
        raise ValueError("`as`, `as-uid`, `as-groups` and `as-user-extra` cannot hold control characters")
    if (user.token or user.token_file) and user.username:
        raise ValueError("a token and `username` exclude each other")
    if user.auth_provider and user.exec:
        raise ValueError("`auth-provider` and `exec` exclude each other")
    if user.auth_provider and user.auth_provider.name != "oidc":
        raise ValueError(
            f"`auth-provider` {user.auth_provider.name!r} is not supported; use an `exec` plugin"
        )


def _within(folder: Path, path: str) -> str:
    return path and str(folder / path)


def _read(path: Path) -> _File:
    content = path.read_bytes()
    try:
        try:
            # JSON may be indented with tabs, which YAML forbids.
            parsed = json.loads(content)
        except ValueError:
            parsed = yaml.safe_load(content)
        return msgspec.convert(_without_nulls(parsed or {}), _File)
    except msgspec.ValidationError as error:
        raise BadKubeconfig(f"{path.name} is not a valid kubeconfig: {error}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        # The parser's own message quotes the file, which holds secrets.
        raise BadKubeconfig(f"{path.name} is not a valid kubeconfig") from None


def _without_nulls(value: object) -> object:
    """kubectl writes an empty list as null."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
