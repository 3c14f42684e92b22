"""The webhook configuration, the status Lease, and the permissions that they take."""

import asyncio
import json
from functools import partial

import pytest

from admission.registration.configuration import ClientConfig, WebhookPlan
from podfit.sandbox import objects
from podfit.sandbox.credentials import kubeconfig as make_kubeconfig
from tests.support.namespace import Scratch, sizes
from tests.support.waiting import eventually, stays
from tests.support.webhook import admitted, ca_bundle, is_reached, registered_webhook, start_webhook
from updater.controller.webhook_health import probe_webhook
from vpa_core.api.scope import Scope
from vpa_core.kube import kinds

READ = ["get", "list", "watch"]
UPSTREAM_READS = [
    {
        "apiGroups": [""],
        "resources": ["pods", "nodes", "limitranges", "replicationcontrollers"],
        "verbs": READ,
    },
    {"apiGroups": ["apps", "batch", "autoscaling.k8s.io"], "resources": ["*"], "verbs": READ},
    {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "update"]},
]
UPSTREAM_REGISTERS = {
    "apiGroups": ["admissionregistration.k8s.io"],
    "resources": ["mutatingwebhookconfigurations"],
    "verbs": ["get", "create", "delete", "patch"],
}


@pytest.fixture
def account(ns, kubeconfig, tmp_path):
    """`await account(rules)` gives a kubeconfig with only these rights."""

    async def make(rules):
        rbac = partial(objects.manifest, "rbac.authorization.k8s.io/v1", name=ns.name)
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": ns.name}
        subject = {"kind": "ServiceAccount", "name": "webhook", "namespace": ns.name}
        await ns.create(
            objects.manifest("v1", "ServiceAccount", "webhook"),
            rbac(kind="ClusterRole", rules=rules),
            rbac(kind="ClusterRoleBinding", roleRef=role, subjects=[subject]),
        )
        path = f"/api/v1/namespaces/{ns.name}/serviceaccounts/webhook/token"
        token = (await ns.client.create(path, {"spec": {}}, dict))["status"]["token"]
        cluster = json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]
        (tmp_path / "account").write_bytes(make_kubeconfig(cluster, {"token": token}))
        return tmp_path / "account"

    return make


async def test_replicas_update_one_configuration_in_place(ns, podfit):
    await asyncio.gather(*(podfit.start("admission", "--webhook-labels=team:a") for _ in range(3)))
    first = await ns.get(kinds.WEBHOOK_CONFIGURATION, ns.name)

    webhook = await start_webhook(podfit, ns, "--webhook-timeout-seconds=7", "--webhook-labels=oops")

    configuration = await ns.get(kinds.WEBHOOK_CONFIGURATION, ns.name)
    assert configuration["metadata"]["uid"] == first["metadata"]["uid"]
    assert configuration["metadata"]["labels"] == {"team": "a"}
    (entry,) = configuration["webhooks"]
    assert (entry["name"], entry["timeoutSeconds"], entry["failurePolicy"]) == ("vpa.k8s.io", 7, "Ignore")
    assert entry["namespaceSelector"]["matchExpressions"] == [
        {"key": "kubernetes.io/metadata.name", "operator": "In", "values": [ns.name]}
    ]
    assert "Ignoring --webhook-labels" in podfit.log
    await eventually(lambda: webhook.metric("podfit_admission_registered", configuration=ns.name))


async def test_by_default_the_service_is_registered(ns, podfit):
    await podfit.start("admission", "--register-by-url=false")

    client_config = (await registered_webhook(ns))["clientConfig"]

    assert client_config["service"] == {"namespace": ns.name, "name": "vpa-webhook", "port": 443}


async def test_the_lease_is_written_at_once_and_then_renewed(ns, podfit):
    await podfit.start("admission", "--status-lease-update-interval=1h")
    lease = await eventually(lambda: ns.find(kinds.LEASE, "vpa-admission-controller"))
    assert lease["spec"]["leaseDurationSeconds"] == 3600

    await podfit.start("admission", "--status-lease-update-interval=100ms")
    renewals = {lease["spec"]["renewTime"]}

    async def renewed_twice():
        renewals.add((await ns.get(kinds.LEASE, "vpa-admission-controller"))["spec"]["renewTime"])
        return len(renewals) > 2

    await eventually(renewed_twice)


