"""Harm that a pod has come to after podfit made it smaller."""

from typing import NamedTuple

from updater.plan.observed.oom import RECENT_SECONDS, has_just_failed, keeps_dying, recent_kills
from updater.plan.observed.pressure import THROTTLED_AFTER_A_SHRINK, is_stalled, measured_since
from updater.plan.policy import Policy
from updater.plan.sizes import Change, changes
from updater.plan.snapshot import GuardAnswer
from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Container, ContainerStatus, Pod
from vpa_core.api.quantity import MEMORY
from vpa_core.api.signals import PodSignals
from vpa_core.sizing.originals import as_submitted
from vpa_core.sizing.platform import restarted_containers
from vpa_core.state.records import last_resize
from vpa_core.state.sizes import Sizes

# How long a pod may be unready after a shrink: one failed probe is not harm, and a restart takes its time.
_UNREADY_SECONDS = 10.0
_RESTART_SECONDS = 300.0


class Shrink(NamedTuple):
    at: int
    before: Sizes
    changes: list[Change]


class Suspicion(NamedTuple):
    shrink: Shrink
    harm: str
    blamed_at: float
    """Until then the pod may still recover."""
    is_throttling: bool = False


def harm_to(pod: Pod, now: float) -> str:
    """What has happened to the pod since it was made smaller than submitted; empty for nothing."""
    ended = [(c, status) for c in pod.long_running if (status := pod.status_of(c.name)) and status.last_end]
    if not ended or not _shrinks(pod, Sizes.of(pod)):
        return ""
    record = last_resize(pod)
    smaller_since = record.at if record and not _shrinks(pod, record.before) else 0
    # A finished pod shows its last end for ever.
    earliest = max(smaller_since, 0 if pod.is_live else now - RECENT_SECONDS)
    for container, status in ended:
        is_since = status.last_end and unix_time(status.last_end.finished_at) >= earliest
        if is_since and (harm := _harm(pod, container, status, smaller_since, now)):
            return harm
    return ""


def is_a_limit_to_blame(pod: Pod, now: float) -> bool:
    """For a pod that has come to harm: whether a limit that is below the submitted one can explain that."""
    killed = recent_kills(pod, now)
    return any(
        change.field == "limit" and (not killed or (change.resource == MEMORY and change.container in killed))
        for change in _shrinks(pod, Sizes.of(pod))
    )


def recent_shrink(pod: Pod, policy: Policy, now: float) -> Shrink | None:
    """What the pod's last resize took away, if that was recent enough to be blamed for harm."""
    record = last_resize(pod)
    if record is None or not record.watched or now >= record.at + policy.shrink_watch:
        return None
    taken = [change for change in changes(record.before, Sizes.of(pod)) if change.is_shrink]
    return Shrink(record.at, record.before, taken) if taken else None


def suspect_shrink(
    pod: Pod, policy: Policy, now: float, signals: PodSignals, guard: GuardAnswer | None = None
) -> Suspicion | None:
    """A recent shrink that has been followed by harm."""
    shrink = recent_shrink(pod, policy, now)
    if shrink is None or pod.is_boosted:
        return None
    killed = {
        name for name, kill in recent_kills(pod, now).items() if unix_time(kill.finished_at) >= shrink.at
    }
    if any(change.resource == MEMORY and change.container in killed for change in shrink.changes):
        return Suspicion(shrink, "an OOM kill", now)
    if guard and guard.is_healthy is False:
        return Suspicion(shrink, "bad health, as the shrink guard reports", now)
    if suspicion := _shown_by_signals(shrink, signals, now):
        return suspicion
    ready = pod.condition("Ready")
    if killed or ready is None or ready.is_true:
        return None
    restarts = restarted_containers(shrink.before.applied_to(pod), pod)
    due = max(ready.since + _UNREADY_SECONDS, shrink.at + _RESTART_SECONDS if restarts else 0)
    return Suspicion(shrink, "lost readiness", due)


def _shown_by_signals(shrink: Shrink, of_pod: PodSignals, now: float) -> Suspicion | None:
    for change in shrink.changes:
        signals = of_pod.get(change.container) if change.lowers_a_limit else None
        if signals is None:
            continue
        if change.resource == MEMORY:
            if is_stalled(signals, change.new or 0, shrink.at):
                return Suspicion(shrink, "memory stalls", now)
        elif any(t.share >= THROTTLED_AFTER_A_SHRINK for t in measured_since(signals.throttling, shrink.at)):
            return Suspicion(shrink, "CPU throttling", now, is_throttling=True)
    return None


def _shrinks(pod: Pod, sizes: Sizes) -> list[Change]:
    submitted = Sizes.of(as_submitted(pod))
    return [change for change in changes(submitted, sizes) if change.is_shrink and change.old]


def _harm(pod: Pod, container: Container, status: ContainerStatus, smaller_since: float, now: float) -> str:
    if status.name in recent_kills(pod, now):
        return "an OOM kill"
    # A run that began at the larger size may have been ended by the resize itself.
    if not pod.is_live or not status.last_end or unix_time(status.last_end.started_at) < smaller_since:
        return ""
    if keeps_dying(status, now):
        return "a crash loop"
    # The kubelet says why it ended a container only in an Event.
    if container.startup_probe is not None and has_just_failed(status, now) and not pod.is_ready:
        return "a failed start"
    return ""
