"""Ending a CPU startup boost, ours or upstream's."""

from collections.abc import Collection

from vpa_core.api.annotations import BOOST_PREFIX
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, Amount
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.constraints.types import smaller
from vpa_core.sizing.layout import POD, Layout, Size, layout_of
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import as_submitted, originals_to_record
from vpa_core.sizing.resize import Resize
from vpa_core.sizing.result import Adjustment, Reason, Sizing
from vpa_core.sizing.steady import replacement_of, steady_size
from vpa_core.state.originals import read_boost_annotation, read_originals


def boosted_containers(pod: Pod) -> frozenset[str]:
    """Every name that has a boost annotation, valid or not."""
    keys = pod.metadata.annotations
    return frozenset(key.removeprefix(BOOST_PREFIX) for key in keys if key.startswith(BOOST_PREFIX))


def boost_duration(vpa: Vpa | None, container: str) -> int:
    """Seconds from readiness to the end of the boost: the container's own, else the VPA's, else 0."""
    if vpa is None:
        return 0
    for boost in (vpa.policy_for(container).startup_boost, vpa.spec.startup_boost):
        if boost and boost.cpu and boost.cpu.duration_seconds is not None:
            return max(boost.cpu.duration_seconds, 0)
    return 0


def unboost(
    pod: Pod,
    containers: Collection[str],
    vpa: Vpa | None,
    context: SizingContext,
    options: SizingOptions,
    *,
    has_started: bool = True,
) -> Sizing:
    """Gives these containers the CPU that they would have without a boost, and changes nothing else.

    Until the pod `has_started`, they keep their submitted CPU limit, and on a node the request too.
    """
    steady = _steady_cpu(pod, vpa, context, options)
    resize = Resize(pod, context)
    present = resize.problems[CPU].present
    if not has_started:
        for name in present.keys() & containers:
            kept = smaller(present[name], resize.problems[CPU].original[name])
            least = kept.request if pod.spec.node_name else 0
            steady[name] = Size(_larger(steady[name].request, least), _larger(steady[name].limit, kept.limit))
    for container in pod.long_running:
        name = container.name
        if name not in containers or not container.resources.requests.get(CPU):
            continue
        if BOOST_PREFIX + name in pod.metadata.annotations and not read_boost_annotation(pod, name):
            message = f"annotation {BOOST_PREFIX}{name} does not hold valid requests and limits"
            resize.adjustments.append(Adjustment(Reason.MALFORMED_ANNOTATION, message))
        request = steady[name].request or _request_without_original(pod, name)
        # Whatever the policy says by now, a limit that the boost raised comes down with it.
        follows = steady[name].limit != present[name].limit
        lowest = min(steady[name].limit or 0, present[name].limit or 0)
        bounds = resize.ask(container, CPU, request, limit_follows=follows, lowest_limit=lowest)
        # The unboosted limit may be above what its ratio to the request gives.
        limit = steady[name].limit or 0
        if bounds and limit > bounds.limit_in_ratio(request) and not resize.requests_equal_limits:
            bounds.preferred_limit = limit
    resize.bound_by_pod_level(lambda _: steady[POD].limit != present[POD].limit)
    resize.spare_inheritors()
    sized = resize.result(share_quota=False, free_room_only=True)
    annotations = {} if sized is pod else originals_to_record(pod)
    return Sizing(sized, tuple(resize.adjustments), annotations, resize.obstacle)


def below_submitted_cpu(
    pod: Pod, vpa: Vpa | None, context: SizingContext, options: SizingOptions
) -> frozenset[str]:
    """The boosted containers that have CPU to give back even after they are down to their submitted size."""
    steady, submitted = _steady_cpu(pod, vpa, context, options), layout_of(as_submitted(pod), CPU)
    return frozenset(
        name
        for name in boosted_containers(pod) & steady.keys()
        if any((now or 0) < (was or 0) for now, was in zip(steady[name], submitted[name], strict=True))
    )


def _steady_cpu(pod: Pod, vpa: Vpa | None, context: SizingContext, options: SizingOptions) -> Layout:
    new_pod = replacement_of(pod, context, options)
    return layout_of(steady_size(new_pod, vpa, options).pod if vpa else new_pod.submitted, CPU)


def _larger(amount: Amount | None, least: Amount | None) -> Amount | None:
    return amount and max(amount, least or 0)


def _request_without_original(pod: Pod, container: str) -> Amount:
    """A request cannot be removed, so it goes to what it was before the boost, or else to the least."""
    originals = read_originals(pod)
    recorded = (originals.unboosted or {}).get(container) if originals else None
    return max(recorded.get(CPU, 1), 1) if recorded else 1
