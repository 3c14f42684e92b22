"""Sizing a pod at creation, and predicting the size of a running pod's replacement."""

from msgspec.structs import replace

from vpa_core.api.annotations import BOOST_PREFIX, OBSERVED_CONTAINERS, UPDATES
from vpa_core.api.footprint import total_requests
from vpa_core.api.meta import annotated
from vpa_core.api.pod import Container, Pod, PodStatus, Resources
from vpa_core.api.quantity import CPU, RESOURCES, Amounts
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.boost import add_boost
from vpa_core.sizing.no_cpu_limit import without_cpu_limits
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import as_submitted, observed_containers
from vpa_core.sizing.result import Sizing
from vpa_core.sizing.steady import NewPod, replacement_of, steady_size
from vpa_core.state.originals import (
    ORIGINALS_ANNOTATION,
    format_boost_annotation,
    format_observed,
    format_originals,
    is_sized_already,
    observed_names,
)
from vpa_core.state.shrinks import EARNED_ANNOTATION

_REPLACE_WHEN_GONE = ("DaemonSet", "StatefulSet")


def size_new_pod(pod: Pod, vpa: Vpa, context: SizingContext, options: SizingOptions) -> Sizing:
    """The recommendation, the boost and the annotations. Sizing the result again changes nothing."""
    if is_sized_already(pod):
        submitted = as_submitted(pod)
        containers = observed_containers(submitted, options)
    else:
        # Originals here were copied from another pod. Upstream's boost annotations still count.
        submitted = pod if ORIGINALS_ANNOTATION in pod.metadata.annotations else as_submitted(pod)
        containers = submitted.long_running if options.native_sidecars else submitted.spec.containers
    new_pod = NewPod(_as_stored(submitted, context), containers, context)
    steady = steady_size(new_pod, vpa, options)
    sized, adjustments = steady.pod, list(steady.adjustments)
    boosted: list[str] = []
    if options.boost:
        sized, boosted = add_boost(new_pod, steady.pod, vpa, options, adjustments)
    sized = without_cpu_limits(new_pod, sized, vpa, adjustments)
    if new_pod.submitted is not submitted or context.limit_ranges:
        sized = _only_ours(submitted, sized, containers)

    annotations = {}
    for container in containers:
        if container.name in boosted:
            annotations[BOOST_PREFIX + container.name] = format_boost_annotation(container.resources)
    if changes := _changes(submitted, sized):
        annotations[UPDATES] = f"Pod resources updated by {vpa.metadata.name}: {changes}"
    annotations[OBSERVED_CONTAINERS] = format_observed(containers)
    unboosted = _ends_of_boosts(containers, boosted, steady.pod) if boosted else None
    annotations[ORIGINALS_ANNOTATION] = format_originals(submitted, given=sized, unboosted=unboosted)
    return Sizing(sized, tuple(adjustments), annotations)


def size_template(pod: Pod, vpa: Vpa, context: SizingContext) -> Sizing:
    """The size to write into the template that this pod stands for, whatever the VPA's update mode."""
    return steady_size(NewPod(pod, pod.long_running, context, is_template=True), vpa, SizingOptions())


def size_replacement(pod: Pod, vpa: Vpa, context: SizingContext, options: SizingOptions) -> Sizing:
    """The unboosted size of the pod that would follow this one. The obstacle says why it would be refused."""
    new_pod = _successor(pod, context, options)
    steady = steady_size(new_pod, vpa, options)
    born, boosted = add_boost(new_pod, steady.pod, vpa, options, []) if options.boost else (steady.pod, [])
    # A pod that cannot be boosted may keep its submitted CPU for good.
    lasting = without_cpu_limits(new_pod, steady.pod if boosted else born, vpa, [])
    spec = replace(lasting.spec, node_name=pod.spec.node_name)
    return Sizing(replace(pod, spec=spec), steady.adjustments, obstacle=new_pod.refusal(lasting))


def replacement_preempts(pod: Pod, vpa: Vpa, context: SizingContext, options: SizingOptions) -> bool:
    """Whether the scheduler would end another pod to place this one's replacement, boost included."""
    new_pod = _successor(pod, context, options)
    if not context.nodes or not new_pod.placement().could_preempt():
        return False
    created = steady_size(new_pod, vpa, options).pod
    if options.boost:
        created, _ = add_boost(new_pod, created, vpa, options, [])
    return new_pod.would_preempt(total_requests(created))


def as_newborn(replacement: Pod) -> Pod:
    """Without the status of the pod that it follows, or what that pod has earned."""
    return annotated(replace(replacement, status=PodStatus()), {EARNED_ANNOTATION: None})


def _successor(pod: Pod, context: SizingContext, options: SizingOptions) -> NewPod:
    owner = pod.metadata.controller
    overlaps = owner is not None and owner.kind not in _REPLACE_WHEN_GONE
    return replacement_of(pod, context, options, overlaps=overlaps)


def _ends_of_boosts(submitted: tuple[Container, ...], boosted: list[str], steady: Pod) -> dict[str, Amounts]:
    """For the boosted containers that came with no CPU request to return to."""
    unrequested = [c.name for c in submitted if c.name in boosted and not c.resources.requests.get(CPU)]
    return {
        c.name: Amounts.of({CPU: c.resources.requests[CPU]})
        for c in steady.long_running
        if c.name in unrequested and CPU in c.resources.requests
    }


def _as_stored(pod: Pod, context: SizingContext) -> Pod:
    """The pod as LimitRanges, quotas and nodes will see it, once the webhooks after ours have had it."""
    sibling = next((p for p in context.pods if p.is_live), None)
    observed = observed_names(sibling) if sibling else None
    if sibling is None or observed is None:
        return pod
    known = observed | {container.name for container in pod.spec.containers + pod.spec.init_containers}
    injected = tuple(c for c in sibling.long_running if c.name not in known)
    if not injected:
        return pod
    added = tuple(Container(container.name, container.resources) for container in injected)
    return replace(pod, spec=replace(pod.spec, containers=pod.spec.containers + added))


def _only_ours(submitted: Pod, sized: Pod, ours: tuple[Container, ...]) -> Pod:
    """Takes out the LimitRange defaults and injected containers that were assumed: others will add them."""
    names = {container.name for container in ours}

    def merged(own: tuple[Container, ...], new: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(now if was.name in names else was for was, now in zip(own, new, strict=False))

    spec = replace(
        sized.spec,
        containers=merged(submitted.spec.containers, sized.spec.containers),
        init_containers=merged(submitted.spec.init_containers, sized.spec.init_containers),
    )
    return replace(sized, spec=spec)


def _changes(submitted: Pod, sized: Pod) -> str:
    """Upstream's wording, such as `container 0: cpu request, cpu limit`."""
    parts = []
    for label, before, after in (
        ("container", submitted.spec.containers, sized.spec.containers),
        ("init container", submitted.spec.init_containers, sized.spec.init_containers),
    ):
        for index, was in enumerate(before):
            if changed := _changed_values(was.resources, after[index].resources):
                parts.append(f"{label} {index}: {', '.join(changed)}")
    return "; ".join(parts)


def _changed_values(old: Resources, new: Resources) -> list[str]:
    changed = []
    for side, before, after in (("request", old.requests, new.requests), ("limit", old.limits, new.limits)):
        if before is after:
            continue
        for resource in RESOURCES:
            if before.get(resource) != after.get(resource):
                changed.append(f"{resource} {side}")
    return changed
