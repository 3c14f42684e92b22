"""The solver for `pods/resize`. It keeps the QoS class, and does only what this server version allows."""

from vpa_core.api.footprint import total_requests
from vpa_core.api.pod import Container, Pod
from vpa_core.api.quantity import MEMORY, RESOURCES, Amount
from vpa_core.api.sizing_context import SizingContext
from vpa_core.sizing.fit.limit_ranges import limit_range_refusal, unresizable_default
from vpa_core.sizing.fit.nodes import Placement
from vpa_core.sizing.fit.problem import ContainerBounds
from vpa_core.sizing.fit.qos import GUARANTEED, pod_level_resources, qos_class
from vpa_core.sizing.fit.quota import quota_refusal
from vpa_core.sizing.fit.solver import ResourceSolver, fix_pod_limit
from vpa_core.sizing.layout import Size, describe, describe_bound, layout_of, size_in
from vpa_core.sizing.originals import as_submitted
from vpa_core.sizing.platform import LOWER_MEMORY_LIMITS, resize_obstacle
from vpa_core.sizing.result import Adjustment, Reason


class Resize(ResourceSolver):
    def __init__(self, pod: Pod, context: SizingContext) -> None:
        super().__init__(pod, as_submitted(pod), context)
        self.pod = pod
        self.adjustments: list[Adjustment] = []
        self.obstacle: Adjustment | None = None
        """Why the server would refuse the resize."""
        self.out_of_reach: dict[tuple[str, str], Adjustment] = {}
        """By container and resource: what was asked for, and only a new pod can have."""
        self.requests_equal_limits = qos_class(pod) == GUARANTEED and not pod_level_resources(pod)
        """A resize may not change the QoS class, so in a Guaranteed pod they must stay equal."""

    def ask(
        self,
        container: Container,
        resource: str,
        request: Amount,
        *,
        limit_follows: bool,
        lowest_limit: Amount = 0,
    ) -> ContainerBounds | None:
        """Lets one value move towards `request`; None if it cannot move at all."""
        problem, name = self.problems[resource], container.name
        limit = problem.present[name].limit
        if self.requests_equal_limits and not limit_follows:
            if limit is not None and request < limit:
                message = (
                    f"a {resource} request under the limit of {name} would end the pod's Guaranteed class"
                )
                self.out_of_reach[name, resource] = Adjustment(Reason.QOS_CLASS_CHANGE, message)
            elif limit is not None and request > limit:
                message = describe_bound("the container's limit", name, resource, limit, request)
                self.adjustments.append(Adjustment(Reason.CONTAINER_LIMIT, message))
            return None
        bounds = problem.add(name, request, limit_follows=limit_follows)
        if self.requests_equal_limits:
            bounds.original = Size(bounds.original.request or 1, bounds.original.request or 1)
        bounds.lowest_limit = lowest_limit
        if limit is not None and resource == MEMORY and self._memory_limit_is_fixed(container):
            if (lower := bounds.limit_for(request) or 0) < limit:
                amounts = f"from {describe(MEMORY, limit)} to {describe(MEMORY, lower)}"
                message = f"Kubernetes 1.33 cannot lower the memory limit of {name} {amounts} in place"
                self.out_of_reach[name, resource] = Adjustment(Reason.MEMORY_LIMIT_IMMUTABLE, message)
            bounds.lowest_limit = max(limit, lowest_limit)
        if self.requests_equal_limits:
            bounds.least = max(bounds.lowest_limit, 1)
        return bounds

    def limit_has_followed(self, container: str, resource: str) -> bool:
        """Infers `controlledValues` without a VPA: a limit that stayed while its request moved is fixed."""
        problem = self.problems[resource]
        present, original = problem.present[container], problem.original[container]
        return present.limit != original.limit or present.request == original.request

    def spare_inheritors(self) -> None:
        """Fixes a pod-level limit whose change would restart a container that has no limit of its own."""
        for resource, problem in self.problems.items():
            restarting = (c.name for c in self.pod.long_running if c.restarts_on(resource))
            if problem.budget and any(problem.present[name].limit is None for name in restarting):
                fix_pod_limit(problem)

    def result(self, *, share_quota: bool, free_room_only: bool, cap_to_nodes: bool = False) -> Pod:
        """The nearest size that the server accepts, which may be the present one."""
        self.bound_by_quota(self.pod, resize=True, share=share_quota)
        fitted = self.finish()
        if (free_room_only or cap_to_nodes) and self._bound_by_nodes(fitted.pod, free_room_only):
            fitted = self.finish()
        self.adjustments += fitted.adjustments
        sized = fitted.pod
        if sized.spec == self.start.spec:
            return self.pod
        if refusal := self._refusal(sized):
            self.adjustments.append(refusal)
            self.obstacle = refusal
            return self.pod
        return sized

    def _bound_by_nodes(self, sized: Pod, own_free_room: bool) -> bool:
        node_name = self.pod.spec.node_name if own_free_room else ""
        if own_free_room and not node_name:
            return False
        placement = Placement(self.pod, self.context, [self.pod], node_name)
        ceilings = placement.ceilings(total_requests(sized), now=own_free_room) or {}
        for resource, ceiling in ceilings.items():
            self.problems[resource].ceilings.append(ceiling)
        return bool(ceilings)

    def _memory_limit_is_fixed(self, container: Container) -> bool:
        return self.context.server_version < LOWER_MEMORY_LIMITS and not container.restarts_on(MEMORY)

    def _refusal(self, sized: Pod) -> Adjustment | None:
        pod, context = self.pod, self.context
        if obstacle := resize_obstacle(pod, context):
            return obstacle
        if (after := qos_class(sized)) != (before := qos_class(pod)):
            message = f"the resize would turn a {before} pod into a {after} one"
            return Adjustment(Reason.QOS_CLASS_CHANGE, message)
        return (
            self._unwanted_default()
            or unresizable_default(pod, context.limit_ranges)
            or limit_range_refusal(sized, context.limit_ranges)
            or quota_refusal(sized, context, existing=pod, resize=True)
        )

    def _unwanted_default(self) -> Adjustment | None:
        """A LimitRange younger than the pod has the server add its defaults to any resize."""
        if self.start is self.pod:
            return None
        for resource in RESOURCES:
            defaulted = layout_of(self.start, resource)
            for container in self.pod.spec.containers + self.pod.spec.init_containers:
                own, default = size_in(container.resources, resource), defaulted[container.name]
                is_resizable = container in self.pod.long_running and not container.restarts_on(resource)
                adds_memory_limit = resource == MEMORY and own.limit != default.limit
                if own != default and (adds_memory_limit or not is_resizable):
                    message = f"a resize would give {container.name} a LimitRange's default {resource}"
                    return Adjustment(Reason.LIMIT_RANGE, message)
        return None
