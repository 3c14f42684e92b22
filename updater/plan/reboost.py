"""A container that restarts has to start all over again, so it gets its startup boost again."""

from updater.plan.actions import Resize
from updater.plan.observed.harm import suspect_shrink
from updater.plan.observed.manual_resize import note_manual_resize
from updater.plan.observed.oom import RECENT_SECONDS, recent_kills
from updater.plan.observed.progress import outstanding_changes
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.sizes import changes_between, describe
from vpa_core.api.annotations import BOOST_PREFIX
from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Container, Pod, Terminated
from vpa_core.api.quantity import CPU
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.boost import add_boost
from vpa_core.sizing.fit.qos import GUARANTEED, qos_class
from vpa_core.sizing.grow import grow
from vpa_core.sizing.hpa import is_scaled
from vpa_core.sizing.layout import Size, layout_of
from vpa_core.sizing.originals import submitted_resources
from vpa_core.sizing.steady import replacement_of, steady_size
from vpa_core.sizing.unboost import boost_duration
from vpa_core.state.manual_resize import manual_resize
from vpa_core.state.originals import format_boost_annotation
from vpa_core.state.records import (
    READY_ANNOTATION,
    REBOOST_ANNOTATION,
    Reboost,
    format_record,
    last_reboost,
)

MOST_IN_A_ROW = 3
"""With no long run between them. A crash loop that three boosts did not end is not one of slow starts."""


def plan_reboost(pod: Pod, vpa: Vpa, context: SizingContext, policy: Policy, now: float) -> Resize | None:
    if not (vpa.has_boost and policy.sizing.boost and pod.is_live) or pod.is_boosted:
        return None
    record = last_reboost(pod) or Reboost(0, 0)
    ends = {c.name: end for c in pod.long_running if (end := _restarting(pod, c, vpa, record, policy, now))}
    if not ends or _is_anothers_turn(pod, policy, now):
        return None
    ran_for = max(
        unix_time(end.finished_at) - unix_time(end.started_at or end.finished_at) for end in ends.values()
    )
    count = 1 if ran_for >= RECENT_SECONDS else record.count + 1
    if count > MOST_IN_A_ROW:
        return None
    new_pod = replacement_of(pod, context, policy.sizing)
    born, boosted = add_boost(new_pod, steady_size(new_pod, vpa, policy.sizing).pod, vpa, policy.sizing, [])
    wanted = {(name, CPU): layout_of(born, CPU)[name] for name in boosted if name in ends}
    for key in [key for key in wanted if is_scaled(context.hpas, *key)]:
        # An HPA counts a pod that has been Ready before, so only its limit may rise.
        limit = wanted.pop(key).limit
        is_ready = (status := pod.status_of(key[0])) and status.ready
        if qos_class(pod) != GUARANTEED and not is_ready:
            wanted[key] = Size(None, limit)
    sizing = grow(pod, wanted, vpa, context, share_quota=True)
    changed = changes_between(pod, sizing.pod)
    if not changed:
        return None
    raised = [c for c in pod.long_running if c.name in {change.container for change in changed}]
    annotations = {
        **sizing.annotations,
        **{BOOST_PREFIX + c.name: format_boost_annotation(submitted_resources(pod, c)) for c in raised},
        REBOOST_ANNOTATION: format_record(Reboost(int(now), count)),
        READY_ANNOTATION: None,
    }
    message = (
        f"{', '.join(c.name for c in raised)} restarted, and is boosted until Ready; {describe(changed)}"
    )
    return Resize(pod, Reason.REBOOST, message, sizing.pod, annotations, is_urgent=True, is_retried=True)


def _restarting(
    pod: Pod, container: Container, vpa: Vpa, record: Reboost, policy: Policy, now: float
) -> Terminated | None:
    """The container's last end, if it has yet to get over the start that follows."""
    status = pod.status_of(container.name)
    end = status.last_state.terminated if status and not status.state.terminated else None
    if status is None or end is None or unix_time(end.finished_at) <= record.at:
        return None
    running_for = now - unix_time(status.state.running.started_at) if status.state.running else 0
    return (
        end
        if running_for < (boost_duration(vpa, container.name) if status.ready else policy.boost_ready_timeout)
        else None
    )


def _is_anothers_turn(pod: Pod, policy: Policy, now: float) -> bool:
    """A boost would hide a resize that is under way, one that is to be undone, or a person's."""
    return bool(
        outstanding_changes(pod)
        or (recent_kills(pod, now) and suspect_shrink(pod, policy, now, {}))
        or manual_resize(pod)
        or note_manual_resize(pod, now)
    )
