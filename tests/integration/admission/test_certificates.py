"""Certificates from files and from the Secret, replaced while the API server keeps calling."""

import asyncio
import base64
import ssl
from datetime import UTC, datetime, timedelta

import pytest

from admission.certificates.renewal import Identity, Keyring
from podfit.sandbox import objects
from podfit.sandbox.processes import free_port
from tests.support.waiting import eventually
from tests.support.webhook import (
    Balancer,
    ca_bundle,
    is_reached,
    served_certificate,
    start_webhook,
    trusting,
)
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError

EXPIRY = "podfit_admission_certificate_expiry_timestamp_seconds"


def identity(days=30, age=0):
    return Identity.make({"127.0.0.1"}, timedelta(days=days), datetime.now(UTC) - timedelta(days=age))


async def keyring_in_secret(ns):
    data = (await ns.get(kinds.SECRET, "tls"))["data"]
    return Keyring.read({name: base64.b64decode(value) for name, value in data.items()})


async def start_replica(podfit, balancer, *flags, **options):
    port = free_port()
    addresses = (f"--port={port}", f"--webhook-port={balancer.port}", "--webhook-failure-policy-fail")
    replica = await podfit.start("admission", "--tls-secret=tls", *addresses, *flags, **options)
    replica.https_port = port
    balancer.backends.append(port)
    return replica


@pytest.fixture
async def balancer():
    async with Balancer() as balancer:
        yield balancer


@pytest.fixture
def keep_reviewing(ns, background):
    """Starts clients whose every request must be answered by the webhook. Returns the list of answers."""

    def start():
        answers = []

        async def ask():
            while True:
                try:
                    answers.append(await is_reached(ns))
                except ApiError as error:
                    answers.append(str(error))
                await asyncio.sleep(0.05)

        for _ in range(3):
            background(ask())
        return answers

    return start


async def more_of(answers):
    count = len(answers)
    await eventually(lambda: len(answers) > count + 10)


class Mount:
    """A Secret volume, which the kubelet updates by swapping one symlink."""

    def __init__(self, directory):
        self._directory = directory
        self._versions = 0
        data = directory / "..data"
        self.flags = [
            f"--tls-cert-file={data}/cert",
            f"--tls-private-key={data}/key",
            f"--client-ca-file={data}/ca",
        ]

    def update(self, cert, key, ca):
        self._versions += 1
        version = self._directory / f"..{self._versions}"
        version.mkdir()
        for name, content in (("cert", cert), ("key", key), ("ca", ca)):
            (version / name).write_bytes(content)
        (self._directory / "..new").symlink_to(version)
        (self._directory / "..new").replace(self._directory / "..data")


async def test_replaced_files_are_reloaded_and_a_bad_pair_is_not(ns, podfit, tmp_path):
    old, new, mount = identity(), identity(days=60), Mount(tmp_path)
    mount.update(old.pair.certificate, old.pair.key, old.ca)
    webhook = await start_webhook(podfit, ns, "--reload-cert", *mount.flags)

    mount.update(new.pair.certificate, old.pair.key, new.ca)
    await eventually(lambda: "not a matching pair" in podfit.log)
    assert await served_certificate(webhook.https_port, trusting(await ca_bundle(ns))) == old.pair.certificate

    mount.update(new.pair.certificate, new.pair.key, new.ca)

    async def is_published():
        return await ca_bundle(ns) == new.ca

    await eventually(is_published)
    assert await served_certificate(webhook.https_port, trusting(new.ca)) == new.pair.certificate
    assert await webhook.metric(EXPIRY) == new.pair.expires.timestamp()
    with pytest.raises(ApiError, match="denied the request"):
        await ns.create(objects.vpa("bad", update={"minReplicas": 0}))


async def test_tls_version_and_ciphers_are_enforced(ns, podfit):
    def client(cipher="ECDHE+AESGCM"):
        context = trusting(podfit.credentials.ca_file.read_bytes())
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(cipher)
        return context

    picky = await start_webhook(podfit, ns, "--tls-ciphers=NONSENSE:TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384")
    modern = await start_webhook(podfit, ns, "--min-tls-version=tls1_3")

    assert await served_certificate(picky.https_port, client("ECDHE-ECDSA-AES256-GCM-SHA384"))
    for port, context in (
        (picky.https_port, client("ECDHE-ECDSA-AES128-GCM-SHA256")),
        (modern.https_port, client()),
    ):
        with pytest.raises((ssl.SSLError, ConnectionResetError)):
            await served_certificate(port, context)


async def test_racing_replicas_end_with_one_certificate(ns, podfit, balancer, proxy):
    # No replica writes until all three have found no Secret, so two of them must lose the race.
    secrets = kinds.SECRET.path(ns.name)
    proxy.gather(3, "POST", secrets)
    replicas = await asyncio.gather(
        *(start_replica(podfit, balancer, kubeconfig=proxy.kubeconfig) for _ in range(3))
    )

    keyring = await keyring_in_secret(ns)
    assert await ca_bundle(ns) == keyring.ca_bundle == keyring.current.ca
    for replica in replicas:
        served = await served_certificate(replica.https_port, trusting(keyring.ca_bundle))
        assert served == keyring.current.pair.certificate
    assert proxy.requests.count(("POST", secrets)) >= 3
    assert podfit.log.count("Stored a new serving certificate") == 1
    assert "PRIVATE KEY" not in podfit.log


