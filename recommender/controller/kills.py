"""Reading OOM kills from pod statuses, and memory evictions from Events."""

from collections.abc import Iterator

from recommender.history.oom import Kill
from vpa_core.api.meta import Key, Metadata, Object, View, unix_time
from vpa_core.api.pod import Container, Pod, Terminated
from vpa_core.api.quantity import MEMORY, parse_amount
from vpa_core.sizing.originals import submitted_resources


class _Subject(View, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""


class _EvictionDetails(View, frozen=True, rename=None):
    offending_containers: str = ""
    offending_containers_usage: str = ""
    starved_resource: str = ""


class _EventMetadata(Metadata, frozen=True):
    annotations: _EvictionDetails | None = None  # type: ignore[assignment]


class EvictionEvent(Object, frozen=True):
    """An Event with reason Evicted, as the kubelet records it under node pressure."""

    metadata: _EventMetadata = _EventMetadata()
    involved_object: _Subject = _Subject()

    @property
    def pod(self) -> Key:
        return Key(self.involved_object.namespace, self.involved_object.name)


def oom_kills(pod: Pod, before: Pod | None = None) -> Iterator[tuple[str, Kill]]:
    """Each container's latest kill, whether or not it was reported already. `before` is the last version."""
    for container in pod.long_running:
        status = pod.status_of(container.name)
        ended = status.oom_kill if status else None
        if ended and ended.finished_at:
            yield container.name, _kill(pod, before, container, ended)


def evictions(event: EvictionEvent) -> Iterator[tuple[str, Kill]]:
    """Raises ValueError if the Event's annotations make no sense."""
    details = event.metadata.annotations
    if details is None or not details.offending_containers or event.involved_object.kind != "Pod":
        return
    if details.starved_resource != MEMORY:
        return
    time = unix_time(event.metadata.creation_timestamp)
    containers, usages = details.offending_containers, details.offending_containers_usage
    for container, usage in zip(containers.split(","), usages.split(","), strict=True):
        yield container, Kill(event.pod.name, event.metadata.uid, time, parse_amount(MEMORY, usage))


def _kill(pod: Pod, before: Pod | None, container: Container, ended: Terminated) -> Kill:
    resources = pod.effective_resources(container)
    limit = resources.limits.get(MEMORY, 0)
    # If a resize and the kill arrive in one update, the lower limit is the one that can have been hit.
    earlier = before.status_of(container.name) if before else None
    if earlier and earlier.resources and (earlier_limit := earlier.resources.limits.get(MEMORY, 0)):
        limit = min(limit, earlier_limit)
    finished = unix_time(ended.finished_at)
    return Kill(
        pod=pod.metadata.name,
        source=pod.metadata.uid,
        time=finished,
        request=resources.requests.get(MEMORY, 0),
        limit=limit,
        ran_for=finished - unix_time(ended.started_at or ended.finished_at),
        submitted_limit=submitted_resources(pod, container).limits.get(MEMORY, 0),
    )
