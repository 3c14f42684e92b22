"""`podfit doctor`."""

import json

from hack.chart import render
from podfit.sandbox import objects
from podfit.sandbox.behaviour import KUBELET_LABEL
from tests.support.chart import VARIANTS
from tests.support.commands import RBAC
from tests.support.signals import quicken
from tests.support.updater import WITHOUT_WEBHOOK
from tests.support.waiting import eventually
from tests.support.webhook import start_webhook
from vpa_core.kube import kinds
from vpa_core.kube.kinds import Kind

ROLE_BINDING = Kind(f"{RBAC}/v1", "RoleBinding", "rolebindings")


async def results(commands, ns, status):
    """Messages by check. A failure always comes with advice and exit status 1."""
    answer = await commands("doctor", "-o", "json", f"--podfit-namespace={ns.name}")
    items = json.loads(answer.out)["items"]
    failures = [item for item in items if item["status"] == "failed"]
    assert answer.status == bool(failures)
    assert all(item["advice"] for item in failures)
    found = {}
    for item in items:
        if item["status"] in status:
            found[item["check"]] = f"{found.get(item['check'], '')} {item['message']}"
    return found


async def install_chart(ns, **values):
    """Its pods are simulated, so the test runs the components itself."""
    values |= {"watchNamespace": ns.name, "priorityClass": {"create": False}}
    for manifest in await render(values, namespace=ns.name):
        if manifest["kind"].endswith(("ServiceAccount", "Role", "RoleBinding", "Deployment")):
            await ns.create(manifest)


async def test_the_chart_passes_and_each_fault_is_named(ns, podfit, commands):
    await ns.use(cpu="10m", memory="10Mi")
    await install_chart(ns)
    assert (await results(commands, ns, "failed")).keys() >= {"leaders", "webhook"}

    await podfit.start("run", "--leader-elect")

    async def is_healthy():
        assert await results(commands, ns, ("failed", "warning", "skipped")) == {}
        return True

    await eventually(is_healthy)

    await ns.delete(ROLE_BINDING, "podfit-updater")
    upstream = objects.container(
        image="autoscaling/vpa-updater:1.8.0", args=["--vpa-object-namespace", ns.name]
    )
    await ns.create(
        objects.deployment("old-updater", upstream, replicas=1),
        objects.vpa("first", target="old-updater"),
        objects.vpa("second", target="old-updater"),
    )

    async def all_found():
        found = await results(commands, ns, "failed")
        assert found.keys() == {"permissions", "vpas", "rivals"}
        return found

    found = await eventually(all_found)
    assert "podfit-updater may not" in found["permissions"]
    assert "patch pods/resize" in found["permissions"]
    assert "only first takes effect" in found["vpas"]
    assert "old-updater runs upstream's updater" in found["rivals"]


async def test_nodes_are_listed_by_their_signals(ns, podfit, commands, monkeypatch):
    quicken(monkeypatch)
    await ns.use(cpu="10m", memory="10Mi")
    for mode in ("no-psi", "untrusted"):
        node = objects.node(f"{ns.name}-{mode}", pool=f"{ns.name}-{mode}")
        node["metadata"]["labels"][KUBELET_LABEL] = mode
        limited = objects.container(memory="100Mi/100Mi")
        await ns.create(node, objects.vpa(mode), objects.deployment(mode, limited, on=node, replicas=1))
    await podfit.start("updater", WITHOUT_WEBHOOK)

    async def both_published():
        found = await ns.find(kinds.CONFIG_MAP, "podfit-updater-signals")
        return all(word in str(found) for word in ("-no-psi", "Unverified")) and "NoAddress" not in str(found)

    await eventually(both_published)
    read, unread = [(await results(commands, ns, status))["signals"] for status in ("ok", "warning")]
    assert f"1 node ({ns.name}-no-psi): usage, RSS and throttling from the kubelet" in read
    assert f"1 node ({ns.name}-untrusted): usage from the metrics API; the kubelet's certificate" in unread


async def test_a_shared_account_needs_the_rights_of_each_deployment(ns, commands):
    await install_chart(ns)
    shared = {"spec": {"template": {"spec": {"serviceAccountName": "podfit-updater"}}}}
    await ns.patch(kinds.DEPLOYMENT, "podfit-recommender", shared)
    found = (await results(commands, ns, "failed"))["permissions"]
    assert "podfit-updater may not" in found
    assert "create verticalpodautoscalercheckpoints" in found


async def test_recommendations_only_need_no_webhook(ns, commands):
    await install_chart(ns, **VARIANTS["recommender-only"])
    assert "needs no webhook" in (await results(commands, ns, "skipped"))["webhook"]


async def test_a_namespace_that_no_install_covers_is_named(ns, commands):
    assert f"installed for namespace {ns.name}" in (await results(commands, ns, "failed"))["components"]


async def test_the_test_pod_shows_whether_the_webhook_is_reached(ns, podfit, commands):
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    await ns.patch(kinds.NAMESPACE, ns.name, {"metadata": {"labels": restricted}})
    await ns.quota({"requests.cpu": "1", "limits.memory": "1Gi"})
    webhook = await start_webhook(podfit, ns)
    await eventually(lambda: has(commands, ns, "ok", "webhook"))
    assert await ns.items(kinds.POD) == []

    # It stays registered, and with failurePolicy Ignore the pod is admitted all the same.
    await webhook.kill()
    assert "did not reach podfit" in (await results(commands, ns, "failed"))["webhook"]


async def test_two_webhooks_are_rivals(ns, podfit, commands):
    await start_webhook(podfit, ns)
    first = await ns.get(kinds.WEBHOOK_CONFIGURATION, ns.name)
    await ns.create(first | {"metadata": {"name": f"{ns.name}-other"}})
    assert f"{ns.name}, {ns.name}-other" in (await results(commands, ns, "failed"))["rivals"]


async def test_a_metrics_api_that_is_down(ns, commands, proxy):
    commands.kubeconfig = proxy.kubeconfig
    proxy.inject("503", path="metrics.k8s.io", times=100)
    assert "metrics.k8s.io does not answer" in (await results(commands, ns, "failed"))["metrics"]


async def has(commands, ns, status, check):
    return check in await results(commands, ns, status)
