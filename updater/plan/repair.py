"""Mending harm that a size has done: a shrink that hurt, or a pod that no node takes."""

from collections.abc import Iterator
from itertools import product

from updater.plan.actions import Resize, Wait
from updater.plan.context import PlanContext
from updater.plan.observed.oom import recent_kills, restarts_at_rescue
from updater.plan.overrides import add_overrides
from updater.plan.reasons import Reason
from updater.plan.sizes import Change, changes, changes_between, describe, total_requests, with_more_memory
from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Pod, Resources
from vpa_core.api.quantity import CPU, MAX_AMOUNT, MEMORY, RESOURCES, Amounts
from vpa_core.sizing.fit.nodes import fits_some_node
from vpa_core.sizing.fit.qos import qos_class
from vpa_core.sizing.originals import as_running, as_submitted
from vpa_core.sizing.platform import restarted_containers
from vpa_core.sizing.running_pod import with_requests
from vpa_core.state.records import RESIZE_ANNOTATION, LastResize, format_record, last_resize
from vpa_core.state.sizes import Sizes

# How long a pod may be unready after a shrink: one failed probe is not harm, and a restart takes its time.
_UNREADY_SECONDS = 10.0
_RESTART_SECONDS = 300.0
# Once a workload is known not to fit, its pods do not wait for a node autoscaler again.
_KNOWN_MISFIT_SECONDS = 30.0
# A replacement often has to wait for the room that the evicted pod gives up as it ends.
_HANDOVER_SECONDS = 60.0


def is_unschedulable(pod: Pod) -> bool:
    scheduled = pod.condition("PodScheduled")
    return not pod.spec.node_name and scheduled is not None and scheduled.reason == "Unschedulable"


def wait_for_a_node(
    context: PlanContext, pod: Pod, unplaced: Pod, message: str, until: float | None = None
) -> Wait:
    """`pod` waits until `unplaced` has a node. That is a hold only once it lasts."""
    scheduled = unplaced.condition("PodScheduled")
    if scheduled and context.now < (lasting := scheduled.since + _HANDOVER_SECONDS):
        return Wait(pod, Reason.AWAITING_REPLACEMENT, message, min(lasting, until or lasting))
    return Wait(pod, Reason.REPLACEMENT_UNSCHEDULABLE, message, until)


def watched_shrinks(pod: Pod, context: PlanContext) -> tuple[LastResize | None, list[Change]]:
    """What the pod's last resize took away, if that was recent enough to be blamed for harm."""
    record = last_resize(pod)
    if record is None or not record.watched or context.now >= record.at + context.policy.shrink_watch:
        return None, []
    return record, [change for change in changes(record.before, Sizes.of(pod)) if change.is_shrink]


def undo_harmful_shrink(context: PlanContext, pod: Pod) -> Resize | Wait | None:
    """Gives back what was taken, and sets a floor that spares the other replicas."""
    record, shrunk = watched_shrinks(pod, context)
    if record is None or not shrunk or pod.is_boosted:
        return None
    killed = {
        name
        for name, kill in recent_kills(pod, context.now).items()
        if unix_time(kill.finished_at) >= record.at
    }
    if any(change.resource == MEMORY and change.container in killed for change in shrunk):
        harm = "an OOM kill"
    elif (ready := pod.condition("Ready")) and not ready.is_true and not killed:
        restarts = restarted_containers(record.before.applied_to(pod), pod)
        due = max(ready.since + _UNREADY_SECONDS, record.at + _RESTART_SECONDS if restarts else 0)
        if context.now < due:
            return Wait(pod, Reason.SHRINK_ON_TRIAL, "the pod has been unready since it was shrunk", due)
        harm = "lost readiness"
    else:
        return None
    add_overrides(context, "floor", record.before, shrunk)
    goal = _restored(pod, record.before, shrunk)
    undo = LastResize(
        int(context.now),
        Sizes.of(pod),
        restarts_at_rescue=restarts_at_rescue(pod, with_more_memory(changes_between(pod, goal)), context.now),
    )
    message = f"a shrink was followed by {harm}; {describe(changes_between(pod, goal))}"
    return Resize(
        pod,
        Reason.SHRINK_UNDONE,
        message,
        goal,
        {RESIZE_ANNOTATION: format_record(undo)},
        is_urgent=True,
        is_retried=True,
    )


