"""The size of a new pod without its boost. The webhook gives it, and the updater foresees it."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from vpa_core.api.pod import Container, Pod, PodStatus
from vpa_core.api.quantity import MEMORY, Amount
from vpa_core.api.sizing_context import Surroundings
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.constraints.types import Desired
from vpa_core.sizing.desired import desired
from vpa_core.sizing.fit.limit_ranges import limit_range_refusal, with_defaults
from vpa_core.sizing.fit.nodes import Placement, is_bound_to_a_node, needs
from vpa_core.sizing.fit.problem import Ceiling
from vpa_core.sizing.fit.qos import GUARANTEED, qos_class
from vpa_core.sizing.fit.quota import quota_refusal
from vpa_core.sizing.fit.solver import Draft, controls_pod_limit
from vpa_core.sizing.layout import REQUEST, layout_of, pod_total
from vpa_core.sizing.memory import restrain_after_oom
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import as_running, as_submitted, observed_containers, read_originals
from vpa_core.sizing.platform import POD_LEVEL_RESOURCES
from vpa_core.sizing.result import Note, Reason, Sizing


class Arrival(Struct, frozen=True):
    """A pod about to be created."""

    submitted: Pod
    containers: tuple[Container, ...]
    """Those that may be sized."""
    surroundings: Surroundings
    replaces: Pod | None = None
    overlaps: bool = False
    """The pod that it replaces is still terminating when it is created."""
    is_template: bool = False
    """It stands for every pod that a template will make."""

    def placement(self, leaving: Sequence[Pod] = ()) -> Placement:
        return Placement(self.submitted, self.surroundings, leaving, self.submitted.spec.node_name)

    def predecessors(self) -> list[Pod]:
        """The workload's pods whose room on a node this pod can count on."""
        replaced = [self.replaces] if self.replaces else []
        if self.submitted.spec.node_name:
            # The scheduler waits for a terminating pod. A kubelet does not.
            return [] if self.overlaps else replaced
        own = self.replaces.metadata.name if self.replaces else None
        terminating = (p for p in self.surroundings.pods if p.metadata.deletion_timestamp)
        return replaced + [p for p in terminating if not p.is_finished and p.metadata.name != own]

    def gone_before(self) -> list[Pod]:
        """The pods whose room is free by the time this one is scheduled."""
        return [self.replaces] if self.replaces and not self.overlaps else []

    def would_preempt(self, wanted: Mapping[str, Amount]) -> bool:
        """The scheduler does not wait for a terminating sibling where it can end a pod of lower priority."""
        placement = self.placement(self.gone_before())
        return not placement.fits(wanted, now=True) and placement.could_preempt()

    def refusal(self, pod: Pod) -> Note | None:
        """Why the API server would refuse the pod at this size."""
        limit_ranges = self.surroundings.limit_ranges
        if not limit_ranges and not self.surroundings.quotas:
            return None
        if pod.spec.resources and self.surroundings.server_version < POD_LEVEL_RESOURCES:
            # The webhook sees the field, and then the server drops it.
            pod = replace(pod, spec=replace(pod.spec, resources=None))
        pod = with_defaults(pod, limit_ranges)
        return limit_range_refusal(pod, limit_ranges) or quota_refusal(
            pod, self.surroundings, existing=self.replaces, resize=False
        )


def replacement_of(
    pod: Pod, surroundings: Surroundings, options: SizingOptions, *, overlaps: bool = False
) -> Arrival:
    submitted, originals = as_submitted(pod), read_originals(pod)
    spec = replace(submitted.spec, node_name=originals.node_name if originals else "")
    submitted = replace(submitted, spec=spec, status=PodStatus())
    return Arrival(submitted, observed_containers(submitted, options), surroundings, pod, overlaps)


def steady_size(arrival: Arrival, vpa: Vpa, options: SizingOptions) -> Sizing:
    notes: list[Note] = []
    wanted = _desired(arrival, vpa, options, notes)
    if not wanted:
        return Sizing(arrival.submitted, tuple(notes))
    trims: list[Note] = []
    sized = _fitted(arrival, vpa, wanted, {}, trims)
    if ceilings := _node_ceilings(arrival, sized, vpa, options):
        trims = []
        sized = _fitted(arrival, vpa, wanted, ceilings, trims)
    # Sizing can change the QoS class, and with it the quotas that apply.
    if (refusal := arrival.refusal(sized)) and not arrival.refusal(arrival.submitted):
        note = Note(refusal.reason, f"the pod keeps its own size, because once sized {refusal.message}")
        return Sizing(arrival.submitted, (*notes, note))
    return Sizing(sized, (*notes, *trims))


