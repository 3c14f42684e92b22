"""What pods remember of their past: restarts, kills and resizes."""

from collections.abc import Sequence
from datetime import datetime

from podfit.kubectl.output import Data
from podfit.survey.sizes import moment
from updater.explain import changes, describe
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.state.manual_resize import manual_resize
from vpa_core.state.records import failed_resize, last_eviction, last_reboost, last_resize
from vpa_core.state.sizes import Sizes


class Restarts(Data, frozen=True):
    count: int
    last_time: datetime | None
    last_reason: str
    oom_killed: int
    """In how many pods the container's last end was an OOM kill. A pod remembers no earlier one."""
    last_oom_kill: datetime | None


class Happening(Data, frozen=True):
    time: datetime
    kind: str
    message: str


def restarts_of(pods: Sequence[Pod], container: str) -> Restarts:
    statuses = [status for pod in pods if (status := pod.status_of(container))]
    ends = [
        (end.finished_at, end.reason or f"exit code {end.exit_code}")
        for status in statuses
        if (end := status.last_end) and end.finished_at
    ]
    kills = [kill for status in statuses if (kill := status.oom_kill)]
    last_time, last_reason = max(ends) if ends else (None, "")
    return Restarts(
        count=sum(status.restart_count for status in statuses),
        last_time=last_time,
        last_reason=last_reason,
        oom_killed=len(kills),
        last_oom_kill=max((kill.finished_at for kill in kills if kill.finished_at), default=None),
    )


def resizes_of(pod: Pod, container: str | None = None) -> list[Happening]:
    """The last of each kind, oldest first. With `container`, only those that concern it."""
    found = []
    if record := last_resize(pod):
        changed = [c for c in changes(record.before, Sizes.of(pod)) if container in (None, c.container)]
        why = f" ({record.reason})" if record.reason else ""
        found += [(record.at, "resized", describe(changed) + why)] if changed else []
    if container is None and (reboost := last_reboost(pod)):
        found.append((reboost.at, "boosted again", f"after a restart, {reboost.count} in a row"))
    if manual := manual_resize(pod):
        found.append((manual.at, "resized by hand", "that size is its floor for a day"))
    if container is None and (failure := failed_resize(pod)):
        found.append((failure.at, "resize failed", failure.message))
    return [
        Happening(time=time, kind=kind, message=message)
        for at, kind, message in sorted(found)
        if (time := moment(at))
    ]


def last_evicted(vpa: Vpa, pods: Sequence[Pod]) -> datetime | None:
    """The record is written first, so it counts only once its pod has gone."""
    record = last_eviction(vpa)
    return moment(record.at) if record and all(pod.metadata.uid != record.pod for pod in pods) else None
