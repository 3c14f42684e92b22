"""What a pod's OOM kills mean for the updater. The recommender turns them into a higher target."""

from collections.abc import Iterator

from vpa_core.api.meta import unix_time
from vpa_core.api.pod import ContainerStatus, Pod, Terminated
from vpa_core.state.records import last_resize

RECENT_SECONDS = 600.0
"""A container that has run this long since its last kill is over it."""

_KILLS_THAT_PROVE_IT_FAILED = 2
_RESTARTS_OF_A_LOOP = 2


def recent_kills(pod: Pod, now: float) -> dict[str, Terminated]:
    """By container."""
    return {status.name: kill for status, kill in _kills(pod) if _is_recent(status, kill, now)}


def is_crash_looping(pod: Pod, now: float) -> bool:
    """Not serving, and not about to."""
    return not pod.is_ready and (
        bool(recent_kills(pod, now))
        or any(s.state.waiting and s.state.waiting.reason == "CrashLoopBackOff" for s in _statuses(pod))
    )


def keeps_dying(status: ContainerStatus, now: float) -> bool:
    """For any cause. Between two back-offs such a container runs for a moment, and may even be Ready."""
    if status.state.waiting and status.state.waiting.reason == "CrashLoopBackOff":
        return True
    return status.restart_count >= _RESTARTS_OF_A_LOOP and has_just_failed(status, now)


def has_just_failed(status: ContainerStatus, now: float) -> bool:
    """Lately, and after a short run."""
    end = status.last_end
    has_failed = end is not None and (end.exit_code != 0 or end.reason == "OOMKilled")
    return end is not None and has_failed and _is_same_run(status, end, now)


def dying_containers(pod: Pod, now: float) -> list[str]:
    return [status.name for status in _statuses(pod) if keeps_dying(status, now)]


def quickly_killed(pod: Pod, threshold: float) -> set[str]:
    """Containers killed after a short run, where no resize has answered that kill yet."""
    record = last_resize(pod)
    return {
        status.name
        for status, kill in _kills(pod)
        if unix_time(kill.finished_at) - unix_time(kill.started_at) < threshold
        and (record is None or unix_time(kill.finished_at) > record.at)
    }


def restarts_at_oom_resize(pod: Pod, raised: set[str], now: float) -> dict[str, int]:
    """For the record of a resize that raises the memory of `raised`. A run of kills keeps its first count."""
    record = last_resize(pod)
    earlier = record.restarts_at_oom_resize if record else {}
    counts = {}
    for status, kill in _kills(pod):
        if status.name in earlier and _is_same_run(status, kill, now):
            counts[status.name] = earlier[status.name]
        elif status.name in raised and _is_recent(status, kill, now):
            counts[status.name] = status.restart_count
    return counts


def still_killed_after_resize(pod: Pod, now: float) -> list[str]:
    """Containers that go on dying although they were given more memory.

    A kubelet may report such a resize as complete and leave the pod's own cgroup at the old limit. Which
    releases do is not known, so the fault is recognised by its effect.
    """
    record = last_resize(pod)
    if record is None or pod.is_ready:
        return []
    return [
        status.name
        for status, kill in _kills(pod)
        if _is_same_run(status, kill, now)
        and status.state.running is None
        and status.restart_count - record.restarts_at_oom_resize.get(status.name, status.restart_count)
        >= _KILLS_THAT_PROVE_IT_FAILED
    ]


def _statuses(pod: Pod) -> tuple[ContainerStatus, ...]:
    return pod.status.container_statuses + pod.status.init_container_statuses


def _kills(pod: Pod) -> Iterator[tuple[ContainerStatus, Terminated]]:
    return ((status, kill) for status in _statuses(pod) if (kill := status.oom_kill))


def _is_recent(status: ContainerStatus, kill: Terminated, now: float) -> bool:
    is_down = status.state.waiting is not None or status.state.terminated is kill
    return is_down or now - unix_time(kill.finished_at) < RECENT_SECONDS


def _is_same_run(status: ContainerStatus, kill: Terminated, now: float) -> bool:
    ran_for = unix_time(kill.finished_at) - unix_time(kill.started_at or kill.finished_at)
    return ran_for < RECENT_SECONDS and _is_recent(status, kill, now)
