"""What it costs the updater to follow 1,000 kubelets, and how soon a telling sample leads to a resize."""

import asyncio
import json
import os
import ssl
import sys
import time
from collections import Counter
from dataclasses import replace

import aiohttp
from aiohttp import web

from benchmarks import kubelets, workload
from benchmarks.launch import Launcher
from benchmarks.meters import cpu_seconds, resident_mib, until_idle
from benchmarks.reactions import show
from benchmarks.report import Report, require
from benchmarks.synthetic import SyntheticCluster, json_response, parse_path, serving
from podfit.sandbox import objects
from podfit.sandbox.component import Component
from podfit.sandbox.kubelet_server import node_status
from podfit.sandbox.metrics_api import RESOURCE_API, pod_metrics
from podfit.sandbox.objects import Json
from vpa_core.api.meta import Key
from vpa_core.api.signals import HISTORY_SECONDS
from vpa_core.usage import history, pace

_NODES, _REPLICAS = 1000, 5
_FLAGS = ("--use-admission-controller-status=false",)
_START_SECONDS, _MEASURED_FROM, _MEASURED_UNTIL = 30, 70, 190
_BASELINE_SECONDS = 20


class _Cluster(SyntheticCluster):
    """It also applies annotations and resizes, and has the metrics of one namespace or pod."""

    def __init__(self, apps: list[workload.App]) -> None:
        super().__init__()
        self.resized: dict[str, float] = {}
        """By UID, when its first resize arrived."""
        self._names: dict[str, list[str]] = {}
        for app in apps:
            pods = app.pods()
            for number, pod in enumerate(pods, app.number * _REPLICAS):
                # The replicas of a workload are on different nodes.
                number = number % _REPLICAS * len(apps) + number // _REPLICAS
                pod["metadata"] |= {"uid": kubelets.uid_of(number), "generation": 1}
                pod["spec"]["nodeName"] = f"node-{number // kubelets.PODS_PER_NODE}"
            self.put(app.deployment(), app.replica_set(), *pods)
            self._names.setdefault(app.namespace, []).extend(app.pod_names)

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        plural, key = parse_path(request.path)
        if RESOURCE_API in request.path:
            return json_response(self._metrics(key))
        if request.method != "PATCH" or request.path.endswith("/status"):
            return await super().answer(request)
        stored, patch = json.loads(json_response(self._objects[plural][key]).text or ""), await request.json()
        if request.path.endswith("/resize"):
            self.resized.setdefault(stored["metadata"]["uid"], time.time())
            _resize(stored, patch)
        else:
            annotations = stored["metadata"].get("annotations", {}) | patch["metadata"]["annotations"]
            stored["metadata"]["annotations"] = {name: text for name, text in annotations.items() if text}
        self.put(stored)
        return json_response(stored)

    def _metrics(self, key: Key) -> Json:
        names = [key.name] if key.name else self._names[key.namespace]
        taken, used = time.time() // 15 * 15, {"app": {"cpu": 200, "memory": 400 * 2**20}}
        items = [
            pod_metrics(replace(workload.usage(key.namespace, n), taken=taken, containers=used))
            for n in names
        ]
        return items[0] if key.name else {"items": items}


def _resize(pod: Json, operations: list[Json]) -> None:
    for operation in operations:
        *parents, last = operation["path"].split("/")[1:]
        parent = pod
        for name in parents:
            parent = parent[int(name) if name.isdecimal() else name]  # type: ignore[index]
        if operation["op"] != "test":
            parent[last] = operation["value"]
    pod["status"]["containerStatuses"][0]["resources"] = pod["spec"]["containers"][0]["resources"]


