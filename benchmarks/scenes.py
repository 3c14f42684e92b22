"""Things that happen to one workload, each timed from its cause to podfit's answer as a watch shows them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import count

from benchmarks.real_cluster import create
from benchmarks.workload import App
from podfit.sandbox import objects
from podfit.sandbox.namespace import Namespace
from podfit.sandbox.objects import Json
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.informer import Informer
from vpa_core.kube.store import Store

DEFERRED_SECONDS = 3
UPDATER_FLAGS = (
    "--leader-elect",
    "--first-shrinks-per-minute=0",
    f"--in-place-deferred-resize-timeout={DEFERRED_SECONDS}s",
)
NO_RECOMMENDER = [{"name": "none"}]

_NAMESPACE = "scenes"
_BOOST_SECONDS = 3
_PATIENCE_SECONDS = 120
_LIMIT = 600 * 2**20


class Scenes:
    def __init__(self, client: KubeClient, pods: Store[Pod]) -> None:
        self._client = client
        self._namespace = Namespace(client, _NAMESPACE)
        self._numbers = count()
        self._sightings: defaultdict[str, list[tuple[float, Pod]]] = defaultdict(list)
        pods.subscribe(self._note)

    async def recommendation(self) -> tuple[float, float]:
        """From the change to the first resize, and from that pod's settling to the second resize."""
        app = await self._deploy(recommenders=NO_RECOMMENDER)
        for name in app.pod_names:
            await self._namespace.behave(name, resize_seconds=1)
        changed = time.time()
        await self._namespace.recommend(app.name, cpu="600m", memory="520Mi")
        resizes = [await self._first([name], lambda pod: _cpu(pod) == 600) for name in app.pod_names]
        (first_at, first), (second_at, _) = sorted(resizes, key=lambda sighting: sighting[0])
        settled_at, _ = await self._first([first.metadata.name], lambda pod: _cpu_in_force(pod) == 600)
        return first_at - changed, second_at - settled_at

    async def unboost(self) -> float:
        """From the moment that the pod's Ready condition makes it due."""
        app = await self._deploy(startupBoost=objects.boost(3, _BOOST_SECONDS), recommenders=NO_RECOMMENDER)
        name = app.pod_names[0]
        _, boosted = await self._first([name], lambda pod: pod.is_boosted and pod.is_ready)
        unboosted_at, _ = await self._first([name], lambda pod: _cpu(pod) < _cpu(boosted))
        return unboosted_at - _since(boosted, "Ready") - _BOOST_SECONDS

    async def deferred_fallback(self) -> float:
        """From the deadline to the eviction."""
        app = await self._deploy(recommenders=NO_RECOMMENDER)
        for name in app.pod_names:
            await self._namespace.behave(name, resize="deferred")
        await self._namespace.recommend(app.name, cpu="600m", memory="520Mi")
        evicted_at, pod = await self._first(app.pod_names, lambda pod: not pod.is_live)
        return evicted_at - _since(pod, "PodResizePending") - DEFERRED_SECONDS

    async def oom_rescue(self) -> float:
        """From the status that shows the kill to the higher limit. The recommender is on that path."""
        app = await self._deploy(objects.container(cpu="300m", memory=f"520Mi/{_LIMIT}"), is_sized=False)
        name = app.pod_names[0]
        await self._namespace.use(name, cpu="200m", memory="650Mi")
        killed_at, _ = await self._first(
            [name], lambda pod: any(s.oom_kill for s in pod.status.container_statuses)
        )
        rescued_at, _ = await self._first(
            [name], lambda p: p.spec.containers[0].resources.limits[MEMORY] > _LIMIT
        )
        return rescued_at - killed_at

    async def _deploy(
        self, container: Json | None = None, *, is_sized: bool = True, **spec: Json | list[Json]
    ) -> App:
        """Unless `is_sized`, the pods are there before their VPA, which starts with no status."""
        app = App(next(self._numbers), _NAMESPACE)
        app.container = container or app.container
        vpa, pods = app.vpa(**spec), app.pods()
        for pod in pods:
            del pod["status"]
        await create(self._client, app.deployment(), app.replica_set())
        if is_sized:
            await create(self._client, vpa)
            await asyncio.sleep(1)  # for the webhook's watch to bring the VPA
            await create(self._client, *pods)
        else:
            del vpa["status"]
            await create(self._client, *pods, vpa)
        for name in app.pod_names:
            await self._first([name], lambda pod: pod.is_ready)
        return app

    def _note(self, old: Pod | None, new: Pod | None) -> None:
        if new:
            self._sightings[new.metadata.name].append((time.time(), new))

    async def _first(self, names: list[str], matches: Callable[[Pod], object]) -> tuple[float, Pod]:
        """The first sighting that matches, past or future."""
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while True:
                if found := [seen for name in names for seen in self._sightings[name] if matches(seen[1])]:
                    return min(found, key=lambda sighting: sighting[0])
                await asyncio.sleep(0.05)


@asynccontextmanager
async def staging(client: KubeClient) -> AsyncIterator[Scenes]:
    await create(client, objects.manifest("v1", "Namespace", _NAMESPACE))
    pods = Store[Pod]()
    informer = Informer(client, kinds.POD, Pod, pods, namespace=_NAMESPACE)
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(informer.run())
        await informer.synced.wait()
        yield Scenes(client, pods)
        watching.cancel()


def _cpu(pod: Pod) -> int:
    return pod.spec.containers[0].resources.requests[CPU]


def _cpu_in_force(pod: Pod) -> int:
    return pod.effective_resources(pod.spec.containers[0]).requests[CPU]


def _since(pod: Pod, kind: str) -> float:
    return next(condition.since for condition in pod.status.conditions if condition.type == kind)