def _desired(arrival: Arrival, vpa: Vpa, options: SizingOptions, notes: list[Note]) -> list[Desired]:
    if vpa.mode is UpdateMode.OFF and not arrival.is_template:
        return []
    surroundings, names = arrival.surroundings, {container.name for container in arrival.containers}
    pod = with_defaults(arrival.submitted, surroundings.limit_ranges)
    containers = [container for container in pod.long_running if container.name in names]
    return desired(
        pod, vpa, surroundings, options, as_new=containers, is_template=arrival.is_template, notes=notes
    )


def _fitted(
    arrival: Arrival, vpa: Vpa, wanted: list[Desired], ceilings: dict[str, Ceiling], notes: list[Note]
) -> Pod:
    draft = Draft(arrival.submitted, arrival.submitted, arrival.surroundings)
    # A pod that a LimitRange refuses as submitted has nothing to lose by lower limits.
    is_valid = not limit_range_refusal(draft.start, arrival.surroundings.limit_ranges)
    for size in wanted:
        slot = draft.columns[size.resource].add(
            size.container.name, size.target, limit_follows=size.limit_follows
        )
        # Only the submitted limit is sure to be admitted. More than that is had as far as there is room.
        slot.lowest_limit = min(size.lowest_limit, slot.present.limit or 0) if is_valid else 0
        slot.highest_limit = size.highest_limit
        wished = max(size.wished_limit, size.lowest_limit if size.lowest_limit > slot.lowest_limit else 0)
        if wished and is_valid and qos_class(draft.start) != GUARANTEED:
            slot.wished_limit = wished
    draft.bound_by_pod_level(lambda _: controls_pod_limit(draft.start, vpa))
    draft.keep_pod_level_while_learning(wanted)
    restrain_after_oom(draft.columns[MEMORY], wanted, vpa, arrival.surroundings.pods)
    draft.bound_by_quota(arrival.replaces, overlaps=arrival.overlaps)
    for resource, ceiling in ceilings.items():
        draft.columns[resource].ceilings.append(ceiling)
    return draft.finish(notes)


def _node_ceilings(
    arrival: Arrival, sized: Pod, vpa: Vpa, options: SizingOptions
) -> dict[str, Ceiling] | None:
    if not arrival.surroundings.nodes:
        return None
    may_preempt = resolve(vpa).growth == "any"
    if is_bound_to_a_node(arrival.submitted):
        # No node autoscaler can help, and a kubelet rejects a pod that names it and does not fit.
        placement = arrival.placement(arrival.predecessors())
        takes_room = may_preempt and not sized.spec.node_name and placement.could_preempt()
        return placement.ceilings(needs(sized), now=not takes_room)
    if not may_preempt and arrival.would_preempt(needs(sized)):
        return arrival.placement(arrival.gone_before()).ceilings(needs(sized), now=True)
    own = arrival.replaces.key if arrival.replaces else None
    waiting = [p for p in arrival.surroundings.pods if not p.spec.node_name and p.is_live and p.key != own]
    if not (options.cap_to_nodes or waiting):
        return None
    placement = arrival.placement(arrival.predecessors())
    if placement.fits(needs(sized), now=False):
        return None
    ceilings = placement.ceilings(needs(sized), now=False)
    if options.cap_to_nodes or not ceilings:
        return ceilings
    sizes = {tuple(needs(pod).items()) for pod in waiting}
    if all(placement.fits(dict(size), now=False) for size in sizes):
        return None
    return {r: _as_siblings(arrival, r, ceiling) for r, ceiling in ceilings.items()}


def _as_siblings(arrival: Arrival, resource: str, node: Ceiling) -> Ceiling:
    """A size known to run. A whole node's worth would fit on paper and stay Pending too."""
    placed = (p for p in arrival.surroundings.pods if p.spec.node_name and p.is_live and not p.is_boosted)
    largest = max((pod_total(p, layout_of(as_running(p), resource), REQUEST) for p in placed), default=0)
    source = "no node fits the target, and another pod already waits for one, which"
    return Ceiling(REQUEST, min(largest, node.amount), Reason.SIBLING_UNSCHEDULABLE, source)