def _restored(pod: Pod, before: Sizes, shrunk: list[Change]) -> Pod:
    """What the same resize added stays. A limit that it introduced cannot be removed, so that stays too."""
    sizes = dict(Sizes.of(pod).containers)
    for change in shrunk:
        if change.old is not None:
            size, given_back = sizes[change.container], {change.resource: change.old}
            if change.field == "request":
                sizes[change.container] = Resources(Amounts.of({**size.requests, **given_back}), size.limits)
            else:
                sizes[change.container] = Resources(size.requests, Amounts.of({**size.limits, **given_back}))
    restored = Sizes(sizes, pod.spec.resources).applied_to(pod)
    keeps_class = pod.spec.resources is None and qos_class(restored) == qos_class(pod)
    return restored if keeps_class else before.applied_to(pod)


def free_stranded_pod(context: PlanContext, pod: Pod) -> Resize | Wait:
    """For an unschedulable pod: shrinks it to a size that is known to run, and sets a ceiling there."""
    surroundings, scheduled = context.surroundings_of(pod), pod.condition("PodScheduled")
    lacks_room = scheduled is not None and (
        "Insufficient" in scheduled.message or not fits_some_node(pod, surroundings, now=True)
    )
    smaller = _smaller_sizes(context, pod) if lacks_room else ()
    candidates = [size for size in smaller if fits_some_node(size, surroundings, now=False)]
    if scheduled is None or not candidates:
        return Wait(pod, Reason.STARTING, "the pod is waiting for a node")
    timeout = context.policy.unschedulable_timeout
    if any(override.bound == "ceiling" for override in context.overrides):
        timeout = min(timeout, _KNOWN_MISFIT_SECONDS)
    record = last_resize(pod)
    due = max(scheduled.since, record.at if record else 0) + timeout
    if context.now < due or pod.status.nominated_node_name:
        message = "it fits no node yet, and will be shrunk unless a node autoscaler answers"
        return wait_for_a_node(context, pod, pod, message, due if context.now < due else None)
    goal = next((size for size in candidates if fits_some_node(size, surroundings, now=True)), None)
    if goal is None:
        # Even the pod as its owner wrote it has no room, so it waits as it would without us.
        goal = min(candidates, key=lambda size: tuple(total_requests(size).values()))
    changed = changes_between(pod, goal)
    add_overrides(context, "ceiling", Sizes.of(goal), changed)
    annotations = {RESIZE_ANNOTATION: format_record(LastResize(int(context.now), Sizes.of(pod)))}
    return Resize(
        pod,
        Reason.STRANDED,
        f"no node has room; {describe(changed)}",
        goal,
        annotations,
        is_urgent=True,
        is_retried=True,
    )


def _smaller_sizes(context: PlanContext, pod: Pod) -> Iterator[Pod]:
    """Best first: what the evicted pod or a sibling ran with, then what the pod's owner asked for."""
    submitted = Sizes.of(as_submitted(pod)).requests()
    present = Sizes.of(pod).requests()
    ran = [context.verdict.record.sizes] if context.verdict.record else []
    ran += [Sizes.of(as_running(other)) for other in context.live if other.is_ready and not other.is_boosted][
        :1
    ]
    for known, resources in product(
        [*(sizes.requests() for sizes in ran), submitted], ((CPU,), (MEMORY,), RESOURCES)
    ):
        lowered = {
            name: {
                resource: known[name][resource]
                for resource in resources
                # Only what we added is ours to take away.
                if requests.get(resource, 0)
                > max(known.get(name, {}).get(resource, MAX_AMOUNT), submitted[name].get(resource, 0))
            }
            for name, requests in present.items()
        }
        if any(lowered.values()):
            smaller = with_requests(pod, lowered, context.surroundings_of(pod))
            if changes_between(pod, smaller):
                yield smaller
