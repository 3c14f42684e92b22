"""Giving a new pod its CPU startup boost, as far as it can be placed and taken back."""

from vpa_core.api.footprint import total_requests
from vpa_core.api.pod import Container, Pod
from vpa_core.api.quantity import CPU, MAX_AMOUNT
from vpa_core.api.vpa import CpuBoost, Vpa
from vpa_core.policy.fields import LIMIT_CEILING, STATIC_CPU_MANAGER
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.fit.limit_ranges import with_defaults
from vpa_core.sizing.fit.nodes import is_bound_to_a_node
from vpa_core.sizing.fit.problem import Ceiling
from vpa_core.sizing.fit.qos import GUARANTEED, qos_class
from vpa_core.sizing.fit.solver import ResourceSolver, controls_pod_limit
from vpa_core.sizing.layout import describe_bound, layout_of
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import as_running
from vpa_core.sizing.platform import kubelet_obstacle, resize_obstacle, restarted_containers
from vpa_core.sizing.result import Adjustment, Reason, Sizing
from vpa_core.sizing.steady import NewPod


class _Skip(Exception):
    """Says why there is no boost."""


def add_boost(
    new_pod: NewPod, steady: Pod, vpa: Vpa, options: SizingOptions, adjustments: list[Adjustment]
) -> tuple[Pod, list[str]]:
    """The pod as it starts, and the containers that count as boosted.

    Those start with at least their submitted CPU. So does a container whose CPU limit was lowered, whether
    or not the VPA asks for a boost.
    """
    lowered = _with_lowered_cpu_limit(new_pod, steady)
    if not lowered and not vpa.has_boost:
        return steady, []
    start = with_defaults(steady, new_pod.context.limit_ranges)
    wanted = _wanted_boosts(new_pod, start, vpa, adjustments)
    if not (names := [*wanted, *(name for name in lowered if name not in wanted)]):
        return steady, []
    reductions: list[Adjustment] = []
    try:
        boosted = _with_submitted_cpu(new_pod, start, names, vpa)
        _check_reversible(new_pod, start, names, vpa)
        if wanted:
            placed = _placeable(new_pod, boosted, _capped(boosted, wanted, options, reductions), vpa)
            boosted = placed.pod
            reductions += placed.adjustments
        _check_result(new_pod, start, boosted)
    except _Skip as why:
        adjustments.append(Adjustment(Reason.BOOST_SKIPPED, f"the pod is not boosted: {why}"))
        unlowered = _with_submitted_cpu(new_pod, start, lowered, vpa) if lowered else steady
        return (steady if new_pod.refusal(unlowered) else unlowered), []
    for reduction in reductions:
        adjustments.append(Adjustment(Reason.BOOST_TRIMMED, f"the boost is trimmed: {reduction.message}"))
    before, after = layout_of(start, CPU), layout_of(boosted, CPU)
    # A factor of 1 changes nothing and is still a boost, which delays updates until it ends.
    return boosted, [n for n in names if after[n] != before[n] or wanted.get(n) == before[n].request]


def _with_lowered_cpu_limit(new_pod: NewPod, steady: Pod) -> list[str]:
    return [
        was.name
        for was, now in zip(new_pod.submitted.long_running, steady.long_running, strict=True)
        if now.resources.limits.get(CPU, 0) < was.resources.limits.get(CPU, 0)
    ]


def _wanted_boosts(new_pod: NewPod, start: Pod, vpa: Vpa, adjustments: list[Adjustment]) -> dict[str, int]:
    names = {container.name for container in new_pod.containers}
    wanted = {}
    for container in start.long_running:
        boost = _boost_for(container, start, vpa) if container.name in names else None
        try:
            if boost:
                wanted[container.name] = _boosted_request(container, boost)
        except _Skip as why:
            adjustments.append(Adjustment(Reason.BOOST_SKIPPED, f"{container.name} is not boosted: {why}"))
    return wanted


