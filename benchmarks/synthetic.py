"""A list-and-watch server for clusters too large, or changing too fast, for a real one on this machine."""

import asyncio
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import cache
from itertools import islice

import msgspec
from aiohttp import web

from benchmarks import workload
from benchmarks.launch import Launcher
from podfit.sandbox import credentials
from podfit.sandbox.container import timestamp
from podfit.sandbox.metrics_api import pod_metrics
from podfit.sandbox.namespace import kind_of
from podfit.sandbox.objects import Json
from podfit.sandbox.processes import ProcessGroup
from vpa_core.api.codec import decode, encode
from vpa_core.api.meta import Key
from vpa_core.kube import kinds

# What the real server adds to the workload's pods, in managedFields and defaults.
_ADDED_TO_A_POD = 3500
_EVENTS_PER_WRITE = 100


@cache
def managed_fields(size: int) -> msgspec.Raw:
    """About `size` bytes of the shape that takes a decoder longest to skip."""
    fields: Json = {f"f:field{number:04}": {} for number in range(size // len('"f:field0000":{},'))}
    return msgspec.Raw(encode([{"fieldsV1": fields}]))


class SyntheticCluster:
    """It validates nothing. Of the components' writes it applies those to statuses and checkpoints."""

    def __init__(self) -> None:
        self.writes: Counter[str] = Counter()
        self._objects: defaultdict[str, dict[Key, Json]] = defaultdict(dict)
        self._watches: defaultdict[str, list[asyncio.Queue[bytes]]] = defaultdict(list)
        self._version = 0
        self._usage = b""

    def put(self, *manifests: Json) -> None:
        for manifest in manifests:
            metadata = manifest["metadata"]
            if "uid" not in metadata:
                metadata |= {"uid": str(uuid.uuid4()), "generation": 1}
                metadata["creationTimestamp"] = timestamp(time.time())
            if manifest["kind"] == "Pod":
                metadata["managedFields"] = managed_fields(_ADDED_TO_A_POD)
            stored, key = self._place_of(manifest)
            self._announce("MODIFIED" if key in stored else "ADDED", manifest)
            stored[key] = manifest

    def put_apps(self, apps: Iterable[workload.App], *, with_vpas: bool = True) -> None:
        for app in apps:
            self.put(app.deployment(), app.replica_set(), *app.pods())
            if with_vpas:
                self.put(app.vpa(), app.checkpoint())

    def delete(self, *manifests: Json) -> None:
        for manifest in manifests:
            stored, key = self._place_of(manifest)
            self._announce("DELETED", stored.pop(key))

    def forget_events(self) -> None:
        """Those left from an earlier process. The next one's lists will show the same."""
        self._watches.clear()

    @property
    def unsent_events(self) -> int:
        return sum(watch.qsize() for watches in self._watches.values() for watch in watches)

    def usage(self) -> bytes:
        """Drawn anew only when pods change, or a round would wait seconds for this server."""
        if not self._usage:
            items = (pod_metrics(workload.usage(*pod)) for pod in self._objects["pods"])
            self._usage = encode({"items": [item | {"timestamp": "NOW"} for item in items]})
        return self._usage.replace(b"NOW", timestamp(time.time()).encode())

    def _place_of(self, manifest: Json) -> tuple[dict[Key, Json], Key]:
        metadata = manifest["metadata"]
        return self._objects[kind_of(manifest).plural], Key(metadata.get("namespace", ""), metadata["name"])

    def _announce(self, change: str, manifest: Json) -> None:
        self._version += 1
        if manifest["kind"] == "Pod":
            self._usage = b""
        manifest["metadata"]["resourceVersion"] = str(self._version)
        for watch in self._watches[kind_of(manifest).plural]:
            watch.put_nowait(encode({"type": change, "object": manifest}) + b"\n")

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        plural, key = parse_path(request.path)
        if request.path == "/version":
            return json_response({"gitVersion": "v1.34.0"})
        if request.path == kinds.POD_METRICS.path():
            return web.Response(body=self.usage(), content_type="application/json")
        if request.method != "GET":
            return await self._write(request, plural, key)
        if key.name:
            found = self._objects[plural].get(key)
            return (
                json_response(found)
                if found
                else json_response({"kind": "Status", "reason": "NotFound"}, 404)
            )
        return await self._watch(request, plural) if "watch" in request.query else self._list(request, plural)

    def _list(self, request: web.BaseRequest, plural: str) -> web.Response:
        start = int(request.query.get("continue", 0))
        end = start + int(request.query.get("limit", 500))
        stored = self._objects[plural]
        metadata = {"resourceVersion": str(self._version), "continue": str(end) if end < len(stored) else ""}
        return json_response({"metadata": metadata, "items": list(islice(stored.values(), start, end))})

    async def _watch(self, request: web.BaseRequest, plural: str) -> web.StreamResponse:
        """It keeps no past events. A watch that ends leaves its queue to the next, so none is lost."""
        watches = self._watches[plural]
        if not watches:
            watches.append(asyncio.Queue())
        events, response = watches[0], web.StreamResponse()
        ends_at = time.monotonic() + int(request.query["timeoutSeconds"])
        with suppress(TimeoutError, ConnectionError):
            await response.prepare(request)
            while True:
                async with asyncio.timeout_at(ends_at):
                    first = await events.get()
                more = (events.get_nowait() for _ in range(min(events.qsize(), _EVENTS_PER_WRITE)))
                await response.write(b"".join((first, *more)))
        return response

    async def _write(self, request: web.BaseRequest, plural: str, key: Key) -> web.Response:
        self.writes[plural] += 1
        body, stored = await request.read(), self._objects[plural].get(key)
        if request.method == "POST" and plural == kinds.CHECKPOINT.plural:
            created = decode(body, Json)
            created["metadata"]["namespace"] = key.namespace
            self.put(created)
        elif stored and plural == kinds.CHECKPOINT.plural and request.method == "PATCH":
            operations = decode(body, list[Json])
            self.put(stored | {"status": next(o["value"] for o in operations if o["path"] == "/status")})
        elif stored and plural == kinds.VPA.plural:
            changes = decode(body, Json).get("status", {})
            status = {name: value for name, value in (stored["status"] | changes).items() if value}
            self.put(stored := stored | {"status": status})
        return json_response(stored or msgspec.Raw(body or b"{}"))


@asynccontextmanager
async def serving(cluster: SyntheticCluster) -> AsyncIterator[Launcher]:
    """For one process: two would share each watch's events between them."""
    runner = web.ServerRunner(web.Server(cluster.answer, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        with ProcessGroup() as processes:
            files = credentials.Credentials(processes.directory)
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=files.server_context()).start()
            url = f"https://127.0.0.1:{runner.addresses[0][1]}"
            server = {"server": url, "certificate-authority": str(files.ca_file)}
            yield Launcher(processes, files, files.write("kubeconfig", credentials.kubeconfig(server, {})))
    finally:
        await runner.cleanup()


def parse_path(path: str) -> tuple[str, Key]:
    parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
    namespace = ""
    if len(parts) > 2 and parts[0] == "namespaces":
        _, namespace, *parts = parts
    plural, name = (*parts, "", "")[:2]
    return plural, Key(namespace, name)


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(body=encode(body), status=status, content_type="application/json")
