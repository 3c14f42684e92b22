"""Memory for what podfit must watch but never sizes: pods with no VPA, and old ReplicaSets."""

from dataclasses import replace

from benchmarks import workload
from benchmarks.meters import resident_mib, until_idle
from benchmarks.report import Report
from benchmarks.synthetic import SyntheticCluster, serving

_VPAS, _BYSTANDERS, _REPLICAS = 1000, 40_000, 10
_COMMANDS = {"recommender": (), "updater": (), "admission": ("--register-webhook=false",)}


async def run(report: Report, fraction: float) -> None:
    vpas, count = round(_VPAS * fraction), round(_BYSTANDERS * fraction)
    apps = workload.apps(vpas + count // _REPLICAS, replicas=_REPLICAS)
    cluster = SyntheticCluster()
    cluster.put(*workload.nodes(_REPLICAS * len(apps)))
    cluster.put_apps(apps[:vpas])
    report.section(f"Memory beside {vpas:,} VPAs, for each of {count:,}")
    alone = await _resident(cluster)

    for number in range(count):
        cluster.put(replace(apps[number % vpas], replicas=0, revision=1 + number // vpas).replica_set())
    with_replica_sets = await _resident(cluster)
    for command, size in with_replica_sets.items():
        report.figure(f"Old ReplicaSet, {command}", (size - alone[command]) / count, "bytes", at_most=100)

    cluster.put_apps(apps[vpas:], with_vpas=False)
    for command, size in (await _resident(cluster)).items():
        each = (size - with_replica_sets[command]) / count
        report.figure(f"Pod with no VPA and a tenth of its Deployment, {command}", each, "bytes")


async def _resident(cluster: SyntheticCluster) -> dict[str, float]:
    sizes = {}
    for command, flags in _COMMANDS.items():
        async with serving(cluster) as launcher:
            component = await launcher.start(command, *flags)
            await until_idle(component)
            sizes[command] = resident_mib(component) * 2**20
    return sizes
