"""What a scene works with: a namespace, the running podfit, and a way to wait for what must happen."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from podfit.demo.narrator import Narrator
from podfit.sandbox.component import Component
from podfit.sandbox.namespace import Namespace
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds

TIMEOUT_SECONDS = 60


class NotSeen(Exception):
    """A step of the demo did not happen."""


@dataclass(frozen=True)
class Stage:
    namespace: Namespace
    podfit: Component
    narrator: Narrator

    async def see(self, what: str, app: str, where: Callable[[Pod], bool]) -> Pod:
        """Waits for a live pod of `app` that passes `where`."""
        deadline = asyncio.get_running_loop().time() + TIMEOUT_SECONDS
        with self.narrator.waiting_for(what):
            while True:
                for pod in self.narrator.pods:
                    if pod.metadata.labels.get("app") == app and pod.is_live and where(pod):
                        return pod
                await self._pause(what, deadline)

    async def see_vpa(self, what: str, name: str, where: Callable[[Vpa], bool]) -> Vpa:
        deadline = asyncio.get_running_loop().time() + TIMEOUT_SECONDS
        with self.narrator.waiting_for(what):
            while True:
                if (vpa := self.narrator.vpas.get(Key(self.namespace.name, name))) and where(vpa):
                    return vpa
                await self._pause(what, deadline)

    async def see_counted(self, metric: str, **labels: str) -> None:
        deadline = asyncio.get_running_loop().time() + TIMEOUT_SECONDS
        while self.podfit.process.poll() is not None or not await self.podfit.metric(metric, **labels):
            await self._pause(f"{metric} to count {labels}", deadline)

    async def see_event(self, pod: Pod, reason: str) -> None:
        """Waits for the pod's Event that gives `reason`, and prints it."""
        deadline = asyncio.get_running_loop().time() + TIMEOUT_SECONDS
        while True:
            for event in await self.namespace.items(kinds.EVENT):
                if event["involvedObject"].get("uid") == pod.metadata.uid and reason in event["message"]:
                    self.narrator.say("event", event["message"])
                    return
            await self._pause(f"an Event that says {reason}", deadline)

    async def _pause(self, what: str, deadline: float) -> None:
        if (status := self.podfit.process.poll()) is not None:
            raise NotSeen(f"podfit exited with status {status} while the demo waited for {what}.")
        if asyncio.get_running_loop().time() > deadline:
            raise NotSeen(f"Waited {TIMEOUT_SECONDS} s in vain for {what}.")
        await asyncio.sleep(0.05)