async def test_renewal_under_load_loses_no_review(ns, podfit, balancer, keep_reviewing):
    aging = Keyring(identity(days=30, age=21))
    data = {name: value for name, value in aging.as_data().items() if value}
    await ns.create(objects.manifest("v1", "Secret", "tls", data=data))
    first, second = await asyncio.gather(
        *(start_replica(podfit, balancer, "--tls-lifetime=6m") for _ in "ab")
    )
    await eventually(lambda: is_reached(ns))
    answers = keep_reviewing()
    served = set()

    async def both_have_switched():
        context = trusting(await ca_bundle(ns))
        now = {await served_certificate(replica.https_port, context) for replica in (first, second)}
        served.update(now)
        return aging.current.pair.certificate not in now

    await eventually(both_have_switched)
    await more_of(answers)

    renewed = (await keyring_in_secret(ns)).current.pair
    assert set(answers) == {True}
    assert served - {aging.current.pair.certificate} == {renewed.certificate}
    assert await second.metric(EXPIRY) == renewed.expires.timestamp()


async def test_a_new_certificate_is_not_served_while_its_ca_cannot_be_published(ns, podfit, proxy):
    webhook = await start_webhook(
        podfit, ns, "--tls-secret=tls", "--tls-lifetime=1m", kubeconfig=proxy.kubeconfig
    )
    keyring = await keyring_in_secret(ns)
    outage = proxy.inject("500", verb="PATCH", path="mutatingwebhookconfigurations")
    upcoming = identity()
    await ns.patch(kinds.SECRET, "tls", {"data": Keyring(keyring.current, upcoming).as_data()})

    await eventually(lambda: outage.hits > 1)
    assert await served_certificate(webhook.https_port, trusting(await ca_bundle(ns)))

    proxy.heal()

    async def has_switched():
        served = await served_certificate(webhook.https_port, trusting(keyring.ca_bundle + upcoming.ca))
        return served == upcoming.pair.certificate

    await eventually(has_switched)
    assert upcoming.ca in await ca_bundle(ns)


async def test_a_rolling_update_loses_no_review(ns, podfit, balancer, keep_reviewing):
    old = await start_replica(podfit, balancer, "--shutdown-delay=4s")
    await eventually(lambda: is_reached(ns))
    answers = keep_reviewing()
    await more_of(answers)
    new = await start_replica(podfit, balancer)

    old.process.stop()
    await asyncio.sleep(0.5)  # Endpoints lag behind the signal.
    balancer.backends.remove(old.https_port)
    await old.stop()
    await more_of(answers)

    assert set(answers) == {True}
    assert await new.metric("vpa_admission_controller_admission_latency_seconds_count", resource="VPA") > 0


async def test_the_bundle_of_a_configuration_that_a_chart_owns_is_kept_right(ns, podfit):
    port = free_port()
    selector = {"matchLabels": {"kubernetes.io/metadata.name": ns.name}}
    rule = {
        "operations": ["CREATE"],
        "apiGroups": ["autoscaling.k8s.io"],
        "apiVersions": ["*"],
        "resources": ["*"],
    }
    common = {"sideEffects": "None", "admissionReviewVersions": ["v1"], "namespaceSelector": selector}
    common |= {"failurePolicy": "Ignore"}
    ours = {"name": "vpa.k8s.io", "clientConfig": {"url": f"https://127.0.0.1:{port}"}, "rules": [rule]}
    strangers = {"name": "other.example.com", "clientConfig": {"service": {"namespace": "a", "name": "b"}}}
    webhooks = [ours | common, strangers | common]
    kind = kinds.WEBHOOK_CONFIGURATION
    await ns.create(objects.manifest("v1", "Secret", "tls", stringData={"note": "kept"}))
    await podfit.start("admission", "--register-webhook=false", "--tls-secret=tls", f"--port={port}")
    published = (await keyring_in_secret(ns)).ca_bundle

    async def is_repaired():
        return await ca_bundle(ns) == published and await is_reached(ns)

    await ns.create(objects.manifest(kind.api_version, kind.name, ns.name, webhooks=webhooks))
    await eventually(is_repaired)
    await ns.patch(kind, ns.name, {"webhooks": webhooks})
    await eventually(is_repaired)

    assert "caBundle" not in (await ns.get(kind, ns.name))["webhooks"][1]["clientConfig"]
    assert "note" in (await ns.get(kinds.SECRET, "tls"))["data"]


async def test_deleting_the_secret_revokes_the_certificate_on_every_replica(ns, podfit, balancer):
    replicas = [await start_replica(podfit, balancer, "--tls-lifetime=2m") for _ in range(2)]
    revoked = await ca_bundle(ns)

    await ns.delete(kinds.SECRET, "tls")

    async def all_serve_a_new_one():
        bundle = await ca_bundle(ns)
        assert revoked not in bundle
        try:
            return [await served_certificate(replica.https_port, trusting(bundle)) for replica in replicas]
        except ssl.SSLError:
            return False

    await eventually(all_serve_a_new_one)
