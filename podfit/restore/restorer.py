"""Restores one pod: in place as far as that goes, and then by eviction if that was asked for."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from podfit.restore.resizes import refusal, reread, resize
from updater.explain import changes, describe, still_killed_after_resize
from vpa_core.api.duration import format_duration
from vpa_core.api.meta import Key, View
from vpa_core.api.pod import Pod
from vpa_core.api.sizing_context import SizingContext
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.sizing.originals import as_running
from vpa_core.sizing.restore import Restoration, restoration
from vpa_core.state.sizes import Sizes
from vpa_core.usage.metrics_api import PodUsage, working_set

_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.25, 3.0


class Verdict(NamedTuple):
    result: str
    """`planned`, `restored`, `pending`, `blocked`, `evicted`, `skipped` or `failed`."""
    message: str


class _Pods(View, frozen=True):
    items: tuple[Pod, ...] | None = None


@dataclass(frozen=True)
class Restorer:
    client: KubeClient
    context: SizingContext
    usage: Mapping[Key, PodUsage]
    timeout: float

    async def preview(self, pod: Pod) -> Verdict:
        goal, obstacles = self._plan(pod)
        if refused := await refusal(self.client, pod, goal):
            return Verdict("blocked", refused)
        return _verdict("planned", pod, goal, obstacles)

    async def send(self, pod: Pod) -> Verdict:
        """`pending` means that the kubelet has yet to act."""
        goal, obstacles = self._plan(pod)
        try:
            if goal.spec != pod.spec or not obstacles:
                await resize(self.client, pod, lambda present: self._plan(present).goal)
        except ApiError as error:
            if error.status not in (400, 403, 422) or error.is_unauthorized:
                raise
            return Verdict("blocked", error.message)
        return _verdict("pending", pod, goal, obstacles)

    async def confirm(self, pod: Pod, sent: Verdict, deadline: float) -> Verdict:
        """A resize that still waits for room stays, and the kubelet makes it when it can."""
        pause = _FIRST_POLL_SECONDS
        while as_running(pod := await reread(self.client, pod)).spec != pod.spec:
            waiting = pod.resize_condition("PodResizePending")
            if waiting and waiting.reason == "Infeasible":
                await resize(self.client, pod, as_running)
                return Verdict("blocked", f"its node cannot hold that size: {waiting.message}")
            if time.monotonic() >= deadline:
                trouble = waiting or pod.resize_condition("PodResizeInProgress")
                why = f": {trouble.message or trouble.reason}" if trouble and trouble.reason else ""
                return Verdict("pending", f"the kubelet has not made the resize yet{why}")
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LAST_POLL_SECONDS)
        return sent._replace(result="restored")

    async def evict(self, pod: Pod, left: Verdict) -> Verdict:
        """Returns once the owner has as many Ready pods as before, so that it loses one at a time."""
        if pod.metadata.controller is None:
            return left._replace(message=f"{left.message}; not evicted, as nothing would replace it")
        serving = await self._serving(pod)
        metadata = {"name": pod.metadata.name, "namespace": pod.metadata.namespace}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata}
        options = {"deleteOptions": {"preconditions": {"uid": pod.metadata.uid}}}
        try:
            await self.client.request("POST", kinds.POD.path(*pod.key, "eviction"), eviction | options)
        except ApiError as error:
            if error.status != 429:
                raise
            return left._replace(message=f"{left.message}; not evicted: {error.message}")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.timeout):
                while True:
                    if await self._serving(pod) >= serving:
                        return Verdict("evicted", left.message)
                    await asyncio.sleep(1)
        return Verdict(
            "failed", f"evicted, but no replacement was Ready within {format_duration(self.timeout)}"
        )

    def _plan(self, pod: Pod) -> Restoration:
        plan = restoration(pod, self.context, working_set(self.usage.get(pod.key, {})))
        if plan == Restoration(pod) and (names := still_killed_after_resize(pod, time.time())):
            why = "keeps being OOM-killed, and the kubelet may still hold it to an earlier limit"
            return Restoration(pod, (f"{', '.join(names)} {why}",))
        return plan

    async def _serving(self, pod: Pod) -> int:
        listed = await self.client.get(kinds.POD.path(pod.metadata.namespace), _Pods)
        owner = pod.metadata.controller
        return sum(p.is_live and p.is_ready and p.metadata.controller == owner for p in listed.items or ())


def _verdict(result: str, pod: Pod, goal: Pod, obstacles: tuple[str, ...]) -> Verdict:
    changed = describe(list(changes(Sizes.of(as_running(pod)), Sizes.of(goal))))
    if not obstacles:
        return Verdict(result, changed or "it keeps the size that it runs with")
    return Verdict("blocked", "; ".join(obstacles) + (f". In place only: {changed}" if changed else ""))
