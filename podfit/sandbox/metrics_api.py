"""metrics.k8s.io and external.metrics.k8s.io, served for the API server's aggregator to proxy."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass

from aiohttp import web

from podfit.sandbox.container import timestamp
from podfit.sandbox.credentials import listen_address
from podfit.sandbox.objects import Json, manifest
from podfit.sandbox.selectors import Labels, parse_selector

RESOURCE_API = "metrics.k8s.io/v1beta1"
EXTERNAL_API = "external.metrics.k8s.io/v1beta1"
EXTERNAL_METRICS = {"container_cpu": "cpu", "container_memory": "memory"}
SERVICE = {"namespace": "kube-system", "name": "podfit-sandbox-metrics"}


@dataclass(frozen=True)
class PodUsage:
    namespace: str
    name: str
    labels: Labels
    taken: float
    containers: Mapping[str, Mapping[str, int]]
    window_seconds: float


UsageSource = Callable[[], Awaitable[Iterable[PodUsage]]]


@contextlib.asynccontextmanager
async def serve_metrics(source: UsageSource, tls: ssl.SSLContext, host: str) -> AsyncIterator[int]:
    """Yields the port."""
    api = _MetricsApi(source)
    app = web.Application()
    app.router.add_get(f"/apis/{RESOURCE_API}", api.resource_discovery)
    app.router.add_get(f"/apis/{RESOURCE_API}/pods", api.list_pods)
    app.router.add_get(f"/apis/{RESOURCE_API}/namespaces/{{namespace}}/pods", api.list_pods)
    app.router.add_get(f"/apis/{RESOURCE_API}/namespaces/{{namespace}}/pods/{{name}}", api.get_pod)
    app.router.add_get(f"/apis/{EXTERNAL_API}", api.external_discovery)
    app.router.add_get(f"/apis/{EXTERNAL_API}/namespaces/{{namespace}}/{{metric}}", api.list_external)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, 0, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def registration(host: str, port: int, apis: Iterable[str]) -> list[Json]:
    """The Service and APIServices that send `apis` to the server."""
    manifests = _service(host, port)
    for service in manifests:
        service["metadata"] |= {**SERVICE, "labels": {"kubernetes.io/service-name": SERVICE["name"]}}
    for api in apis:
        group, version = api.split("/")
        spec = {
            "group": group,
            "version": version,
            "service": {**SERVICE, "port": port},
            "insecureSkipTLSVerify": True,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        }
        manifests.append(manifest("apiregistration.k8s.io/v1", "APIService", f"{version}.{group}", spec=spec))
    return manifests


def _service(host: str, port: int) -> list[Json]:
    """Only an ExternalName may point at loopback, but --enable-aggregator-routing needs endpoints."""
    if listen_address(host) == "127.0.0.1":
        return [manifest("v1", "Service", "", spec={"type": "ExternalName", "externalName": host})]
    ports = [{"name": "https", "port": port}]
    endpoints = {"addressType": "IPv4", "endpoints": [{"addresses": [host]}], "ports": ports}
    return [
        manifest("v1", "Service", "", spec={"ports": ports}),
        manifest("discovery.k8s.io/v1", "EndpointSlice", "", **endpoints),
    ]


@dataclass(frozen=True)
class _MetricsApi:
    source: UsageSource

    async def resource_discovery(self, request: web.Request) -> web.Response:
        return _discovery(RESOURCE_API, "PodMetrics", ["pods"], ["get", "list"])

    async def external_discovery(self, request: web.Request) -> web.Response:
        return _discovery(EXTERNAL_API, "ExternalMetricValueList", EXTERNAL_METRICS, ["get"])

    async def list_pods(self, request: web.Request) -> web.Response:
        selects = _selector(request)
        items = [pod_metrics(pod) for pod in await self._pods(request) if selects(pod.labels)]
        return _reply(RESOURCE_API, "PodMetricsList", metadata={}, items=items)

    async def get_pod(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        for pod in await self._pods(request):
            if pod.name == name:
                return _reply(RESOURCE_API, "PodMetrics", **pod_metrics(pod))
        return _not_found(f'podmetrics.metrics.k8s.io "{name}" not found')

    async def list_external(self, request: web.Request) -> web.Response:
        metric = request.match_info["metric"]
        if metric not in EXTERNAL_METRICS:
            return _not_found(f"no metric {metric}; there are {', '.join(EXTERNAL_METRICS)}")
        selects = _selector(request)
        items = [
            {
                "metricName": metric,
                "metricLabels": labels,
                "timestamp": timestamp(pod.taken),
                "window": int(pod.window_seconds),
                "value": _usage(amounts)[EXTERNAL_METRICS[metric]],
            }
            for pod in await self._pods(request)
            for container, amounts in pod.containers.items()
            if selects(labels := {**pod.labels, "pod": pod.name, "container": container})
        ]
        return _reply(EXTERNAL_API, "ExternalMetricValueList", metadata={}, items=items)

    async def _pods(self, request: web.Request) -> list[PodUsage]:
        namespace = request.match_info.get("namespace")
        return [pod for pod in await self.source() if namespace in (None, pod.namespace)]


def _selector(request: web.Request) -> Callable[[Labels], bool]:
    try:
        return parse_selector(request.query.get("labelSelector", ""))
    except ValueError as error:
        raise web.HTTPBadRequest(text=str(error)) from error


def pod_metrics(pod: PodUsage) -> Json:
    return {
        "metadata": {"name": pod.name, "namespace": pod.namespace, "labels": pod.labels},
        "timestamp": timestamp(pod.taken),
        "window": f"{pod.window_seconds:g}s",
        "containers": [{"name": name, "usage": _usage(amounts)} for name, amounts in pod.containers.items()],
    }


def _usage(amounts: Mapping[str, int]) -> dict[str, str]:
    """CPU in nanocores, as metrics-server writes it."""
    return {"cpu": f"{amounts.get('cpu', 0) * 1_000_000}n", "memory": str(amounts.get("memory", 0))}


def _discovery(api: str, kind: str, names: Iterable[str], verbs: list[str]) -> web.Response:
    resources = [
        {"name": name, "singularName": "", "namespaced": True, "kind": kind, "verbs": verbs} for name in names
    ]
    return _reply("v1", "APIResourceList", groupVersion=api, resources=resources)


def _not_found(message: str) -> web.Response:
    response = _reply("v1", "Status", status="Failure", reason="NotFound", code=404, message=message)
    response.set_status(404)
    return response


def _reply(api: str, kind: str, **fields: object) -> web.Response:
    return web.json_response({"apiVersion": api, "kind": kind, **fields})
