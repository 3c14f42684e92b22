"""A pod that podfit made too large for the nodes. While Pending, it is shrunk to a size known to run."""

from collections.abc import Iterator
from itertools import product

from updater.plan.actions import Resize, Wait
from updater.plan.context import Candidate, PlanContext
from updater.plan.proposals import Option
from updater.plan.reasons import Reason
from updater.plan.sizes import changes_between, describe
from vpa_core.api.footprint import total_requests
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MAX_AMOUNT, MEMORY, RESOURCES
from vpa_core.api.sizing_context import SizingContext
from vpa_core.sizing.fit.nodes import fits_some_node
from vpa_core.sizing.originals import as_running, as_submitted
from vpa_core.sizing.restore import without_growth
from vpa_core.sizing.running_pod import with_requests
from vpa_core.state.overrides import read_overrides
from vpa_core.state.records import RESIZE_ANNOTATION, LastResize, format_record, last_resize
from vpa_core.state.sizes import Sizes

# Once a workload is known not to fit, its pods do not wait for a node autoscaler again.
_KNOWN_MISFIT_SECONDS = 30.0
# A replacement often has to wait for the room that the evicted pod gives up as it ends.
_HANDOVER_SECONDS = 60.0


def is_unschedulable(pod: Pod) -> bool:
    scheduled = pod.condition("PodScheduled")
    return not pod.spec.node_name and scheduled is not None and scheduled.reason == "Unschedulable"


def wait_for_a_node(pod: Pod, unplaced: Pod, message: str, now: float, until: float | None = None) -> Wait:
    """`pod` waits until `unplaced` has a node. It counts as blocked only once that lasts."""
    scheduled = unplaced.condition("PodScheduled")
    if scheduled and now < (lasting := scheduled.since + _HANDOVER_SECONDS):
        return Wait(pod, Reason.AWAITING_REPLACEMENT, message, min(lasting, until or lasting))
    return Wait(pod, Reason.REPLACEMENT_UNSCHEDULABLE, message, until)


def shrink(candidate: Candidate) -> Iterator[Option]:
    if step := step_for(candidate.context, candidate.pod):
        yield step


def step_for(context: PlanContext, pod: Pod) -> Resize | Wait | None:
    """None unless the pod is unschedulable. A boosted one is left to the end of its boost."""
    scheduled, now = pod.condition("PodScheduled"), context.now
    if scheduled is None or not is_unschedulable(pod) or pod.is_boosted:
        return None
    nodes = context.sizing_context(pod)
    lacks_room = "Insufficient" in scheduled.message or not fits_some_node(pod, nodes, now=True)
    smaller = _smaller_sizes(context, pod) if lacks_room else ()
    sizes = [size for size in smaller if fits_some_node(size, nodes, now=False)]
    if not sizes:
        return Wait(pod, Reason.STARTING, "the pod is waiting for a node")
    timeout = context.policy.unschedulable_timeout
    if any(override.bound == "ceiling" for override in read_overrides(context.snapshot.vpa)):
        timeout = min(timeout, _KNOWN_MISFIT_SECONDS)
    record = last_resize(pod)
    due = max(scheduled.since, record.at if record else 0) + timeout
    if now < due or pod.status.nominated_node_name:
        message = "it fits no node yet, and will be shrunk unless a node autoscaler answers"
        return wait_for_a_node(pod, pod, message, now, due if now < due else None)
    # If even the smallest has no room, the pod waits as it would without podfit.
    smallest = min(sizes, key=lambda size: tuple(total_requests(size).values()))
    goal = next((size for size in sizes if fits_some_node(size, nodes, now=True)), smallest)
    annotations = {RESIZE_ANNOTATION: format_record(LastResize(int(now), Sizes.of(pod)))}
    message = f"no node has room; {describe(changes_between(pod, goal))}"
    return Resize(pod, Reason.UNSCHEDULABLE, message, goal, annotations, is_urgent=True, is_retried=True)


def step_without_a_vpa(pod: Pod, context: SizingContext, now: float) -> Resize | None:
    """For an unschedulable pod. Nobody asks for its larger size any more, so it waits for no new node."""
    goal = pod if pod.is_boosted else without_growth(pod, context)
    if goal is pod:
        return None
    annotations = {RESIZE_ANNOTATION: format_record(LastResize(int(now), Sizes.of(pod)))}
    message = f"no node has room, and its VPA is gone; {describe(changes_between(pod, goal))}"
    return Resize(pod, Reason.UNSCHEDULABLE, message, goal, annotations, is_urgent=True, is_retried=True)


def _smaller_sizes(context: PlanContext, pod: Pod) -> Iterator[Pod]:
    """Best first: what the evicted pod or a sibling ran with, then what the pod was submitted with."""
    submitted, present = Sizes.of(as_submitted(pod)).requests(), Sizes.of(pod).requests()
    known_to_run = [context.verdict.record.sizes.requests()] if context.verdict.record else []
    if sibling := next((other for other in context.live if other.is_ready and not other.is_boosted), None):
        known_to_run.append(Sizes.of(as_running(sibling)).requests())
    for known, resources in product([*known_to_run, submitted], ((CPU,), (MEMORY,), RESOURCES)):
        lowered = {
            name: {
                resource: known[name][resource]
                for resource in resources
                # Only what podfit added is taken away.
                if requests.get(resource, 0)
                > max(known.get(name, {}).get(resource, MAX_AMOUNT), submitted[name].get(resource, 0))
            }
            for name, requests in present.items()
        }
        if any(lowered.values()):
            smaller = with_requests(pod, lowered, context.sizing_context(pod))
            if changes_between(pod, smaller):
                yield smaller
