"""Sets or removes the annotations of a pause."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

from podfit.kubectl.output import Data, counted, remark, show, show_data, text
from podfit.kubectl.selection import Selection
from podfit.kubectl.session import Session
from podfit.pause.targets import Target, find_targets
from podfit.survey.installs import find_installs
from podfit.survey.levels import LevelReader
from vpa_core.api.levels import Reach
from vpa_core.api.scope import Scope
from vpa_core.cluster.caches import Cluster
from vpa_core.failure import Fatal
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.policy.pause import PAUSED, SHRINKS_PAUSED, Pause, in_force, pause_of, read_pause

_AT_ONCE = 16
_MOST_NAMED = 10
_STYLES = {"paused": "yellow", "resumed": "green", "unchanged": "dim", "failed": "red"}

Change = Callable[[KubeClient, Target], Awaitable[tuple[str, str]]]


class Outcome(Data, frozen=True):
    level: str
    namespace: str
    name: str
    result: str
    message: str


async def pause(session: Session, *, each_vpa: bool, reason: str, seconds: float | None) -> int:
    until = math.ceil(time.time() + seconds) if seconds else math.inf
    targets = await find_targets(session, each_vpa=each_vpa)
    if not targets:
        raise Fatal(f"found nothing to pause in {session.place}")
    outcomes = await change_all(session.client, targets, partial(set_pause, until=until, reason=reason))
    return _report(session, outcomes)


async def resume(session: Session, *, each_vpa: bool) -> int:
    targets = await find_targets(session, each_vpa=each_vpa)
    if not targets:
        remark(f"Nothing to resume in {session.place}.")
    status = _report(session, await change_all(session.client, targets, _lift_pause))
    try:
        remark(*await _pauses_left(session))
    except (ApiError, Fatal) as error:
        remark(f"Cannot tell whether another pause holds: {error}")
    return status


async def set_pause(client: KubeClient, target: Target, *, until: float, reason: str) -> tuple[str, str]:
    """Never cuts a pause short, since it may be someone else's."""
    present = in_force([read_pause(target.reach, await target.read(client))], time.time())
    if present and (present.until > until or (present.until == until and reason in ("", present.reason))):
        return "unchanged", present.describe("it is already")
    await target.write(client, PAUSED.on(until, reason))
    return "paused", Pause(target.reach, until, reason).terms.lstrip(": ")


async def _lift_pause(client: KubeClient, target: Target) -> tuple[str, str]:
    annotations = await target.read(client)
    switches = [switch for switch in (PAUSED, SHRINKS_PAUSED) if switch.key in annotations]
    if not switches:
        return "unchanged", "it has no pause of its own"
    await target.write(client, {key: None for switch in switches for key in switch})
    return "resumed", "shrinks too" if SHRINKS_PAUSED in switches else ""


async def change_all(client: KubeClient, targets: list[Target], change: Change) -> dict[Target, Outcome]:
    turns = asyncio.Semaphore(_AT_ONCE)

    async def settle(target: Target) -> Outcome:
        try:
            async with turns:
                result, message = await change(client, target)
        except ApiError as error:
            result, message = "failed", target.explain(error)
        return Outcome(target.reach, *target.key, result=result, message=message)

    return dict(zip(targets, await asyncio.gather(*map(settle, targets)), strict=True))


def _report(session: Session, outcomes: dict[Target, Outcome]) -> int:
    if session.options.output:
        show_data({"items": list(outcomes.values())}, session.options.output)
    elif outcomes:
        show(
            text("") + text(f"{o.result:<11}", _STYLES[o.result]) + text(f"{target}  {o.message}".rstrip())
            for target, o in outcomes.items()
        )
    return int(any(outcome.result == "failed" for outcome in outcomes.values()))


async def _pauses_left(session: Session) -> list[str]:
    """Each level has a pause of its own, so resuming one may leave a workload paused."""
    cluster, installs = Cluster(session.client, Scope(session.namespace)), await find_installs(session)
    reader = LevelReader(session, cluster, installs)
    await cluster.load()
    notes, now = await reader.read(installs), time.time()
    by_pause: dict[str, list[str]] = {}
    for selected in (await Selection.read(session)).vpas():
        vpa = cluster.vpas.get(selected.key)
        if vpa and (held := pause_of(vpa, now) or pause_of(vpa, now, SHRINKS_PAUSED)):
            why = str(held) if pause_of(vpa, now) else held.describe("shrinks are")
            hint = "; --all resumes each VPA" if held.level == Reach.VPA else ""
            by_pause.setdefault(why + hint, []).append(str(vpa.key))
    for why, names in by_pause.items():
        which = ", ".join(names) if len(names) <= _MOST_NAMED else counted(len(names), "VPA")
        notes.append(f"Still paused: {which}, because {why}.")
    return notes
