"""A test's own namespace: everything of the sandbox's Namespace, plus waiting, typed reads and clean-up."""

import contextlib
import uuid

from podfit.sandbox import objects
from podfit.sandbox.namespace import Namespace, kind_of
from tests.support.waiting import eventually
from vpa_core.api.codec import convert
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import parse_amount
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError


class Scratch(Namespace):
    def __init__(self, client, *, is_kept=False):
        """One that `is_kept` is only stopped at the end, since deleting it takes a hundred requests."""
        super().__init__(client, f"test-{uuid.uuid4().hex[:8]}")
        self._is_kept = is_kept
        self._to_delete = []
        self.has_resized = False

    async def __aenter__(self):
        await super().create(objects.manifest("v1", "Namespace", self.name))
        return self

    async def __aexit__(self, *_):
        with ignoring_absence():
            await (self.behave(frozen="true") if self._is_kept else self.delete(kinds.NAMESPACE, self.name))
        for kind, name in self._to_delete:
            with ignoring_absence():
                await self.delete(kind, name)

    async def create(self, *manifests):
        """Cluster-scoped objects, HPAs and CronJobs made here are deleted after the test."""
        for manifest in manifests:
            created = await super().create(manifest)
            if not kind_of(manifest).namespaced or manifest["kind"] in ("HorizontalPodAutoscaler", "CronJob"):
                self._to_delete.append((kind_of(manifest), created["metadata"]["name"]))
        return created

    async def resize(self, *arguments, **options):
        self.has_resized = True
        return await super().resize(*arguments, **options)

    async def node(self, cpu="4", memory="8Gi"):
        """A simulated node for this test alone. Pods built with `on=` it run on any of the test's nodes."""
        name = f"{self.name}-{uuid.uuid4().hex[:4]}"
        return await self.create(objects.node(name, cpu, memory, pool=self.name))

    async def pods(self, app=None):
        """Live pods as Pod views, oldest first. `items(kinds.POD)` gives all of them, as dicts."""
        found = [convert(item, Pod) for item in await self.items(kinds.POD, f"app={app}" if app else "")]
        return sorted((pod for pod in found if pod.is_live), key=lambda pod: pod.metadata.creation_timestamp)

    async def pod(self, name):
        return convert(await self.get(kinds.POD, name), Pod)

    async def vpa(self, name):
        return convert(await self.get(kinds.VPA, name), Vpa)

    async def wait_pods(self, app, count, where=lambda pod: pod.is_ready, timeout=60):
        """Waits until the app has exactly `count` live pods and all pass `where`. Returns them."""

        async def pods_as_wanted():
            pods = await self.pods(app)
            assert len(pods) == count, f"{len(pods)} live pods of {app}, not {count}"
            for pod in pods:
                assert where(pod), f"{pod.metadata.name}: {pod.spec.containers} {pod.status}"
            return [pods]

        return (await eventually(pods_as_wanted, timeout))[0]

    async def deploy(self, name, *containers, kind="Deployment", replicas=2, **options):
        """Creates a workload (options as for `objects.template`), and returns its pods once Ready."""
        await self.create(objects.workload(kind, name, *containers, replicas=replicas, **options))
        return await self.wait_pods(name, replicas)

    async def events(self, reason=None, about=None):
        """Events as dicts, optionally only those with a reason, or about the object of a name."""
        return [
            event
            for event in await self.items(kinds.EVENT)
            if reason in (None, event.get("reason")) and about in (None, event["involvedObject"].get("name"))
        ]

    async def quota(self, hard, **spec):
        """Creates a ResourceQuota and waits until it has been counted; until then it refuses every pod."""
        name = (await self.create(objects.quota(hard, **spec)))["metadata"]["name"]

        async def counted():
            return (await self.get(kinds.RESOURCE_QUOTA, name))["status"]["used"]

        await eventually(counted)


@contextlib.contextmanager
def ignoring_absence():
    try:
        yield
    except ApiError as error:
        if not error.is_not_found:
            raise


def sizes(pod, resource="cpu", container="app"):
    """(request, limit) in the pod's spec, as millicores or bytes; None where unset."""
    found = next(entry for entry in pod.long_running if entry.name == container).resources
    return found.requests.get(resource), found.limits.get(resource)


def runs_with(pod, container="app", **requests):
    """Whether the kubelet reports these requests in force: runs_with(pod, cpu="200m")."""
    status = pod.status_of(container)
    actual = status.resources.requests if status and status.resources else {}
    return all(actual.get(resource) == parse_amount(resource, size) for resource, size in requests.items())
