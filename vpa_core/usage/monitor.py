"""Follows what the wanted pods use, and tells of those that may be running out."""

import asyncio
from collections.abc import Callable

from prometheus_client import CollectorRegistry

from vpa_core.api.meta import Key
from vpa_core.api.node import Node
from vpa_core.api.pod import Pod
from vpa_core.api.signals import PodSignals
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.client import KubeClient
from vpa_core.log import get_logger
from vpa_core.pacing import paced
from vpa_core.runtime.kubelet_settings import KubeletSettings
from vpa_core.runtime.published import publish
from vpa_core.runtime.settings import own_namespace
from vpa_core.usage import pace
from vpa_core.usage.coverage import (
    CoverageMetrics,
    Group,
    ProblemLog,
    PublishedCoverage,
    config_map_name,
    grouped,
)
from vpa_core.usage.fallback import Fallback
from vpa_core.usage.followed import FollowedNode, FollowedPod
from vpa_core.usage.kubelet import KubeletClient
from vpa_core.usage.node_reader import NodeReader

log = get_logger(__name__)

_NEW_NODES_A_SECOND = 60


class UsageMonitor:
    def __init__(
        self,
        *,
        client: KubeClient,
        cluster: Cluster,
        settings: KubeletSettings,
        registry: CollectorRegistry,
        is_wanted: Callable[[Pod], bool],
        on_signal: Callable[[Pod, PodSignals], None],
        clock: Callable[[], float],
    ) -> None:
        """`is_wanted` is asked again when the pod, or the spec or annotations of a VPA of it, change."""
        self._client = client
        self._cluster = cluster
        self._settings = settings
        self._is_wanted = is_wanted
        self._on_signal = on_signal
        self._clock = clock
        self._fallback = Fallback(client.urgent(), cluster.scope, clock)
        self._problems = ProblemLog()
        self._readers: dict[str, NodeReader] = {}
        self._unstarted = asyncio.Queue[NodeReader]()
        CoverageMetrics(registry, self.coverage)

    def signals(self, pod: Pod) -> PodSignals:
        """Of the containers that have fresh samples."""
        reader = self._readers.get(pod.spec.node_name)
        followed = reader.node.pods.get(pod.metadata.uid) if reader else None
        return followed.signals(self._clock()) if followed else {}

    def watch(self, pod: Pod, seconds: float) -> None:
        """For that long, each of its samples is told, and its throttling is read often."""
        reader = self._readers.get(pod.spec.node_name)
        if reader and (followed := reader.node.pods.get(pod.metadata.uid)):
            was_watched = self._clock() < followed.watched_until
            reader.node.watch(followed, self._clock() + seconds)
            if not was_watched:
                reader.wake()

    def coverage(self) -> tuple[Group, ...]:
        return grouped((name, found) for name, reader in self._readers.items() if (found := reader.coverage))

    async def run(self) -> None:
        cluster = self._cluster
        cluster.pods.subscribe(self._on_pod)
        cluster.vpas.subscribe(self._on_vpa)
        cluster.nodes.subscribe(self._on_node)
        async for pod in paced(cluster.pods):
            with log.surviving("Cannot follow a pod", pod=pod.key):
                self._on_pod(None, cluster.pods.get(pod.key))
        async with (
            KubeletClient.connect(self._client.credentials, self._settings, self._clock) as kubelets,
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(self._fallback.run())
            tasks.create_task(self._publish_coverage())
            while True:
                reader = await self._unstarted.get()
                delay = self._unstarted.qsize() / _NEW_NODES_A_SECOND % pace.SUMMARY
                tasks.create_task(reader.run(kubelets, delay))

    async def _publish_coverage(self) -> None:
        settings, published = self._settings, None
        shard = settings.shard_index if settings.shard_count > 1 else None
        key = Key(own_namespace(), config_map_name(shard, dry_run=settings.dry_run))
        while True:
            if (latest := PublishedCoverage(groups=self.coverage())) != published:
                loss = "`podfit doctor` cannot show them"
                if not await publish(self._client, key, latest, "the nodes' signals", loss):
                    return
                published = latest
            await asyncio.sleep(pace.PUBLISH)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.is_live and new.status.phase == "Running" and self._is_wanted(new):
            reader = self._readers.get(new.spec.node_name) or self._add_reader(new.spec.node_name)
            if reader.node.put(new, self._clock()):
                reader.wake()
        elif (pod := new or old) and (left := self._readers.get(pod.spec.node_name)):
            left.node.drop(pod.metadata.uid)
            if not left.node.pods:
                del self._readers[left.node.name]
                self._fallback.discard(left.node)
                left.wake()

    def _rare_page(self) -> float:
        return pace.rare_page(len(self._readers))

    def _add_reader(self, name: str) -> NodeReader:
        node = FollowedNode(name, self._tell)
        reader = NodeReader(
            node, self._cluster.nodes, self._fallback, self._problems, self._rare_page, self._clock
        )
        self._readers[name] = reader
        if self._settings.read_kubelets:
            self._unstarted.put_nowait(reader)
        else:
            reader.disable()
        return reader

    def _on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        if old and new and (old.spec, old.metadata.annotations) == (new.spec, new.metadata.annotations):
            return
        for vpa in filter(None, (old, new)):
            for pod in self._cluster.pods.pods_of(vpa):
                self._on_pod(pod, pod)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if new and (reader := self._readers.get(new.metadata.name)) and new.kubelet != (old and old.kubelet):
            reader.retry()

    def _tell(self, followed: FollowedPod) -> None:
        with log.surviving("Cannot act on a pod's signals", pod=followed.pod.key):
            if signals := followed.signals(self._clock()):
                self._on_signal(followed.pod, signals)