async def test_the_handler_keeps_to_its_scope_when_the_selector_does_not(ns, podfit, client):
    async with Scratch(client) as other:
        owner = await other.create(objects.workload("ReplicaSet", "web", replicas=0))
        await other.create(objects.vpa("web", kind="ReplicaSet", startupBoost=objects.boost(2)))
        await start_webhook(podfit, ns)
        entry = await registered_webhook(ns)
        entry["namespaceSelector"]["matchExpressions"][0]["values"].append(other.name)
        await ns.patch(kinds.WEBHOOK_CONFIGURATION, ns.name, {"webhooks": [entry]})
        await eventually(lambda: is_reached(other))

        assert sizes(await admitted(other, owner)) == (100, None)
        assert await other.create(objects.vpa("bad", update={"minReplicas": 0}))


async def test_the_updaters_probe_gets_through_when_our_own_namespace_is_ignored(ns, podfit):
    webhook = await start_webhook(podfit, ns)
    address = ClientConfig(url=f"https://127.0.0.1:{webhook.https_port}")
    plan = WebhookPlan(
        address,
        Scope(ignored=frozenset({ns.name})),
        30,
        fail_closed=False,
        dry_run=False,
        own_namespace=ns.name,
    )
    # The main webhook is left out, because it would take the pods of every other test.
    _, for_probes = plan.webhooks(await ca_bundle(ns))
    await ns.patch(kinds.WEBHOOK_CONFIGURATION, ns.name, {"webhooks": [for_probes]})

    async def other_vpas_pass_unseen():
        return not await is_reached(ns)

    await eventually(other_vpas_pass_unseen)
    assert await probe_webhook(ns.client, ns.name)


async def test_a_rival_and_a_lost_registration_are_reported(ns, podfit):
    webhook = await start_webhook(podfit, ns)
    await eventually(lambda: webhook.metric("podfit_admission_registered"))
    rivals_before = await webhook.metric("podfit_admission_rival_webhooks")
    rival = await registered_webhook(ns) | {
        "clientConfig": {"service": {"namespace": ns.name, "name": "old"}}
    }
    kind = kinds.WEBHOOK_CONFIGURATION

    await ns.create(objects.manifest(kind.api_version, kind.name, f"{ns.name}-rival", webhooks=[rival]))
    await ns.delete(kind, ns.name)

    await eventually(lambda: f"{ns.name}-rival" in podfit.log and "missing or points elsewhere" in podfit.log)
    assert await webhook.metric("podfit_admission_rival_webhooks") == rivals_before + 1
    assert await webhook.metric("podfit_admission_registered") == 0
    assert await ns.find(kind, ns.name) is None


async def test_an_outage_at_start_is_waited_out(ns, podfit, proxy):
    outage = proxy.inject("503", verb="POST", path="mutatingwebhookconfigurations")
    webhook = await podfit.start("admission", kubeconfig=proxy.kubeconfig, wait=False)
    await eventually(lambda: outage.hits > 1)
    await stays(webhook.process.unready_reason, 0.5)

    proxy.heal()

    await eventually(lambda: is_reached(ns))


async def test_upstreams_role_is_enough(ns, podfit, account):
    await ns.create(objects.vpa("web", startupBoost=objects.boost(2)))
    restricted = await account([*UPSTREAM_READS, UPSTREAM_REGISTERS])
    await podfit.start("admission", kubeconfig=restricted)
    await start_webhook(podfit, ns, kubeconfig=restricted)

    assert [sizes(pod) for pod in await ns.deploy("web", replicas=1)] == [(200, None)]
    await eventually(lambda: ns.find(kinds.LEASE, "vpa-admission-controller"))


async def test_a_missing_permission_ends_the_process_with_advice(ns, podfit, account):
    webhook = await podfit.spawn("admission", kubeconfig=await account(UPSTREAM_READS), wait=False)

    assert await webhook.exited() == 1
    assert "Grant get, create and patch on mutatingwebhookconfigurations" in webhook.log.splitlines()[-1]
    assert "Traceback" not in webhook.log
