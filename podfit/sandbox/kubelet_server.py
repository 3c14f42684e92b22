"""Gives each simulated node a loopback port that serves a kubelet's summary and cAdvisor's page."""

import asyncio
import ssl
from collections.abc import Callable
from functools import partial

from aiohttp import web

from podfit.sandbox import cadvisor
from podfit.sandbox.behaviour import KUBELET_LABEL
from podfit.sandbox.credentials import Credentials
from podfit.sandbox.objects import Json
from vpa_core.api.meta import Key, Object
from vpa_core.api.node import Node
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.queue import WorkQueue
from vpa_core.kube.store import Store

_HOST = "127.0.0.1"
_SUBRESOURCES = {"/stats/summary": "stats", "/metrics/cadvisor": "metrics"}
_TOKEN_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


def node_status(port: int) -> Json:
    """With port 0, that of a node with no address."""
    addresses = [{"type": "InternalIP", "address": _HOST}] if port else None
    return {"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}


class KubeletServers:
    """A node's label picks the mode: `real`, `no-psi`, `refuse`, `hang`, `untrusted` or `none`."""

    def __init__(
        self,
        client: KubeClient,
        credentials: Credentials,
        nodes: Store[Node],
        measure: Callable[[str], list[cadvisor.Measured]],
    ) -> None:
        self._client = client
        self._nodes = nodes
        self._measure = measure
        self._tls = credentials.server_context()
        self._tls.load_verify_locations(credentials.ca_file)
        self._tls.verify_mode = ssl.CERT_OPTIONAL
        (elsewhere := credentials.directory / "untrusted").mkdir()
        self._untrusted_tls = Credentials(elsewhere).server_context()
        self._untrusted_tls.load_verify_locations(credentials.ca_file)
        self._untrusted_tls.verify_mode = ssl.CERT_OPTIONAL
        self._serving: dict[str, tuple[str, web.ServerRunner]] = {}
        self._queue = WorkQueue[str]("kubelets")
        nodes.subscribe(self._on_node)

    async def run(self) -> None:
        try:
            await self._queue.run(self._sync, workers=4)
        finally:
            for _, runner in self._serving.values():
                await runner.cleanup()

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if node := new or old:
            self._queue.add(node.metadata.name)

    async def _sync(self, name: str) -> None:
        """A new mode gets a new port, so that no connection outlives its mode."""
        node = self._nodes.get(Key("", name))
        mode = node.metadata.labels.get(KUBELET_LABEL, "real") if node else "none"
        if name in self._serving and self._serving[name][0] != mode:
            await self._serving.pop(name)[1].cleanup()
            if mode == "none":
                await self._announce(name, 0)
        if node is None or mode == "none":
            return
        if name not in self._serving:
            server = web.Server(partial(self._answer, name, mode), access_log=None, handler_cancellation=True)
            runner = web.ServerRunner(server, shutdown_timeout=0.01)
            await runner.setup()
            self._serving[name] = mode, runner
            tls = self._untrusted_tls if mode == "untrusted" else self._tls
            await web.TCPSite(runner, _HOST, 0, ssl_context=tls).start()
        if node.kubelet != (address := self._serving[name][1].addresses[0]):
            await self._announce(name, address[1])

    async def _announce(self, node: str, port: int) -> None:
        try:
            await self._client.patch(
                kinds.NODE.path("", node, "status"), {"status": node_status(port)}, Object
            )
        except ApiError as error:
            if not error.is_not_found:
                raise

    async def _answer(self, node: str, mode: str, request: web.BaseRequest) -> web.Response:
        if mode == "hang":
            await asyncio.Event().wait()
        if request.path not in _SUBRESOURCES:
            return web.Response(status=404)
        if mode == "refuse" or not await self._is_allowed(node, request):
            return web.Response(status=403)
        if request.path == "/stats/summary":
            return web.json_response(cadvisor.summary(node, self._measure(node), has_psi=mode != "no-psi"))
        response = web.Response(text=cadvisor.page(self._measure(node)))
        response.enable_compression()
        return response

    async def _is_allowed(self, node: str, request: web.BaseRequest) -> bool:
        """Any certificate of the cluster's CA will do. For a token, the API server is asked."""
        if request.get_extra_info("peercert"):
            return True
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        asked = {"verb": "get", "resource": "nodes", "subresource": _SUBRESOURCES[request.path], "name": node}
        try:
            review = await self._client.create(_TOKEN_REVIEWS, {"spec": {"token": token}}, Json)
            user = review["status"]["user"]
            spec = {"user": user.get("username"), "groups": user.get("groups"), "resourceAttributes": asked}
            return bool(
                (await self._client.create(_ACCESS_REVIEWS, {"spec": spec}, Json))["status"]["allowed"]
            )
        except ApiError:
            return False
