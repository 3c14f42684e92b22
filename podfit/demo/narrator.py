"""Prints what happens to the demo's pods and VPAs, as the API server reports it."""

import asyncio
import time
from collections.abc import Iterator, Mapping

from rich.console import Console
from rich.status import Status
from rich.table import Table
from rich.text import Text

from podfit.sandbox.namespace import Namespace
from vpa_core.api.annotations import UPDATES
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import describe_amount
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds
from vpa_core.kube.informer import Informer
from vpa_core.kube.store import Store

COLOURS = {
    "webhook": "magenta",
    "recommender": "blue",
    "updater": "cyan",
    "kubelet": "yellow",
    "demo": "white",
    "event": "dim",
}


class Narrator:
    def __init__(self, console: Console, namespace: Namespace) -> None:
        self.pods = Store[Pod](keep=lambda pod: pod.metadata.controller is not None)
        self.vpas = Store[Vpa]()
        self._console = console
        self._namespace = namespace
        self._started = time.monotonic()

    async def run(self) -> None:
        self.pods.subscribe(self._on_pod)
        self.vpas.subscribe(self._on_vpa)
        client, name = self._namespace.client, self._namespace.name
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(Informer(client, kinds.POD, Pod, self.pods, namespace=name).run())
            tasks.create_task(Informer(client, kinds.VPA, Vpa, self.vpas, namespace=name).run())

    def open_scene(self, title: str, story: str) -> None:
        self._console.print(Text.assemble("\n", (title, "bold"), "  ", (story, "dim")))

    def close_scene(self, outcome: str) -> None:
        self._console.print(Text(f"      ✓ {outcome}", "green"))

    def waiting_for(self, what: str) -> Status:
        return self._console.status(Text(f"waiting for {what}", "dim"))

    def say(self, who: str, what: str) -> None:
        line = Table.grid(padding=(0, 2))
        line.add_column(width=6, justify="right", style="dim")
        line.add_column(width=11, style=COLOURS[who])
        elapsed = time.monotonic() - self._started
        line.add_row(f"{elapsed:.1f}s", who, Text(what, "dim" if who == "event" else ""))
        self._console.print(line)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new:
            for who, what in _news(old, new):
                self.say(who, what)

    def _on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        if (target := _target(new)) and target != _target(old):
            self.say("recommender", f"recommends {describe(target)}")


def describe(requests: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {describe_amount(name, size)}" for name, size in requests.items()) or "nothing"


def requests_in_force(pod: Pod) -> Mapping[str, int]:
    return pod.effective_resources(pod.spec.containers[0]).requests


def _news(old: Pod | None, new: Pod) -> Iterator[tuple[str, str]]:
    name, wanted = new.metadata.name, new.spec.containers[0].resources.requests
    if old is None:
        if new.is_boosted or UPDATES in new.metadata.annotations:
            yield "webhook", f"{'boosts' if new.is_boosted else 'sizes'} new pod {name}: {describe(wanted)}"
        return
    if new.condition("DisruptionTarget") and not old.condition("DisruptionTarget"):
        yield "updater", f"evicts {name}"
    if new.is_ready and not old.is_ready:
        yield "kubelet", f"{name} is Ready on {new.spec.node_name}, requesting {describe(wanted)}"
    if wanted != old.spec.containers[0].resources.requests:
        yield "updater", f"{'unboosts' if new.is_boosted else 'resizes'} {name} to {describe(wanted)}"
    if (answer := _resize_answer(new)) and answer != _resize_answer(old):
        yield "kubelet", f"answers {answer}"
    if old.is_ready and requests_in_force(new) != requests_in_force(old):
        restarts = new.status.container_statuses[0].restart_count
        yield "kubelet", f"applies it in place, with {restarts} restarts"


def _resize_answer(pod: Pod) -> str | None:
    condition = pod.resize_condition("PodResizePending") or pod.resize_condition("PodResizeInProgress")
    return (condition.reason or "InProgress") if condition else None


def _target(vpa: Vpa | None) -> Mapping[str, int]:
    entry = vpa.recommendation_for("app") if vpa else None
    return entry.target if entry else {}
