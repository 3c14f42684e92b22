"""The Pod view."""

from datetime import datetime

from vpa_core.api.annotations import BOOST_PREFIX
from vpa_core.api.meta import NO_LABELS, Condition, Labels, Metadata, Object, View, find_condition
from vpa_core.api.quantity import NO_AMOUNTS, Amounts
from vpa_core.api.runtimes import NO_SIGNS, Runtime, Signs, runtimes_in
from vpa_core.api.selector import Requirement


class Resources(View, frozen=True):
    requests: Amounts = NO_AMOUNTS
    limits: Amounts = NO_AMOUNTS


class ResizePolicy(View, frozen=True):
    resource_name: str = ""
    restart_policy: str = ""


class Container(View, frozen=True):
    name: str
    resources: Resources = Resources()
    resize_policy: tuple[ResizePolicy, ...] = ()
    restart_policy: str = ""
    startup_probe: View | None = None
    image: Signs = NO_SIGNS
    command: Signs = NO_SIGNS
    args: Signs = NO_SIGNS
    env: Signs = NO_SIGNS

    @property
    def runtimes(self) -> list[Runtime]:
        return runtimes_in((self.image, self.command, self.args, self.env))

    def restarts_on(self, resource: str) -> bool:
        """Whether a resize of this resource restarts the container."""
        return any(
            policy.resource_name == resource and policy.restart_policy == "RestartContainer"
            for policy in self.resize_policy
        )


class Toleration(View, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class NodeSelectorTerm(View, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(View, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodeAffinity(View, frozen=True):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class PodAffinityTerm(View, frozen=True):
    namespaces: tuple[str, ...] = ()
    namespace_selector: View | None = None


class WeightedPodAffinityTerm(View, frozen=True):
    pod_affinity_term: PodAffinityTerm = PodAffinityTerm()


class PodAffinity(View, frozen=True):
    required_during_scheduling_ignored_during_execution: tuple[PodAffinityTerm, ...] = ()
    preferred_during_scheduling_ignored_during_execution: tuple[WeightedPodAffinityTerm, ...] = ()

    @property
    def terms(self) -> tuple[PodAffinityTerm, ...]:
        preferred = (t.pod_affinity_term for t in self.preferred_during_scheduling_ignored_during_execution)
        return (*self.required_during_scheduling_ignored_during_execution, *preferred)


class Affinity(View, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()

    @property
    def crosses_namespaces(self) -> bool:
        terms = self.pod_affinity.terms + self.pod_anti_affinity.terms
        return any(term.namespaces or term.namespace_selector is not None for term in terms)


class Named(View, frozen=True):
    name: str = ""


class SchedulingGroup(View, frozen=True):
    pod_group_name: str = ""


class PodSpec(View, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    ephemeral_containers: tuple[View, ...] = ()
    resources: Resources | None = None
    overhead: Amounts = NO_AMOUNTS
    node_name: str = ""
    node_selector: Labels = NO_LABELS
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int | None = None
    os: Named = Named()
    scheduling_group: SchedulingGroup = SchedulingGroup()


class Running(View, frozen=True):
    started_at: datetime | None = None


class Waiting(View, frozen=True):
    reason: str = ""


class Terminated(View, frozen=True):
    reason: str = ""
    exit_code: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None


class ContainerState(View, frozen=True):
    running: Running | None = None
    waiting: Waiting | None = None
    terminated: Terminated | None = None


class ContainerStatus(View, frozen=True):
    name: str
    ready: bool = False
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()
    resources: Resources | None = None

    @property
    def last_end(self) -> Terminated | None:
        return self.state.terminated or self.last_state.terminated

    @property
    def oom_kill(self) -> Terminated | None:
        """The container's latest termination, if the kernel killed it for memory."""
        latest = self.last_end
        return latest if latest and latest.reason == "OOMKilled" else None


class PodStatus(View, frozen=True):
    phase: str = "Pending"
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    nominated_node_name: str = ""


class Pod(Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def sidecars(self) -> tuple[Container, ...]:
        """Native sidecars: init containers that keep running."""
        return tuple(c for c in self.spec.init_containers if c.restart_policy == "Always")

    @property
    def long_running(self) -> tuple[Container, ...]:
        """The containers that can be resized: ordinary ones, then native sidecars."""
        return self.spec.containers + self.sidecars if self.spec.init_containers else self.spec.containers

    @property
    def is_finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def is_live(self) -> bool:
        return not self.is_finished and self.metadata.deletion_timestamp is None

    @property
    def is_ready(self) -> bool:
        ready = self.condition("Ready")
        return ready is not None and ready.is_true

    @property
    def is_boosted(self) -> bool:
        return any(key.startswith(BOOST_PREFIX) for key in self.metadata.annotations)

    def condition(self, kind: str) -> Condition | None:
        return find_condition(self.status.conditions, kind)

    def resize_condition(self, kind: str) -> Condition | None:
        """`PodResizePending` or `PodResizeInProgress`, if true and about the present spec."""
        condition = self.condition(kind)
        if condition is None or not condition.is_true:
            return None
        # Kubernetes 1.33 leaves observedGeneration unset, so there the condition has to be believed.
        return condition if condition.observed_generation in (0, self.metadata.generation) else None

    def status_of(self, container: str) -> ContainerStatus | None:
        for status in self.status.container_statuses + self.status.init_container_statuses:
            if status.name == container:
                return status
        return None

    def effective_resources(self, container: Container) -> Resources:
        """What the container really runs with, which lags the spec during a resize."""
        status = self.status_of(container.name)
        return status.resources if status and status.resources is not None else container.resources
