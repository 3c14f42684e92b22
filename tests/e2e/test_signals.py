"""The usage monitor against a real kubelet."""

from podfit.sandbox import objects
from tests.support.busybox import BUSY, busybox
from tests.support.signals import KUBELET_RIGHTS, monitoring, quicken, token_kubeconfig
from tests.support.waiting import eventually

MI = 2**20


async def test_two_rights_show_usage_throttling_and_shared_memory(
    ns, podfit, kubeconfig, tmp_path, monkeypatch
):
    quicken(monkeypatch)
    script = f"dd if=/dev/zero of=/dev/shm/held bs=1M count=30; {BUSY}"
    await ns.create(objects.vpa("web"))
    # A busy machine gives it so little CPU that it would not reach a higher limit.
    container = busybox(script, cpu="20m/20m", memory="20Mi/100Mi")
    (pod,) = await ns.deploy("web", container, replicas=1, terminationGracePeriodSeconds=1)
    reader = await token_kubeconfig(ns, kubeconfig, tmp_path, KUBELET_RIGHTS)
    # The kubelet remembers a refusal for 30 s, so the role must be in force before it is first asked.
    spec = {
        "user": f"system:serviceaccount:{ns.name}:reader",
        "resourceAttributes": {"verb": "get", "resource": "nodes", "subresource": "stats"},
    }

    async def is_allowed():
        review = await ns.client.create(
            "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec}, dict
        )
        return review["status"]["allowed"]

    await eventually(is_allowed)
    async with monitoring(ns, reader, "--kubelet-insecure-tls") as seen:

        def is_all_seen():
            signals = dict(seen.told)["web"]
            assert 30 * MI <= signals.samples[-1].unreclaimable < 35 * MI
            assert signals.samples[-1].cpu
            return signals.throttling[-1].share > 0.05

        await eventually(is_all_seen, timeout=90)
        assert seen.coverage()[pod.spec.node_name].source == "kubelet"
