"""The size of a new pod without its boost. The webhook gives it, and the updater predicts it."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from vpa_core.api.footprint import total_requests
from vpa_core.api.pod import Container, Pod, PodStatus
from vpa_core.api.quantity import MEMORY, Amount
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.policy.pause import pause_of
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.constraints.types import Desired
from vpa_core.sizing.desired import desired
from vpa_core.sizing.fit.limit_ranges import limit_range_refusal, with_defaults
from vpa_core.sizing.fit.nodes import Placement, is_bound_to_a_node
from vpa_core.sizing.fit.problem import Ceiling
from vpa_core.sizing.fit.qos import GUARANTEED, qos_class
from vpa_core.sizing.fit.quota import quota_refusal
from vpa_core.sizing.fit.solver import ResourceSolver, controls_pod_limit
from vpa_core.sizing.layout import REQUEST, layout_of, pod_total
from vpa_core.sizing.memory import restrain_after_oom
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import as_running, as_submitted, observed_containers
from vpa_core.sizing.platform import POD_LEVEL_RESOURCES
from vpa_core.sizing.result import Adjustment, Reason, Sizing
from vpa_core.state.originals import read_originals


class NewPod(Struct, frozen=True):
    """A pod about to be created."""

    submitted: Pod
    containers: tuple[Container, ...]
    """Those that may be sized."""
    context: SizingContext
    replaces: Pod | None = None
    overlaps: bool = False
    """The pod that it replaces is still terminating when it is created."""
    is_template: bool = False
    """It stands for every pod that a template will make."""

    def placement(self, leaving: Sequence[Pod] = ()) -> Placement:
        return Placement(self.submitted, self.context, leaving, self.submitted.spec.node_name)

    def predecessors(self) -> list[Pod]:
        """The workload's pods whose room on a node this pod can count on."""
        replaced = [self.replaces] if self.replaces else []
        if self.submitted.spec.node_name:
            # The scheduler waits for a terminating pod. A kubelet does not.
            return [] if self.overlaps else replaced
        own = self.replaces.metadata.name if self.replaces else None
        terminating = (p for p in self.context.pods if p.metadata.deletion_timestamp)
        return replaced + [p for p in terminating if not p.is_finished and p.metadata.name != own]

    def gone_before(self) -> list[Pod]:
        """The pods whose room is free by the time this one is scheduled."""
        return [self.replaces] if self.replaces and not self.overlaps else []

    def would_preempt(self, wanted: Mapping[str, Amount]) -> bool:
        """The scheduler does not wait for a terminating sibling where it can end a pod of lower priority."""
        placement = self.placement(self.gone_before())
        return not placement.fits(wanted, now=True) and placement.could_preempt()

    def refusal(self, pod: Pod) -> Adjustment | None:
        """Why the API server would refuse the pod at this size."""
        limit_ranges = self.context.limit_ranges
        if not limit_ranges and not self.context.quotas:
            return None
        if pod.spec.resources and self.context.server_version < POD_LEVEL_RESOURCES:
            # The webhook sees the field, and then the server drops it.
            pod = replace(pod, spec=replace(pod.spec, resources=None))
        pod = with_defaults(pod, limit_ranges)
        return limit_range_refusal(pod, limit_ranges) or quota_refusal(
            pod, self.context, existing=self.replaces, resize=False
        )


def replacement_of(
    pod: Pod, context: SizingContext, options: SizingOptions, *, overlaps: bool = False
) -> NewPod:
    submitted, originals = as_submitted(pod), read_originals(pod)
    spec = replace(submitted.spec, node_name=originals.node_name if originals else "")
    submitted = replace(submitted, spec=spec, status=PodStatus())
    return NewPod(submitted, observed_containers(submitted, options), context, pod, overlaps)


def steady_size(new_pod: NewPod, vpa: Vpa, options: SizingOptions) -> Sizing:
    adjustments: list[Adjustment] = []
    wanted = _desired(new_pod, vpa, options, adjustments)
    if not wanted:
        return Sizing(new_pod.submitted, tuple(adjustments))
    sized = _fitted(new_pod, vpa, wanted, {})
    if ceilings := _node_ceilings(new_pod, sized.pod, vpa, options):
        sized = _fitted(new_pod, vpa, wanted, ceilings)
    # Sizing can change the QoS class, and with it the quotas that apply.
    if (refusal := new_pod.refusal(sized.pod)) and not new_pod.refusal(new_pod.submitted):
        message = f"the pod keeps its own size, because once sized {refusal.message}"
        return Sizing(new_pod.submitted, (*adjustments, Adjustment(refusal.reason, message)))
    return Sizing(sized.pod, (*adjustments, *sized.adjustments)) if adjustments else sized


