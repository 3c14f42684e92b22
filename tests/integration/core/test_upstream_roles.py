"""Someone who swaps only the images keeps upstream's service accounts."""

import re

import pytest
import yaml

from podfit.sandbox import objects
from podfit.sandbox.credentials import kubeconfig as write_kubeconfig
from tests.support.namespace import sizes
from tests.support.recommender import FAST, stored_samples, upstream_checkpoint
from tests.support.updater import WITHOUT_WEBHOOK, all_at, uids
from tests.support.waiting import eventually
from tests.support.webhook import start_webhook
from vpa_core.api.meta import Object
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.informer import Informer
from vpa_core.kube.kinds import Kind
from vpa_core.kube.store import Store

RBAC = "rbac.authorization.k8s.io/v1"
CLUSTER_ROLE = Kind(RBAC, "ClusterRole", "clusterroles", namespaced=False)
READ = "get list watch"
VPAS = "autoscaling.k8s.io"
EVERYONE = [
    (VPAS, "verticalpodautoscalers", READ),
    ("apps", "deployments replicasets statefulsets daemonsets", READ),
    ("batch", "jobs cronjobs", READ),
    ("", "replicationcontrollers nodes pods", READ),
    ("*", "*/scale", "get"),
]
ROLES = {
    "recommender": [
        ("", "events", READ),
        ("", "namespaces", "list"),
        ("metrics.k8s.io", "pods", "get list"),
        (VPAS, "verticalpodautoscalers/status", "patch"),
        (VPAS, "verticalpodautoscalercheckpoints", f"{READ} create patch delete"),
        ("coordination.k8s.io", "leases", "create"),
        ("coordination.k8s.io", "leases", "get watch update", "vpa-recommender-lease"),
    ],
    "updater": [
        ("", "limitranges", READ),
        ("", "pods/eviction", "create"),
        ("", "pods pods/resize", "patch"),
        ("", "events", "create patch"),
        ("coordination.k8s.io", "leases", "get create"),
        ("coordination.k8s.io", "leases", "get watch update", "vpa-updater"),
    ],
    "admission": [
        ("", "limitranges configmaps", READ),
        ("coordination.k8s.io", "leases", "get create update"),
        ("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "get create delete patch"),
    ],
}
ELECTED = ("--leader-elect", "--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=5m")


def rules(rows):
    return [
        {"apiGroups": [group], "resources": what.split(), "verbs": verbs.split(), "resourceNames": names}
        for group, what, verbs, *names in rows
    ]


@pytest.fixture
def account(ns, client, kubeconfig, tmp_path):
    """Makes a service account with these rights in the whole cluster, and returns its kubeconfig."""

    async def create(name, rows):
        role = f"{ns.name}-{name}"
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": ns.name}]
        reference = {"kind": "ClusterRole", "name": role}
        await ns.create(
            objects.manifest(RBAC, "ClusterRole", role, rules=rules(rows)),
            objects.manifest(RBAC, "ClusterRoleBinding", role, roleRef=reference, subjects=subjects),
            objects.manifest("v1", "ServiceAccount", name),
        )
        path = f"/api/v1/namespaces/{ns.name}/serviceaccounts/{name}/token"
        token = (await client.create(path, {"spec": {}}, dict))["status"]["token"]
        cluster = yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]
        (tmp_path / name).write_bytes(write_kubeconfig(cluster, {"token": token}))
        return tmp_path / name

    return create


def complaints(log):
    """Without their times."""
    return [line.split(maxsplit=1)[1] for line in log.splitlines() if re.match(r"\S+ (WARNING|ERROR)", line)]


async def test_all_three_work_and_say_once_what_each_missing_right_costs(ns, podfit, account):
    accounts = {name: await account(name, EVERYONE + rows) for name, rows in ROLES.items()}
    await ns.use(cpu="50m", memory="50Mi")
    size = {"cpu": "300m", "memory": "200Mi"}
    pinned = [{"containerName": "app", "minAllowed": size, "maxAllowed": size}]
    before = {name: await ns.deploy(name) for name in ("resized", "recreated")}
    await ns.deploy("alone", replicas=1)
    await start_webhook(podfit, ns, kubeconfig=accounts["admission"])
    await ns.create(
        objects.vpa("resized", policies=pinned),
        objects.vpa("alone", "Recreate", policies=pinned),
        objects.vpa("recreated", "Recreate", policies=pinned, startupBoost=objects.boost(2)),
        upstream_checkpoint("resized", days=1),
    )
    seeded = await stored_samples(ns, "resized-app")
    await podfit.start("recommender", FAST, *ELECTED, kubeconfig=accounts["recommender"])
    await podfit.start("updater", *ELECTED, kubeconfig=accounts["updater"])

    assert uids(await all_at(ns, 2, "resized", **size)) == uids(before["resized"])
    replacements = await ns.wait_pods("recreated", 2, lambda p: sizes(p)[0] == 300 and not p.is_boosted)
    assert not uids(replacements) & uids(before["recreated"])
    await eventually(lambda: ns.events("BelowMinReplicas"))
    assert await stored_samples(ns, "resized-app") > seeded

    said = complaints(podfit.log)
    assert [line for line in said if not (line.startswith("WARNING") and "Grant " in line)] == []
    # Each component says what it lacks, and they lack some of the same things.
    messages = [line.partition("Grant ")[0] for line in said]
    for message in messages:
        most = (
            3
            if re.search("horizontalpod|scaledobjects|Namespace", message)
            else 2
            if re.search("quota|ConfigMap|publish", message)
            else 1
        )
        assert messages.count(message) <= most
    for resource in ("resourcequotas", "horizontalpodautoscalers", "poddisruptionbudgets"):
        assert any(f"Not allowed to read {resource}" in line for line in said)


async def test_a_missing_essential_right_gets_one_line_and_work_starts_once_granted(ns, podfit, account):
    rights = EVERYONE + ROLES["updater"]
    lacking = await account("updater", [row for row in rights if row[1] != "limitranges"])
    updater = await podfit.start("updater", WITHOUT_WEBHOOK, kubeconfig=lacking, wait=False)
    line = "ERROR   Not allowed to read limitranges. Grant get, list and watch on it."
    await eventually(lambda: line in complaints(podfit.log))
    assert updater.process.unready_reason()
    await ns.patch(CLUSTER_ROLE, f"{ns.name}-updater", {"rules": rules(rights)})
    await updater.ready()
    assert complaints(podfit.log).count(line) == 1


async def test_a_cache_that_may_not_watch_follows_by_listing_and_empties_if_it_may_not_list(
    ns, account, background, monkeypatch
):
    monkeypatch.setattr("vpa_core.kube.informer._UNAVAILABLE_PAUSE", 0.1)
    lister = await account("lister", [(VPAS, "verticalpodautoscalers", "list")])
    async with KubeClient.connect(await load_credentials(str(lister))) as client:
        store = Store()
        running = background(Informer(client, kinds.VPA, Object, store, namespace=ns.name, without="x").run())
        for count, name in enumerate("ab", 1):
            await ns.create(objects.vpa(name))
            await eventually(lambda count=count: len(store) == count)
        await ns.patch(CLUSTER_ROLE, f"{ns.name}-lister", {"rules": []})
        await eventually(lambda: len(store) == 0)
        running.cancel()
