"""Pauses, and then previews or makes each pod's way back to its submitted size."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from functools import partial

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from podfit.kubectl.output import Data, counted, remark, show, show_data, text
from podfit.kubectl.selection import Selection
from podfit.kubectl.session import Session
from podfit.pause.run import change_all, set_pause
from podfit.pause.targets import Target, find_targets, selects_vpas
from podfit.restore.hpas import restore_targets
from podfit.restore.pods import changed_pods
from podfit.restore.resizes import AT_ONCE
from podfit.restore.restorer import Restorer, Verdict
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.api.sizing_context import SizingContext
from vpa_core.cluster.capabilities import read_server_version
from vpa_core.failure import Fatal
from vpa_core.kube.errors import ApiError
from vpa_core.usage.metrics_api import PodUsage, list_pod_usage

# How long the updater and the webhook may take to obey a pause.
_BRAKING_SECONDS = 2.0
_STYLES = {"planned": "cyan", "restored": "green", "evicted": "green", "failed": "red"}


class Outcome(Data, frozen=True):
    namespace: str
    name: str
    result: str
    message: str


async def run(
    session: Session, *, apply: bool, evict: bool, each_vpa: bool, reason: str, timeout: float
) -> int:
    vpas = (await Selection.read(session)).vpas() if selects_vpas(session, each_vpa=each_vpa) else None
    if vpas == []:
        raise Fatal(f"found no VPA to restore in {session.place}; -n or -A alone needs none")
    if apply:
        await _pause(session, await find_targets(session, each_vpa=each_vpa), reason)
    await restore_targets(session, None if vpas is None else {vpa.key for vpa in vpas}, apply=apply)
    pods = await changed_pods(session, vpas)
    context = SizingContext(server_version=await read_server_version(session.client))
    restorer = Restorer(session.client, context, await _usage(session) if pods else {}, timeout)
    verdicts: dict[Key, Verdict] = {}
    try:
        await _Rounds(pods, verdicts).take(restorer, apply=apply, evict=evict)
    finally:
        # A run that is cut short still says what it changed.
        _print(session, verdicts)
    results = Counter(verdict.result for verdict in verdicts.values())
    remark(_summary(session, results, apply=apply, evict=evict))
    return 1 if results["failed"] or (apply and (results["blocked"] or results["pending"])) else 0


async def _pause(session: Session, targets: list[Target], reason: str) -> None:
    """With no end, since podfit would size the pods again at once."""
    outcomes = await change_all(session.client, targets, partial(set_pause, until=math.inf, reason=reason))
    for target, outcome in outcomes.items():
        if outcome.result == "failed":
            raise Fatal(f"cannot pause {target}, so no pod was restored: {outcome.message}")
    if paused := [target for target, outcome in outcomes.items() if outcome.result == "paused"]:
        remark(f"Paused {paused[0] if len(paused) == 1 else counted(len(paused), 'object')}.")
        await asyncio.sleep(_BRAKING_SECONDS)


async def _usage(session: Session) -> dict[Key, PodUsage]:
    try:
        return await list_pod_usage(session.client, session.namespace)
    except ApiError as error:
        remark(f"Cannot read usage, so only the kubelet checks that a lower memory limit is safe: {error}")
        return {}


class _Rounds:
    """All resizes are sent before any is awaited, since one pod's shrink may be another's room."""

    def __init__(self, pods: list[Pod], verdicts: dict[Key, Verdict]) -> None:
        self._pods, self._verdicts = pods, verdicts
        console = Console(stderr=True)
        columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
        self._progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)

    async def take(self, restorer: Restorer, *, apply: bool, evict: bool) -> None:
        verdicts = self._verdicts
        with self._progress:
            if not apply:
                await self._round("Checking", [[pod] for pod in self._pods], restorer.preview)
                return
            await self._round("Resizing", [[pod] for pod in self._pods], restorer.send)
            deadline = time.monotonic() + restorer.timeout
            sent = [[pod] for pod in self._with("pending")]
            await self._round("Waiting", sent, lambda pod: restorer.confirm(pod, verdicts[pod.key], deadline))
            by_owner = defaultdict(list)
            for pod in self._with("blocked", "pending") if evict else ():
                by_owner[pod.metadata.namespace, pod.metadata.controller].append(pod)
            lines = list(by_owner.values())
            await self._round("Evicting", lines, lambda pod: restorer.evict(pod, verdicts[pod.key]))

    def _with(self, *results: str) -> list[Pod]:
        return [pod for pod in self._pods if self._verdicts[pod.key].result in results]

    async def _round(
        self, title: str, lines: list[list[Pod]], step: Callable[[Pod], Awaitable[Verdict]]
    ) -> None:
        """The pods of one line go one by one, and stop at the first that fails."""
        if not lines:
            return
        task, waiting = self._progress.add_task(title, total=sum(map(len, lines))), iter(lines)

        async def work() -> None:
            for line in waiting:
                for pod in line:
                    verdict = self._verdicts[pod.key] = await _settled(step(pod))
                    self._progress.advance(task)
                    if verdict.result == "failed":
                        break

        async with asyncio.TaskGroup() as tasks:
            for _ in range(AT_ONCE):
                tasks.create_task(work())


async def _settled(step: Awaitable[Verdict]) -> Verdict:
    try:
        return await step
    except ApiError as error:
        # An outage ends the run. A 500 is what a broken webhook gives, perhaps for this pod alone.
        if error.is_transient and error.status != 500:
            raise
        return Verdict("skipped", "it has ended") if error.is_not_found else Verdict("failed", error.message)


def _print(session: Session, verdicts: dict[Key, Verdict]) -> None:
    ordered = sorted(verdicts.items())
    if session.options.output:
        items = [Outcome(*key, result=v.result, message=v.message) for key, v in ordered]
        show_data({"items": items}, session.options.output)
    elif ordered:
        show(
            text("") + text(f"{v.result:<10}", _STYLES.get(v.result, "yellow")) + text(f"{key}  {v.message}")
            for key, v in ordered
        )


def _summary(session: Session, results: Counter[str], *, apply: bool, evict: bool) -> str:
    tally = ", ".join(f"{count} {result}" for result, count in sorted(results.items()))
    sentences = [f"{counted(results.total(), 'pod')}: {tally}."]
    if not results:
        sentences = [f"No pod to restore in {session.place}."]
    if results["blocked"] and not evict:
        sentences.append("Only a new pod restores a blocked one; --evict replaces them one at a time.")
    elif results["blocked"] and not apply:
        sentences.append("The blocked ones would be evicted.")
    advice = "The pause stays until `podfit resume`." if apply else "Nothing was changed; add --apply."
    return " ".join([*sentences, advice])