def _desired(
    new_pod: NewPod, vpa: Vpa, options: SizingOptions, adjustments: list[Adjustment]
) -> list[Desired]:
    if not new_pod.is_template and (vpa.mode is UpdateMode.OFF or pause_of(vpa, new_pod.context.now)):
        return []
    context, names = new_pod.context, {container.name for container in new_pod.containers}
    pod = with_defaults(new_pod.submitted, context.limit_ranges)
    containers = [container for container in pod.long_running if container.name in names]
    is_template = new_pod.is_template
    return desired(
        pod, vpa, context, options, as_new=containers, is_template=is_template, adjustments=adjustments
    )


def _fitted(new_pod: NewPod, vpa: Vpa, wanted: list[Desired], ceilings: dict[str, Ceiling]) -> Sizing:
    solver = ResourceSolver(new_pod.submitted, new_pod.submitted, new_pod.context)
    # A pod that a LimitRange refuses as submitted has nothing to lose by lower limits.
    is_valid = not limit_range_refusal(solver.start, new_pod.context.limit_ranges)
    for size in wanted:
        problem = solver.problems[size.resource]
        bounds = problem.add(size.container.name, size.target, limit_follows=size.limit_follows)
        # Only the submitted limit is sure to be admitted. More than that is had as far as there is room.
        bounds.lowest_limit = min(size.lowest_limit, bounds.present.limit or 0) if is_valid else 0
        bounds.highest_limit = size.highest_limit
        unmet_floor = size.lowest_limit if size.lowest_limit > bounds.lowest_limit else 0
        preferred = max(size.preferred_limit, unmet_floor)
        if preferred and is_valid and qos_class(solver.start) != GUARANTEED:
            bounds.preferred_limit = preferred
    solver.bound_by_pod_level(lambda resource: controls_pod_limit(solver.start, vpa, resource))
    solver.keep_pod_level_while_learning(wanted)
    restrain_after_oom(solver.problems[MEMORY], wanted, new_pod.context.pods)
    solver.bound_by_quota(new_pod.replaces, overlaps=new_pod.overlaps)
    for resource, ceiling in ceilings.items():
        solver.problems[resource].ceilings.append(ceiling)
    return solver.finish()


def _node_ceilings(
    new_pod: NewPod, sized: Pod, vpa: Vpa, options: SizingOptions
) -> dict[str, Ceiling] | None:
    if not new_pod.context.nodes:
        return None
    may_preempt = resolve(vpa).growth == "any"
    if is_bound_to_a_node(new_pod.submitted):
        # No node autoscaler can help, and a kubelet rejects a pod that names it and does not fit.
        placement = new_pod.placement(new_pod.predecessors())
        takes_room = may_preempt and not sized.spec.node_name and placement.could_preempt()
        return placement.ceilings(total_requests(sized), now=not takes_room)
    if not may_preempt and new_pod.would_preempt(total_requests(sized)):
        return new_pod.placement(new_pod.gone_before()).ceilings(total_requests(sized), now=True)
    own = new_pod.replaces.key if new_pod.replaces else None
    waiting = [p for p in new_pod.context.pods if not p.spec.node_name and p.is_live and p.key != own]
    if not (options.cap_to_nodes or waiting):
        return None
    placement = new_pod.placement(new_pod.predecessors())
    if placement.fits(total_requests(sized), now=False):
        return None
    ceilings = placement.ceilings(total_requests(sized), now=False)
    if options.cap_to_nodes or not ceilings:
        return ceilings
    sizes = {tuple(total_requests(pod).items()) for pod in waiting}
    if all(placement.fits(dict(size), now=False) for size in sizes):
        return None
    return {r: _as_siblings(new_pod, r, ceiling) for r, ceiling in ceilings.items()}


def _as_siblings(new_pod: NewPod, resource: str, node: Ceiling) -> Ceiling:
    """A size known to run. A whole node's worth would fit on paper and stay Pending too."""
    placed = (p for p in new_pod.context.pods if p.spec.node_name and p.is_live and not p.is_boosted)
    largest = max((pod_total(p, layout_of(as_running(p), resource), REQUEST) for p in placed), default=0)
    source = "no node fits the target, and another pod already waits for one, which"
    return Ceiling(REQUEST, min(largest, node.amount), Reason.SIBLING_UNSCHEDULABLE, source)
