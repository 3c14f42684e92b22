"""Undoing a shrink that was followed by harm."""

from collections.abc import Iterator

from updater.plan.actions import Resize, Wait
from updater.plan.context import Candidate
from updater.plan.observed.harm import Shrink
from updater.plan.observed.oom import restarts_at_oom_resize
from updater.plan.proposals import Option
from updater.plan.reasons import Reason
from updater.plan.sizes import changes_between, describe, with_more_memory
from vpa_core.api.pod import Pod, Resources
from vpa_core.api.quantity import Amounts
from vpa_core.sizing.fit.qos import qos_class
from vpa_core.state.records import RESIZE_ANNOTATION, LastResize, format_record
from vpa_core.state.sizes import Sizes


def undo_last_shrink(candidate: Candidate) -> Iterator[Option]:
    """A pod that is harmed below its submitted size goes further back than this, by its floor."""
    pod, context = candidate.pod, candidate.context
    suspect = context.suspicions.get(pod.metadata.uid)
    if suspect is None or candidate.harm:
        return
    if context.now < suspect.blamed_at:
        yield Wait(pod, Reason.CANARY, "the pod has been unready since it was shrunk", suspect.blamed_at)
        return
    goal = _restored(pod, suspect.shrink)
    changed = changes_between(pod, goal)
    restarts = restarts_at_oom_resize(pod, with_more_memory(changed), context.now)
    record = format_record(LastResize(int(context.now), Sizes.of(pod), restarts_at_oom_resize=restarts))
    message = f"a shrink was followed by {suspect.harm}; {describe(changed)}"
    yield Resize(
        pod, Reason.SHRINK_UNDONE, message, goal, {RESIZE_ANNOTATION: record}, is_urgent=True, is_retried=True
    )


def _restored(pod: Pod, shrink: Shrink) -> Pod:
    """What the same resize added stays. A limit that it introduced cannot be removed, so that stays too."""
    sizes = dict(Sizes.of(pod).containers)
    for change in shrink.changes:
        if change.old is not None:
            size, given_back = sizes[change.container], {change.resource: change.old}
            if change.field == "request":
                sizes[change.container] = Resources(Amounts.of({**size.requests, **given_back}), size.limits)
            else:
                sizes[change.container] = Resources(size.requests, Amounts.of({**size.limits, **given_back}))
    restored = Sizes(sizes, pod.spec.resources).applied_to(pod)
    keeps_class = pod.spec.resources is None and qos_class(restored) == qos_class(pod)
    return restored if keeps_class else shrink.before.applied_to(pod)
