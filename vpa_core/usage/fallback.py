"""Follows the pods of unreadable nodes through the metrics API.

That API gets all its samples at once, every 15 or 60 seconds. So one pod is asked for until it has a new
sample, and only then are all listed.
"""

import asyncio
import itertools
from collections.abc import Callable

from vpa_core.api.meta import Key
from vpa_core.api.scope import Scope
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.log import get_logger
from vpa_core.pacing import paced, release
from vpa_core.usage import pace
from vpa_core.usage.followed import FollowedNode, FollowedPod
from vpa_core.usage.metrics_api import get_readings, list_readings

log = get_logger(__name__)

_MOST_NAMESPACES = 50
_PROBED = 3

_Pods = dict[Key, tuple[FollowedNode, FollowedPod]]


class Fallback:
    def __init__(self, client: KubeClient, scope: Scope, clock: Callable[[], float]) -> None:
        self._client = client
        self._scope = scope
        self._clock = clock
        self._nodes: set[FollowedNode] = set()
        self._has_nodes = asyncio.Event()
        self._has_said = False
        self.is_served = True

    def add(self, node: FollowedNode) -> None:
        self._nodes.add(node)
        self._has_nodes.set()

    def discard(self, node: FollowedNode) -> None:
        self._nodes.discard(node)
        if not self._nodes:
            self._has_nodes.clear()

    async def run(self) -> None:
        while True:
            await self._has_nodes.wait()
            with log.surviving("Cannot follow pods through the metrics API"):
                probed = await self._list_or_wait()
                deadline = self._clock() + pace.API_LIST
                await asyncio.sleep(pace.API_QUIET)
                await self._wait_for_samples(probed, deadline)
                continue
            await asyncio.sleep(pace.API_LIST)

    async def _list_or_wait(self) -> _Pods:
        try:
            probed = await self._list()
        except ApiError as error:
            self.is_served = False
            if not self._has_said:
                self._has_said = True
                message = "Cannot read the metrics API, so pods on unreadable nodes give no signals."
                log.info(message + error.advice("get and list on pods.metrics.k8s.io"), error=error)
            await asyncio.sleep(0 if error.is_transient else pace.API_LIST - pace.API_QUIET)
            return {}
        self.is_served = True
        return probed

    async def _list(self) -> _Pods:
        """Returns a few pods to ask for next, those at risk first."""
        pods: _Pods = {}
        async for node in paced(list(self._nodes)):
            pods.update((followed.pod.key, (node, followed)) for followed in node.pods.values())
        namespaces = {key.namespace for key in pods}
        at_risk: _Pods = {}
        others: _Pods = {}
        for namespace in sorted(namespaces) if len(namespaces) <= _MOST_NAMESPACES else [self._scope.only]:
            found = await list_readings(self._client, namespace, pods.__contains__)
            async for pair, readings in paced(found.items()):
                node, followed = pods[key := Key(*pair)]
                if self._is_followed(node, followed):
                    node.take_readings(followed, readings, now := self._clock())
                    chosen = at_risk if node.is_at_risk(followed, now) else others
                    if len(chosen) < _PROBED:
                        chosen[key] = node, followed
            await release(found)
        return dict(itertools.islice((at_risk | others).items(), _PROBED))

    async def _wait_for_samples(self, probed: _Pods, deadline: float) -> None:
        """Takes turns among the pods, because one pod's sample can be the same in two of the API's rounds."""
        for key, (node, followed) in itertools.cycle(probed.items()):
            if self._clock() > deadline or not self._is_followed(node, followed):
                return
            try:
                readings = await get_readings(self._client, key)
            except ApiError:
                return
            if self._is_followed(node, followed) and node.take_readings(followed, readings, self._clock()):
                return
            await asyncio.sleep(pace.API_PROBE)

    def _is_followed(self, node: FollowedNode, followed: FollowedPod) -> bool:
        return node in self._nodes and node.pods.get(followed.pod.metadata.uid) is followed
