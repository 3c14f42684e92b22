"""A watch can go silent for a minute before anyone knows, and the pod cache goes stale with it."""

import pytest

from podfit.sandbox import objects
from tests.support.namespace import runs_with
from tests.support.updater import WITHOUT_WEBHOOK, gone, left_alone, manage, pod_with
from tests.support.waiting import eventually
from updater.controller import executor
from vpa_core.kube import kinds
from vpa_core.kube.client import STRATEGIC_PATCH


@pytest.mark.parametrize("mode", ["Recreate", "InPlace"])
async def test_the_last_serving_replica_is_spared_when_the_cache_has_missed_a_loss(ns, podfit, proxy, mode):
    app = objects.container(restart_for=["cpu", "memory"])
    survivor, lost = (pod.metadata.name for pod in await ns.deploy("web", app))
    await ns.resize(lost, cpu="200m", memory="200Mi")
    await pod_with(ns, lambda pod: pod.is_ready and runs_with(pod, cpu="200m"))
    await podfit.start("updater", WITHOUT_WEBHOOK, kubeconfig=proxy.kubeconfig)
    await eventually(lambda: proxy.break_watches("silent", path="/pods"))

    template = {"metadata": {"annotations": {"sandbox.podfit/ready-seconds": "never"}}}
    await ns.patch(kinds.DEPLOYMENT, "web", {"spec": {"paused": True}})
    (replica_set,) = await ns.items(kinds.REPLICA_SET)
    await ns.patch(kinds.REPLICA_SET, replica_set["metadata"]["name"], {"spec": {"template": template}})
    await ns.delete(kinds.POD, lost)
    pods = await ns.wait_pods("web", 2, lambda pod: pod.is_ready == (pod.metadata.name == survivor))
    sent = len(proxy.requests)
    await manage(ns, mode=mode)

    await eventually(lambda: any("/pods" in path for _, path in proxy.requests[sent:]))
    await left_alone(ns, pods, seconds=3)


async def test_a_replica_that_is_lost_during_a_slow_request_stops_the_eviction(
    ns, podfit, proxy, monkeypatch
):
    monkeypatch.setattr(executor, "_FRESH_SECONDS", 0.0)
    _, sibling = sorted(await ns.deploy("web"), key=lambda pod: pod.metadata.name)

    async def lose_the_sibling(_):
        await ns.behave(sibling.metadata.name, frozen="true")
        status = {"conditions": [{"type": "Ready", "status": "False"}]}
        await ns.patch(kinds.POD, sibling.metadata.name, {"status": status}, "status", STRATEGIC_PATCH)

    proxy.before("PATCH", "/verticalpodautoscalers/web$", lose_the_sibling)
    await manage(ns, mode="Recreate")
    await podfit.start("updater", WITHOUT_WEBHOOK, kubeconfig=proxy.kubeconfig)

    # The sibling serves no longer, so it is the one that may go.
    await gone(ns, sibling)
    evicted = [path for _, path in proxy.requests if path.endswith("/eviction")]
    assert sibling.metadata.name in evicted[0]
