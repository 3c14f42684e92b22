"""A server that notes who asks, and kubeconfigs and credential plugins for it."""

import contextlib
import json
import ssl

from aiohttp import web

from podfit.sandbox.credentials import Credentials, kubeconfig
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials

V1 = "client.authentication.k8s.io/v1"


class Desk:
    """`seen` has the identity of each request. `answers` are given first, then 200."""

    def __init__(self, folder):
        self.files, self.folder, self.seen, self.answers = Credentials(folder), folder, [], []

    @contextlib.asynccontextmanager
    async def serving(self):
        tls = self.files.server_context()
        tls.load_verify_locations(self.files.ca_file)
        tls.verify_mode = ssl.CERT_OPTIONAL
        runner = web.ServerRunner(web.Server(self._answer))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.address, (_, self.plain_port) = runner.addresses
        try:
            yield self
        finally:
            await runner.cleanup()

    async def _answer(self, request):
        headers = [(name.lower(), value) for name, value in request.headers.items()]
        identity = [pair for pair in headers if pair[0].startswith(("authorization", "impersonate-"))]
        if certificate := request.get_extra_info("peercert"):
            identity += [part[0] for part in certificate["subject"]]
        self.seen.append(sorted(identity))
        return web.Response(**(self.answers.pop(0) if self.answers else {"text": "{}"}))

    def kubeconfig(self, user, name="config", **cluster):
        own = {"server": f"https://127.0.0.1:{self.address[1]}", "certificate-authority": "ca.crt"}
        return self.files.write(name, kubeconfig(own | cluster, user))

    def plugin(self, status, **fields):
        """A user whose plugin gives this status, and writes what it is asked to the file `asked`."""
        self.files.write(
            "answer", json.dumps({"kind": "ExecCredential", "apiVersion": V1, "status": status}).encode()
        )
        script = (
            'cd "${0%/*}"; echo "$KUBERNETES_EXEC_INFO" >> asked; echo "Enter the code $CODE" >&2; cat "$1"'
        )
        self.files.write("plugin", f"#!/bin/sh\n{script}\n".encode()).chmod(0o700)
        plugin = {"apiVersion": V1, "command": "./plugin", "args": ["answer"], "interactiveMode": "Never"}
        return {"exec": plugin | {"env": None} | fields}

    def certificate(self, name):
        pair = self.files.user(name)
        return {"clientCertificateData": pair.certificate.decode(), "clientKeyData": pair.key.decode()}

    def asked(self):
        path = self.folder / "asked"
        return [json.loads(line) for line in path.read_text().splitlines() if line] if path.exists() else []


@contextlib.asynccontextmanager
async def client_for(path=""):
    async with KubeClient.connect(await load_credentials(str(path))) as client:
        yield client
