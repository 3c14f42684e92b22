"""The sandbox's certificates and kubeconfigs."""

import base64
import ipaddress
import json
import ssl
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from vpa_core import pki

LIFETIME = timedelta(days=365)


class Credentials:
    """A fresh CA and a serving pair for loopback, as files in `directory`."""

    def __init__(self, directory: Path, hosts: Sequence[str] = ("127.0.0.1", "localhost")) -> None:
        self.directory = directory
        self._ca = pki.make_ca("podfit-sandbox-ca", lifetime=LIFETIME)
        serving = pki.issue(self._ca, "podfit-sandbox", hosts=hosts, lifetime=LIFETIME)
        self.ca_file = self.write("ca.crt", self._ca.certificate)
        self.cert_file = self.write("serving.crt", serving.certificate)
        self.key_file = self.write("serving.key", serving.key)

    def write(self, name: str, content: bytes) -> Path:
        path = self.directory / name
        path.touch(mode=0o600)
        path.write_bytes(content)
        return path

    def user(self, name: str, groups: Sequence[str] = ()) -> pki.KeyPair:
        return pki.issue(self._ca, name, groups=groups, lifetime=LIFETIME)

    def server_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.cert_file, self.key_file)
        return context

    def admin_kubeconfig(self, server: str) -> Path:
        admin = self.user("admin", ["system:masters"])
        cluster = {"server": server, "certificate-authority-data": _base64(self._ca.certificate)}
        user = {"client-certificate-data": _base64(admin.certificate), "client-key-data": _base64(admin.key)}
        return self.write("kubeconfig", kubeconfig(cluster, user))


def listen_address(host: str) -> str:
    """Where to listen so as to be reached at `host`. A name stands for loopback, as in Docker Desktop."""
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        return "127.0.0.1"


def kubeconfig(cluster: dict[str, str], user: dict[str, str]) -> bytes:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "sandbox", "user": user}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
    }
    return json.dumps(config, indent=2).encode()


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