async def run(report: Report, fraction: float) -> None:
    nodes = max(round(_NODES * fraction), 20)
    apps = workload.apps(nodes * kubelets.PODS_PER_NODE // _REPLICAS, replicas=_REPLICAS)
    limited = apps[0].container | {"resources": objects.resources("300m/1", f"520Mi/{kubelets.LIMIT}")}
    apps = [replace(app, container=limited) for app in apps]
    cluster = _Cluster(apps)
    started = time.time()
    report.section(f"Signals of {nodes:,} kubelets with {kubelets.PODS_PER_NODE} pods each")

    # In this mode the updater caches and plans the same, and follows no pod.
    cluster.put(*(app.vpa(updatePolicy={"updateMode": "Recreate"}) for app in apps), *_nodes([0] * nodes))
    async with serving(cluster) as launcher:
        updater = await launcher.start("updater", *_FLAGS)
        await until_idle(updater)
        base_cores, base_mib = await _cores(updater, _BASELINE_SECONDS), resident_mib(updater, peak=True)
    report.figure("Without signals, CPU", base_cores, "cores")
    report.figure("Without signals, peak RSS", base_mib, "MiB")

    cluster.put(*(app.vpa() for app in apps))
    async with serving(cluster) as launcher:
        zero = time.time() + _START_SECONDS
        ports = await _start_kubelets(launcher, nodes, zero, started)
        cluster.put(*_nodes(ports))
        cluster.forget_events()
        updater = await launcher.start("updater", *_FLAGS)
        following_since = time.time()
        await asyncio.sleep(zero + _MEASURED_FROM - time.time())
        asked, seconds = await _asked(launcher, ports), _MEASURED_UNTIL - _MEASURED_FROM
        cores = await _cores(updater, seconds)
        asked, mib = await _asked(launcher, ports) - asked, resident_mib(updater, peak=True)
        read = await updater.metric("podfit_updater_signal_nodes", source="kubelet")
        require(read == nodes - 1 and asked["hung"], f"{read:g} kubelets were read:\n{launcher.log_tails()}")

    scripts = kubelets.scripts(nodes)
    telling = {kubelets.uid_of(s.number): zero + at for s in scripts if (at := s.telling_time)}
    report.figure("Summaries a second", asked["/stats/summary"] / seconds)
    report.figure("cAdvisor's pages a second", asked["/metrics/cadvisor"] / seconds)
    report.figure("More CPU", cores - base_cores, "cores", at_most=0.25)
    report.figure("More peak RSS", mib - base_mib, "MiB")
    unfilled = HISTORY_SECONDS - (zero + _MEASURED_UNTIL - following_since)
    to_come = len(scripts) * history.SAMPLE_BYTES * unfilled / (1.5 * pace.SAMPLE) / 2**20
    report.figure(
        "The same, with the samples that fill the history added", mib - base_mib + to_come, "MiB", at_most=100
    )
    missed, needless = telling.keys() - cluster.resized.keys(), cluster.resized.keys() - telling.keys()
    require(not (missed or needless), f"{len(missed)} pods were not resized, and {len(needless)} needlessly")
    delays = [cluster.resized[uid] - at for uid, at in telling.items()]
    show(report, f"Telling sample to resize, {len(delays)} pods, one kubelet hung", delays, 1)


def _nodes(ports: list[int]) -> list[Json]:
    nodes = [objects.node(f"node-{number}", "64", "256Gi") for number in range(len(ports))]
    for node, port in zip(nodes, ports, strict=True):
        node["status"] |= node_status(port) if port else {}
    return nodes


async def _start_kubelets(launcher: Launcher, nodes: int, zero: float, started: float) -> list[int]:
    directory = launcher.credentials.directory
    command = [sys.executable, "-m", kubelets.__name__, *map(str, (directory, nodes, zero, started))]
    process = launcher.processes.start("kubelets", command, dict(os.environ))
    while not (directory / "ports").exists():
        require(process.poll() is None, launcher.processes.log_tail("kubelets"))
        await asyncio.sleep(0.2)
    return list(json.loads((directory / "ports").read_text()))


async def _asked(launcher: Launcher, ports: list[int]) -> Counter[str]:
    tls = ssl.create_default_context(cafile=launcher.credentials.ca_file)
    async with (
        aiohttp.ClientSession() as session,
        session.get(f"https://127.0.0.1:{ports[1]}/asked", ssl=tls) as answer,
    ):
        return Counter(await answer.json())


async def _cores(component: Component, seconds: float) -> float:
    before = cpu_seconds(component)
    await asyncio.sleep(seconds)
    return (cpu_seconds(component) - before) / seconds
