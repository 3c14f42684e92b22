"""The solver that fits wanted requests into a pod's bounds, for creation, boost and resize alike."""

from collections.abc import Callable, Iterable

from vpa_core.api.pod import Pod
from vpa_core.api.quantity import RESOURCES, Amount
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.constraints.types import Desired
from vpa_core.sizing.fit.limit_ranges import limit_range_refusal, with_defaults
from vpa_core.sizing.fit.problem import Ceiling, ContainerBounds, ResourceProblem
from vpa_core.sizing.fit.qos import BURSTABLE, GUARANTEED, qos_class
from vpa_core.sizing.fit.quota import quota_ceilings
from vpa_core.sizing.fit.search import fit
from vpa_core.sizing.layout import (
    NO_SIZE,
    POD,
    REQUEST,
    STEP,
    Size,
    container_total,
    describe,
    layout_of,
    with_sizes,
)
from vpa_core.sizing.platform import LATE_POD_LEVEL_DEFAULTS, POD_LEVEL_RESIZE
from vpa_core.sizing.result import Adjustment, Reason, Sizing


class ResourceSolver:
    """Holds a problem for each resource. Callers add containers and bounds to them, then call `finish`."""

    def __init__(self, start: Pod, submitted: Pod, context: SizingContext) -> None:
        self.context = context
        self.start = with_defaults(start, context.limit_ranges)
        original = self.start if submitted is start else with_defaults(submitted, context.limit_ranges)
        self.problems: dict[str, ResourceProblem] = {}
        for resource in RESOURCES:
            present = layout_of(self.start, resource)
            submitted_sizes = present if original is self.start else layout_of(original, resource)
            self.problems[resource] = ResourceProblem(self.start, resource, present, submitted_sizes)

    def bound_by_quota(
        self, existing: Pod | None, *, resize: bool = False, share: bool = True, overlaps: bool = False
    ) -> None:
        if not self.context.quotas:
            return
        for problem in self.problems.values():
            if problem.containers:
                problem.ceilings += quota_ceilings(
                    problem, self.context, existing=existing, resize=resize, share=share, overlaps=overlaps
                )

    def bound_by_pod_level(self, limit_follows: Callable[[str], bool]) -> None:
        """Lets `spec.resources` move where the server could move it back, and otherwise stays inside it.

        `limit_follows` says for a resource whether the pod-level limit moves in ratio with the request.
        """
        if not self.start.spec.resources:
            return
        version = self.context.server_version
        for problem in self.problems.values():
            present = problem.present.get(POD, NO_SIZE)
            if present == NO_SIZE or not problem.containers:
                continue
            most = present.limit if present.request is None else present.request
            if version >= LATE_POD_LEVEL_DEFAULTS and present.request is None and present.limit:
                # The server is about to work the request out from the containers. Whether it equals the
                # limit bears on the QoS class, so that stays as it would have been.
                if 0 < container_total(self.start, problem.present, REQUEST) < present.limit:
                    most = present.limit - STEP[problem.resource]
                else:
                    present = Size(present.limit, present.limit)
            if version >= POD_LEVEL_RESIZE and present.request is not None:
                original = problem.original[POD] if problem.original[POD].request else present
                problem.budget = ContainerBounds(present, original, present.request)
                # Every container depends on this limit, and no history says what the pod as a whole needs.
                problem.budget.lowest_limit = min(original.limit or 0, present.limit or 0)
                if not limit_follows(problem.resource):
                    fix_pod_limit(problem)
            elif most is not None:
                problem.ceilings.append(_pod_level_ceiling(problem, most))

    def keep_pod_level_while_learning(self, sizes: Iterable[Desired]) -> None:
        """A container with no request of its own has been living on the pod-level one."""
        for size in sizes:
            if size.is_learning and (budget := self.problems[size.resource].budget):
                budget.least = max(budget.least, min(budget.present.request or 0, budget.most))

    def finish(self) -> Sizing:
        adjustments: list[Adjustment] = []
        limit_ranges = self.context.limit_ranges
        sizes = {
            resource: fit(problem, limit_ranges, adjustments) for resource, problem in self.problems.items()
        }
        sized = with_sizes(self.start, sizes)
        if qos_class(sized) == GUARANTEED and qos_class(self.start) == BURSTABLE:
            sized = self._just_burstable(sized, adjustments)
        return Sizing(sized, tuple(adjustments))

    def _just_burstable(self, sized: Pod, adjustments: list[Adjustment]) -> Pod:
        """Puts one request a step under its limit, since a Guaranteed pod could never shrink it in place."""
        for resource, problem in self.problems.items():
            layout = layout_of(sized, resource)
            for name in problem.containers:
                request, limit = (layout[name].request or 0) - STEP[resource], layout[name].limit
                nearby = with_sizes(sized, {resource: {name: Size(request, limit)}})
                if request > 0 and not limit_range_refusal(nearby, self.context.limit_ranges):
                    why = "so that the pod stays Burstable"
                    message = f"{name} requests just under its {resource} limit, {why}"
                    adjustments.append(Adjustment(Reason.QOS_CLASS_KEPT, message))
                    return nearby
        return sized


def controls_pod_limit(pod: Pod, vpa: Vpa, resource: str) -> bool:
    """The pod-level limit bounds every container, so one limit that is to be kept is enough to fix it."""
    settings = resolve(vpa)
    return all(
        settings.moves_limit(vpa.policy_for(container.name), resource) for container in pod.long_running
    )


def fix_pod_limit(problem: ResourceProblem) -> None:
    """Keeps the pod-level limit where it is. The pod-level request may still move under it."""
    budget = problem.budget
    if budget is None or budget.present.limit is None:
        return
    budget.limit_follows = False
    if budget.present.request == budget.present.limit:
        budget.least = budget.most = budget.present.limit
    else:
        budget.most = max(budget.present.limit - STEP[problem.resource], budget.present.request or 0)
    problem.ceilings.append(_pod_level_ceiling(problem, budget.most))


def _pod_level_ceiling(problem: ResourceProblem, amount: Amount) -> Ceiling:
    source = f"the pod-level budget ({describe(problem.resource, amount)})"
    return Ceiling(REQUEST, amount, Reason.POD_LEVEL_RESOURCES, source, of_containers=True)