def _with_submitted_cpu(new_pod: NewPod, start: Pod, names: list[str], vpa: Vpa) -> Pod:
    """Neither a quota share nor a node limits this: without podfit the pod would have asked for as much."""
    solver = ResourceSolver(start, new_pod.submitted, new_pod.context)
    problem = solver.problems[CPU]
    for name in names:
        present, submitted = problem.present[name], problem.original[name]
        if (submitted.request or 0) > (present.request or 0) or (submitted.limit or 0) > (present.limit or 0):
            bounds = problem.add(name, max(submitted.request or 1, present.request or 1), limit_follows=True)
            bounds.least = present.request or 1
            bounds.lowest_limit = max(submitted.limit or 0, present.limit or 0)
    if not problem.containers:
        return start
    solver.bound_by_pod_level(lambda resource: controls_pod_limit(start, vpa, resource))
    return solver.finish().pod


def _boost_for(container: Container, pod: Pod, vpa: Vpa) -> CpuBoost | None:
    policy = vpa.policy_for(container.name)
    boost = policy.startup_boost
    if container in pod.sidecars:
        # Upstream never boosts a sidecar, so a VPA that moves over must not start to.
        boost = boost if policy.container_name == container.name else None
    elif boost is None and not policy.is_off:
        boost = vpa.spec.startup_boost
    return boost.cpu if boost else None


def _boosted_request(container: Container, boost: CpuBoost) -> int:
    base: int = container.resources.requests.get(CPU, 0)
    if base <= 0:
        raise _Skip("it has neither a CPU request nor a recommendation to return to")
    if container.restarts_on(CPU):
        raise _Skip("its resizePolicy would restart it when the boost ends")
    if boost.type == "Factor" and boost.factor is not None and boost.factor >= 1:
        return min(base * boost.factor, MAX_AMOUNT)
    if boost.type == "Quantity" and boost.quantity is not None and boost.quantity.value >= 0:
        return min(base + boost.quantity.amount(CPU), MAX_AMOUNT)
    raise _Skip("startupBoost.cpu needs type Factor with a factor of 1 or more, or Quantity with a quantity")


def _capped(
    start: Pod, wanted: dict[str, int], options: SizingOptions, adjustments: list[Adjustment]
) -> dict[str, int]:
    if options.max_cpu_boost <= 0:
        return wanted
    capped = dict(wanted)
    for container in start.long_running:
        name, most = container.name, max(options.max_cpu_boost, container.resources.requests.get(CPU, 0))
        if wanted.get(name, 0) > most:
            capped[name] = most
            message = describe_bound("--max-allowed-cpu-boost", name, CPU, most, wanted[name])
            adjustments.append(Adjustment(Reason.BOOST_TRIMMED, message))
    return capped


def _check_reversible(new_pod: NewPod, start: Pod, wanted: list[str], vpa: Vpa) -> None:
    if obstacle := resize_obstacle(start, new_pod.context) or _obstacle_on_some_node(new_pod, start):
        raise _Skip(f"{obstacle.message}, so the boost could not end")
    if qos_class(start) == GUARANTEED and _may_be_pinned(new_pod, start, wanted, vpa):
        raise _Skip(
            "a static CPU manager would refuse to take the boost back from this Guaranteed pod. If its "
            f"nodes have none, annotate the VPA with {STATIC_CPU_MANAGER.annotation}=false"
        )


def _obstacle_on_some_node(new_pod: NewPod, start: Pod) -> Adjustment | None:
    """The scheduler does not know that the pod will be resized, so every eligible node has to be able to."""
    if start.spec.resources is None:
        return None
    placement = new_pod.placement()
    for info in placement.candidates():
        if (obstacle := kubelet_obstacle(start, info.node)) and placement.is_eligible(info):
            return obstacle
    return None


def _may_be_pinned(new_pod: NewPod, start: Pod, wanted: list[str], vpa: Vpa) -> bool:
    """No field of a Node names its CPU manager policy, so this goes by the signs of one."""
    if (declared := resolve(vpa).static_cpu_manager) is not None:
        return declared
    if any(_is_stuck_boosted(sibling) for sibling in new_pod.context.pods):
        return True
    requests = (c.resources.requests[CPU] for c in start.long_running if c.name in wanted)
    if not any(request % 1000 == 0 for request in requests):
        return False
    # The static policy does not start without CPU reserved for the system.
    placement = new_pod.placement()
    return any(
        info.node.status.allocatable.get(CPU, 0) < info.node.status.capacity.get(CPU, 0)
        and placement.is_eligible(info)
        for info in placement.candidates()
    )


