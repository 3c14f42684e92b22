"""The pauses in force, each with the VPAs that it holds."""

import math
from collections.abc import Iterable
from datetime import datetime

from podfit.kubectl.output import Data
from vpa_core.api.levels import Reach
from vpa_core.api.meta import api_time
from vpa_core.api.vpa import Vpa
from vpa_core.policy.pause import PAUSED, SHRINKS_PAUSED, Pause, pause_of


class Paused(Data, frozen=True):
    subject: str
    """Such as `Namespace shop`, or `shop/web` for one workload."""
    only_shrinks: bool
    until: datetime | None
    reason: str
    vpas: int


def pauses_of(vpas: Iterable[Vpa], now: float) -> list[Paused]:
    """The widest comes first. A VPA under several is counted for the one that lasts longest."""
    held: dict[tuple[str, bool, Pause], int] = {}
    for vpa in vpas:
        for switch in (PAUSED, SHRINKS_PAUSED):
            if pause := pause_of(vpa, now, switch):
                key = _subject(vpa, pause.level), switch is SHRINKS_PAUSED, pause
                held[key] = held.get(key, 0) + 1
    widest_first = sorted(held.items(), key=lambda item: list(Reach).index(item[0][2].level))
    return [
        Paused(
            subject=subject,
            only_shrinks=only_shrinks,
            until=None if pause.until == math.inf else api_time(pause.until),
            reason=pause.reason,
            vpas=count,
        )
        for (subject, only_shrinks, pause), count in widest_first
    ]


def _subject(vpa: Vpa, level: Reach) -> str:
    namespace = vpa.metadata.namespace
    wide = {Reach.CLUSTER: "The cluster", Reach.NAMESPACE: f"Namespace {namespace}"}
    return wide.get(level, f"{namespace}/{vpa.metadata.name}")
