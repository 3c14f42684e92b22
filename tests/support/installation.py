"""The chart on a cluster with real kubelets."""

import os

from prometheus_client.parser import text_string_to_metric_families

from podfit.sandbox import objects
from podfit.sandbox.namespace import Namespace
from tests.support.chart import Release
from tests.support.namespace import ignoring_absence
from tests.support.waiting import eventually
from vpa_core.kube import kinds

IMAGE = os.environ.get("PODFIT_E2E_CHART_IMAGE", "")
START_SECONDS = 300
# With the default Lease, a leader on a machine that is short of CPU loses it and restarts.
LONG_LEASE = [
    {"name": "PODFIT_LEADER_ELECT_LEASE_DURATION", "value": "60s"},
    {"name": "PODFIT_LEADER_ELECT_RENEW_DEADLINE", "value": "50s"},
]


def merged(base, more):
    """As Helm merges values."""
    return base | {
        key: merged(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in more.items()
    }


class Installation:
    """Release podfit in namespace podfit, which enforces the restricted Pod Security level."""

    def __init__(self, client, kubeconfig):
        self.release = Release(kubeconfig)
        self.home = Namespace(client, self.release.namespace)
        self._client = client
        repository, _, tag = IMAGE.rpartition(":")
        self._values = {"image": {"repository": repository, "tag": tag}} if IMAGE else {}
        self._values["pod"] = {"env": LONG_LEASE}

    async def __aenter__(self):
        name = self.home.name
        restricted = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        await self.home.create(objects.manifest("v1", "Namespace", name, metadata=restricted))
        self._denied_before = await self._denied_ever()
        return self

    async def __aexit__(self, *_):
        print(await self.logs())  # pytest shows it if the test failed
        await self.release.uninstall()
        await self.home.delete(kinds.NAMESPACE, self.home.name)

        async def gone():
            return not await self.home.find(kinds.NAMESPACE, self.home.name)

        await eventually(gone, START_SECONDS)

    async def install(self, values):
        self._values = merged(self._values, values)
        await self.release.install(self._values)
        await eventually(self._rolled_out, START_SECONDS)

    async def upgrade(self, changes):
        self._values = merged(self._values, changes)
        await self.release.upgrade(self._values)
        await eventually(self._rolled_out, START_SECONDS)

    async def _rolled_out(self):
        wanted = 0
        for deployment in await self.home.items(kinds.DEPLOYMENT):
            status, replicas = deployment["status"], deployment["spec"]["replicas"]
            assert status["observedGeneration"] == deployment["metadata"]["generation"]
            assert status.get("updatedReplicas", 0) == status.get("readyReplicas", 0) == replicas, status
            wanted += replicas
        return len(await self.home.items(kinds.POD)) == wanted

    async def logs(self):
        texts = []
        for pod in await self.home.items(kinds.POD):
            name, status = pod["metadata"]["name"], pod["status"]
            path = kinds.POD.path(self.home.name, name, "log")
            texts.append(f"--- {name}: {status['phase']}")
            for container in status.get("containerStatuses", ()):
                if container["lastState"] or "running" not in container["state"]:
                    texts.append(f"{container['state']}, and before that {container['lastState']}")
                if "running" in container["state"]:
                    with ignoring_absence():  # after an uninstall, the pod may go at any moment
                        texts.append((await self._client.request("GET", path)).decode())
        return "\n".join(texts)

    async def assert_healthy(self):
        assert await self.denied_requests() == 0
        for pod in await self.home.items(kinds.POD):
            assert pod["status"]["containerStatuses"][0]["restartCount"] == 0, pod["status"]
        assert "Traceback" not in await self.logs()

    async def denied_requests(self):
        """Of any verb and by anyone, as the API server counts them."""
        return await self._denied_ever() - self._denied_before

    async def _denied_ever(self):
        samples = await self._samples("/metrics", "authorization_attempts_total")
        return sum(sample.value for sample in samples if sample.labels["result"] != "allowed")

    async def cpu_samples_taken(self):
        """By the only recommender."""
        (pod,) = await self.home.items(kinds.POD, "app.kubernetes.io/component=recommender")
        path = f"/api/v1/namespaces/{self.home.name}/pods/{pod['metadata']['name']}:8942/proxy/metrics"
        samples = await self._samples(path, "vpa_quality_cpu_recommendations_cores_count")
        return sum(sample.value for sample in samples)

    async def _samples(self, path, name):
        lines = (await self._client.request("GET", path)).decode().splitlines()
        wanted = "\n".join(line for line in lines if line.startswith(name))
        return [sample for family in text_string_to_metric_families(wanted) for sample in family.samples]