def _is_stuck_boosted(pod: Pod) -> bool:
    """The kubelet has called a smaller CPU request infeasible, which lack of room cannot explain."""
    pending = pod.resize_condition("PodResizePending")
    if pending is None or pending.reason != "Infeasible":
        return False
    spec, running = total_requests(pod), total_requests(as_running(pod))
    return spec[CPU] < running[CPU] and all(spec[resource] <= running[resource] for resource in spec)


def _placeable(new_pod: NewPod, start: Pod, wanted: dict[str, int], vpa: Vpa) -> Sizing:
    fitted = _fitted(new_pod, start, wanted, vpa, None)
    ceiling = _node_ceiling(new_pod, fitted.pod)
    return _fitted(new_pod, start, wanted, vpa, ceiling) if ceiling else fitted


def _fitted(new_pod: NewPod, start: Pod, wanted: dict[str, int], vpa: Vpa, node: Ceiling | None) -> Sizing:
    adjustments = []
    solver = ResourceSolver(start, new_pod.submitted, new_pod.context)
    problem, settings = solver.problems[CPU], resolve(vpa)
    for name, request in wanted.items():
        bounds = problem.add(name, request, limit_follows=settings.moves_limit(vpa.policy_for(name), CPU))
        bounds.least = bounds.present.request or 1
        bounds.wanted = max(request, bounds.least)
        limit = bounds.present.limit
        bounds.lowest_limit = limit or 0
        if bounds.limit_follows and (ceiling := settings.limit_ceiling(CPU, bounds.original.limit)):
            bounds.highest_limit = ceiling
            if bounds.wanted > (most := max(ceiling, bounds.least)):
                bounds.wanted = most
                message = describe_bound(LIMIT_CEILING[CPU].annotation, name, CPU, most, request)
                adjustments.append(Adjustment(Reason.LIMIT_CEILING, message))
        if not bounds.limit_follows and limit is not None and request >= limit > bounds.least:
            bounds.wanted = limit - 1
            message = describe_bound("the container's limit", name, CPU, limit - 1, request)
            adjustments.append(Adjustment(Reason.CONTAINER_LIMIT, message))
    solver.bound_by_pod_level(lambda resource: controls_pod_limit(start, vpa, resource))
    solver.bound_by_quota(None)
    if node:
        problem.ceilings.append(node)
    fitted = solver.finish()
    return Sizing(fitted.pod, (*adjustments, *fitted.adjustments)) if adjustments else fitted


def _node_ceiling(new_pod: NewPod, boosted: Pod) -> Ceiling | None:
    if not new_pod.context.nodes:
        return None
    placement, wanted = new_pod.placement(), total_requests(boosted)
    if placement.fits(wanted, now=True):
        return None
    now = is_bound_to_a_node(new_pod.submitted) or placement.could_preempt()
    ceilings = placement.ceilings(wanted, now=now)
    if ceilings is None:
        raise _Skip("no present node is eligible for it")
    if ceilings.keys() - {CPU}:
        raise _Skip("no node has room for its memory")
    return ceilings.get(CPU)


def _check_result(new_pod: NewPod, start: Pod, boosted: Pod) -> None:
    if qos_class(boosted) != qos_class(start):
        raise _Skip("ending the boost would change its QoS class")
    if restarted := restarted_containers(boosted, start):
        raise _Skip(f"ending the boost would restart {min(restarted)}, which inherits the pod-level limit")
    if refusal := new_pod.refusal(boosted):
        raise _Skip(refusal.message)
    if boosted.spec.scheduling_group.pod_group_name or new_pod.context.pod_group:
        _check_gang(new_pod, boosted)


def _check_gang(new_pod: NewPod, boosted: Pod) -> None:
    context, name = new_pod.context, boosted.spec.scheduling_group.pod_group_name
    group = context.pod_group
    if group is None:
        raise _Skip(f"its PodGroup {name} is not known yet, and may be a gang")
    members = (p for p in context.pods if p.spec.scheduling_group.pod_group_name == name)
    missing = group.min_count - sum(p.is_live and bool(p.spec.node_name) for p in members)
    if missing > 0 and not new_pod.placement().has_room_for(missing, total_requests(boosted)):
        raise _Skip(f"the nodes have no free room for {missing} boosted pods of gang {group.metadata.name}")
