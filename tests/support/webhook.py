"""Ways to put a question to the webhook: through the API server, or straight to its port."""

import asyncio
import base64
import contextlib
import itertools
import json
import ssl

from podfit.sandbox import objects
from podfit.sandbox.namespace import kind_of
from podfit.sandbox.processes import free_port
from tests.support.waiting import eventually
from vpa_core.api.codec import convert
from vpa_core.api.pod import Pod
from vpa_core.kube import kinds
from vpa_core.kube.client import DRY_RUN


async def dry_run(ns, manifest):
    """The object as the API server would store it."""
    return await ns.client.create(kind_of(manifest).path(ns.name), manifest, dict, DRY_RUN)


async def is_reached(ns):
    probe = await dry_run(ns, objects.vpa("probe", "Off", annotations={"podfit/probe": "ask"}))
    return probe["metadata"]["annotations"]["podfit/probe"] == "answered"


async def start_webhook(podfit, ns, *flags, **options):
    """Returns the component, with `https_port`, once the API server sends it reviews."""
    port = free_port()
    webhook = await podfit.start("admission", f"--port={port}", f"--webhook-port={port}", *flags, **options)
    webhook.https_port = port
    await eventually(lambda: is_reached(ns))
    return webhook


def owned(manifest, owner):
    """`manifest`, controlled by the stored object `owner`."""
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [reference]}}


async def admitted(ns, owner, *containers, **options):
    """The Pod view that a new pod of `owner` would become."""
    return convert(await dry_run(ns, owned(objects.pod("new", *containers, **options), owner)), Pod)


async def registered_webhook(ns):
    return (await ns.get(kinds.WEBHOOK_CONFIGURATION, ns.name))["webhooks"][0]


async def ca_bundle(ns):
    return base64.b64decode((await registered_webhook(ns))["clientConfig"].get("caBundle", ""))


def trusting(bundle):
    return ssl.create_default_context(cadata=bundle.decode())


async def served_certificate(port, context):
    """Makes a new connection, so it fails unless `context` accepts what is served now. Returns PEM."""
    _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=context)
    certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    writer.transport.abort()
    return ssl.DER_cert_to_PEM_cert(certificate).encode()


def pod_review(namespace, pod):
    request = {"uid": "the-uid", "resource": {"resource": "pods"}, "operation": "CREATE", "object": pod}
    return json.dumps({"request": request | {"namespace": namespace}}).encode()


class Balancer:
    """Stands in for a Service: each new connection goes to the next of `backends`, which are ports."""

    def __init__(self):
        self.backends = []
        self._turns = itertools.count()
        self._connections = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._connections:
            writer.transport.abort()
        await eventually(lambda: not self._connections)

    async def _connect(self, reader, writer):
        self._connections.add(writer)
        with contextlib.suppress(OSError):
            backend = self.backends[next(self._turns) % len(self.backends)]
            backend_reader, backend_writer = await asyncio.open_connection("127.0.0.1", backend)
            await asyncio.gather(_copy(reader, backend_writer), _copy(backend_reader, writer))
        writer.close()
        self._connections.discard(writer)


async def _copy(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while chunk := await reader.read(2**16):
            writer.write(chunk)
