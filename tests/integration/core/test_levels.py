"""The caches lay the settings of the cluster, the Namespace and the workload onto each VPA."""

from podfit.sandbox import objects
from tests.support.levels import annotate, set_for_cluster
from tests.support.waiting import eventually
from vpa_core.api.meta import Key
from vpa_core.api.scope import Scope
from vpa_core.cluster.caches import Cluster
from vpa_core.cluster.levels import LevelWatch
from vpa_core.kube import kinds
from vpa_core.runtime.names import CLUSTER_SETTINGS


async def test_subscribers_see_a_change_of_a_wider_level_as_a_change_of_the_vpa(ns, client, background):
    await ns.create(objects.workload("Deployment", "web", replicas=0), objects.vpa("web"))
    await set_for_cluster(ns, growth="any")
    cluster, seen = Cluster(client, Scope(ns.name)), []
    watch = LevelWatch(client, cluster, Key(ns.name, CLUSTER_SETTINGS))
    cluster.vpas.subscribe(lambda _, new: seen.append(new))
    background(cluster.run())
    background(watch.run())

    def growth():
        return {level.reach: level.annotations["podfit/growth"] for level in seen[-1].inherited}

    await cluster.synced.wait()
    await watch.settle()
    assert growth() == {"cluster": "any"}
    await annotate(ns, kinds.DEPLOYMENT, "web", growth="no-preemption")
    await annotate(ns, kinds.NAMESPACE, ns.name, growth="free-room")
    expected = {"cluster": "any", "namespace": "free-room", "workload": "no-preemption"}
    await eventually(lambda: list(growth().items()) == list(expected.items()))

    await ns.delete(kinds.CONFIG_MAP, CLUSTER_SETTINGS)
    await annotate(ns, kinds.NAMESPACE, ns.name, growth=None)
    await annotate(ns, kinds.DEPLOYMENT, "web", growth=None)
    await eventually(lambda: growth() == {})
    assert len({vpa.metadata.resource_version for vpa in seen}) == 1
