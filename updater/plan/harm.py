"""Harm that follows a size below the submitted one. The floor that it sets takes the pod back in one step."""

from updater.plan.context import PlanContext
from updater.plan.observed.oom import RECENT_SECONDS, has_just_failed, keeps_dying, recent_kills
from updater.plan.sizes import Change, changes
from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Container, ContainerStatus, Pod
from vpa_core.api.quantity import MEMORY, RESOURCES, Amounts
from vpa_core.sizing.originals import as_submitted
from vpa_core.state.overrides import Override
from vpa_core.state.records import last_resize
from vpa_core.state.sizes import Sizes

# A lower limit is the likely cause, and would do the same harm at the next start. A lower request seldom is.
_AFTER_A_LOWER_LIMIT, _AFTER_A_LOWER_REQUEST = 30 * 86400, 86400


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


def hold_at_submitted_size(context: PlanContext, pod: Pod) -> None:
    """For all containers, since one that is starved can bring another down."""
    submitted, killed = as_submitted(pod), recent_kills(pod, context.now)
    is_limit_to_blame = any(
        change.field == "limit" and (not killed or (change.resource == MEMORY and change.container in killed))
        for change in _shrinks(pod, Sizes.of(pod))
    )
    until = int(context.now) + (_AFTER_A_LOWER_LIMIT if is_limit_to_blame else _AFTER_A_LOWER_REQUEST)
    held = {
        (override.container, *override.requests) for override in context.overrides if override.is_submitted
    }
    for container in submitted.long_running:
        recommended = context.snapshot.vpa.recommendation_for(container.name)
        for resource in RESOURCES:
            request = container.resources.requests.get(resource)
            if recommended and request and (container.name, resource) not in held:
                override = Override(
                    container.name,
                    "floor",
                    Amounts.of({resource: request}),
                    Amounts.of({resource: recommended.target.get(resource, 0)}),
                    since=int(context.now),
                    is_submitted=True,
                    until=until,
                )
                context.overrides = (*context.overrides, override)


def _shrinks(pod: Pod, sizes: Sizes) -> list[Change]:
    return [
        change for change in changes(Sizes.of(as_submitted(pod)), sizes) if change.is_shrink and change.old
    ]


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
