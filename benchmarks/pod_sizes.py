"""A DaemonSet on 5,000 nodes that all differ, with one size for all and with a size for each pod."""

import asyncio
import random
import time

from benchmarks import workload
from benchmarks.meters import cpu_seconds, resident_mib, rounds_done, until_idle
from benchmarks.report import Report, require
from benchmarks.synthetic import SyntheticCluster, serving
from podfit.sandbox import objects
from podfit.sandbox.container import timestamp
from podfit.sandbox.metrics_api import PodUsage, pod_metrics
from podfit.sandbox.objects import Json
from recommender.history.stored_groups import GROUPS_ANNOTATION
from vpa_core.api.codec import convert, encode
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds
from vpa_core.state.pod_sizes import last_pod_sizes

_NODES = 5000
_WARM_UP, _ROUNDS, _ROUND_SECONDS = 2, 10, 4


class _Cluster(SyntheticCluster):
    """Each node has a level of use of its own, around which its samples vary."""

    def __init__(self, nodes: int, scope: str) -> None:
        super().__init__()
        chance, app = random.Random(0), workload.App(0, "agents", nodes)
        daemon_set = objects.workload("DaemonSet", app.name, app.container)
        vpa: Json = objects.vpa(app.name, kind="DaemonSet", annotations={"podfit/scope": scope}) | {
            "status": {}
        }
        for manifest in (daemon_set, vpa):
            manifest["metadata"]["namespace"] = app.namespace
        self.put(daemon_set, vpa)
        levels = {}
        for pod in app.pods():
            name = pod["spec"]["nodeName"] = f"i-{chance.getrandbits(68):017x}.eu-west-1.compute.internal"
            cores = chance.choice((4, 16, 64))
            self.put(
                objects.node(name, str(cores), f"{4 * cores}Gi"),
                workload.owned_by(pod, "DaemonSet", app.name),
            )
            levels[pod["metadata"]["name"]] = cores * chance.lognormvariate(0, 0.5)

        def sample(pod: str, level: float) -> Json:
            cpu, memory = level * 20 * chance.lognormvariate(0, 0.3), level * chance.uniform(38, 42) * 2**20
            used = PodUsage(app.namespace, pod, {}, 0, {"app": {"cpu": int(cpu), "memory": int(memory)}}, 15)
            return pod_metrics(used) | {"timestamp": "NOW"}

        self._rounds = [
            encode({"items": [sample(*item) for item in levels.items()]}) for _ in range(_WARM_UP + _ROUNDS)
        ]

    def usage(self) -> bytes:
        self._rounds.append(self._rounds.pop(0))
        return self._rounds[0].replace(b"NOW", timestamp(time.time()).encode())

    def only(self, plural: str) -> Json:
        (found,) = self._objects[plural].values()
        return found


async def run(report: Report, fraction: float) -> None:
    nodes, costs = round(_NODES * fraction), []
    for scope in ("workload", "pod"):
        report.section(f"Recommender, a DaemonSet on {nodes:,} nodes with podfit/scope: {scope}")
        cluster = _Cluster(nodes, scope)
        costs.append(await _measure(report, cluster))
    report.figure("Against one size for all", costs[1] / costs[0], "x", at_most=2)
    vpa, checkpoint = cluster.only(kinds.VPA.plural), cluster.only(kinds.CHECKPOINT.plural)
    sizes, annotations = last_pod_sizes(convert(vpa, Vpa)), checkpoint["metadata"]["annotations"]
    require(sizes and len(sizes.groups) >= nodes and GROUPS_ANNOTATION in annotations, "pods lack a size")
    report.figure("The VPA", len(encode(vpa)) / 1024, "KiB", at_most=1024)
    report.figure("The checkpoint's annotations", len(encode(annotations)) / 1024, "KiB", at_most=256)


async def _measure(report: Report, cluster: _Cluster) -> float:
    """Returns the CPU time of a round."""
    async with serving(cluster) as launcher:
        flags = (f"--recommender-interval={_ROUND_SECONDS}s", "--learning-period=0s")
        recommender = await launcher.start("recommender", *flags)
        marks = []
        for number in (_WARM_UP, _WARM_UP + _ROUNDS):
            await asyncio.sleep((number - await rounds_done(recommender) - 1) * _ROUND_SECONDS)
            while await rounds_done(recommender) < number:  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            await until_idle(recommender)
            marks.append((cpu_seconds(recommender), await rounds_done(recommender)))
        cost = (marks[1][0] - marks[0][0]) / (marks[1][1] - marks[0][1])
        report.figure("CPU a round, with its writes", cost, "s")
        report.figure("Peak RSS", resident_mib(recommender, peak=True), "MiB")
        return cost
