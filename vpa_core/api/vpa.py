"""The VerticalPodAutoscaler view, with the defaults that its schema leaves to readers."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct, field

from vpa_core.api.levels import Level, Reach
from vpa_core.api.meta import Condition, Metadata, Object, Ref, View, unix_time
from vpa_core.api.quantity import NO_AMOUNTS, RESOURCES, Amount, Amounts, Quantity


class UpdateMode(StrEnum):
    OFF = "Off"
    INITIAL = "Initial"
    RECREATE = "Recreate"
    AUTO = "Auto"
    IN_PLACE_OR_RECREATE = "InPlaceOrRecreate"
    IN_PLACE = "InPlace"

    @property
    def resizes(self) -> bool:
        return self in (UpdateMode.IN_PLACE, UpdateMode.IN_PLACE_OR_RECREATE)

    @property
    def evicts(self) -> bool:
        return self in (UpdateMode.RECREATE, UpdateMode.AUTO, UpdateMode.IN_PLACE_OR_RECREATE)


_MODES = {mode.value: mode for mode in UpdateMode}


class TargetRef(View, frozen=True):
    kind: str = ""
    name: str = ""
    api_version: str = ""


class EvictionRequirement(View, frozen=True):
    resources: tuple[str, ...] = ()
    change_requirement: str = ""


class UpdatePolicy(View, frozen=True):
    update_mode: str = ""
    min_replicas: int | None = None
    eviction_requirements: tuple[EvictionRequirement, ...] = ()
    evict_after_oom_seconds: int | None = field(default=None, name="evictAfterOOMSeconds")


class CpuBoost(View, frozen=True):
    type: str = ""
    factor: int | None = None
    quantity: Quantity | None = None
    duration_seconds: int | None = None


class StartupBoost(View, frozen=True):
    cpu: CpuBoost | None = None


class AllowedRange(Struct, frozen=True, gc=False):
    """The requests that minAllowed and maxAllowed permit for one resource.

    A bound of zero or less is no bound. Where the two contradict each other, the maximum wins.
    """

    least: int
    most: int

    def clamp(self, amount: int) -> int:
        if self.least > 0 and amount < self.least:
            amount = self.least
        return self.most if 0 < self.most < amount else amount

    def is_above_maximum(self, amount: Amount) -> bool:
        """Whether the maximum lowers `amount`, after the minimum has raised it."""
        return 0 < self.most < max(amount, self.least)


class ContainerPolicy(View, frozen=True):
    container_name: str = ""
    mode: str = ""
    min_allowed: Amounts = NO_AMOUNTS
    max_allowed: Amounts = NO_AMOUNTS
    controlled_resources: tuple[str, ...] | None = None
    controlled_values: str = ""
    oom_bump_up_ratio: Quantity | None = None
    oom_min_bump_up: Quantity | None = None
    memory_aggregation_interval_seconds: int | None = None
    memory_aggregation_interval_count: int | None = None
    startup_boost: StartupBoost | None = None

    @property
    def is_off(self) -> bool:
        return self.mode == "Off"

    @property
    def controlled(self) -> tuple[str, ...]:
        """The resources that podfit may size; none in mode Off."""
        if self.is_off:
            return ()
        if self.controlled_resources is None:
            return RESOURCES
        return tuple(resource for resource in RESOURCES if resource in self.controlled_resources)

    def allowed(self, resource: str) -> AllowedRange:
        return AllowedRange(self.min_allowed.get(resource, 0), self.max_allowed.get(resource, 0))


_DEFAULT_POLICY = ContainerPolicy()


class ResourcePolicy(View, frozen=True):
    container_policies: tuple[ContainerPolicy, ...] = ()


class RecommenderSelector(View, frozen=True):
    name: str = ""


class VpaSpec(View, frozen=True):
    target_ref: TargetRef = TargetRef()
    update_policy: UpdatePolicy = UpdatePolicy()
    resource_policy: ResourcePolicy = ResourcePolicy()
    recommenders: tuple[RecommenderSelector, ...] = ()
    startup_boost: StartupBoost | None = None


class ContainerRecommendation(View, frozen=True):
    container_name: str = ""
    target: Amounts = NO_AMOUNTS
    lower_bound: Amounts = NO_AMOUNTS
    upper_bound: Amounts = NO_AMOUNTS
    uncapped_target: Amounts = NO_AMOUNTS


class Recommendation(View, frozen=True):
    container_recommendations: tuple[ContainerRecommendation, ...] = ()


class VpaStatus(View, frozen=True):
    recommendation: Recommendation = Recommendation()
    conditions: tuple[Condition, ...] = ()
    observed_generation: int | None = None


class Vpa(Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: VpaSpec = VpaSpec()
    status: VpaStatus = VpaStatus()
    inherited: tuple[Level, ...] = ()
    """The wider levels that have settings, the widest first. The caches add them; they are never stored."""
    written_spec: VpaSpec | None = None
    """The spec as it is stored, if settings have added to `spec`."""

    @property
    def as_written(self) -> "Vpa":
        return Vpa(self.metadata, self.written_spec or self.spec, self.status)

    @property
    def levels(self) -> tuple[Level, ...]:
        """Those that it inherits from, and then itself."""
        return *self.inherited, Level(Reach.VPA, f"VPA {self.key}", self.metadata.annotations)

    @property
    def target(self) -> Ref:
        target = self.spec.target_ref
        return Ref(target.api_version, target.kind, target.name)

    @property
    def mode(self) -> UpdateMode:
        """A mode that this release does not know touches nothing."""
        return _MODES.get(self.spec.update_policy.update_mode or "Recreate", UpdateMode.OFF)

    @property
    def has_boost(self) -> bool:
        for policy in self.spec.resource_policy.container_policies:
            if policy.startup_boost and policy.startup_boost.cpu:
                return True
        return bool(self.spec.startup_boost and self.spec.startup_boost.cpu)

    def policy_for(self, container: str) -> ContainerPolicy:
        """The first entry with the container's name, else the last `*` entry."""
        fallback = _DEFAULT_POLICY
        for policy in self.spec.resource_policy.container_policies:
            if policy.container_name == container:
                return policy
            if policy.container_name == "*":
                fallback = policy
        return fallback

    def recommendation_for(self, container: str) -> ContainerRecommendation | None:
        for recommendation in self.status.recommendation.container_recommendations:
            if recommendation.container_name == container:
                return recommendation
        return None


def controlling_vpa(candidates: Iterable[Vpa]) -> Vpa | None:
    """The one VPA that sizes a pod: the oldest, then the first by name, that does more than recommend."""
    active = [vpa for vpa in candidates if vpa.mode is not UpdateMode.OFF or vpa.has_boost]
    if len(active) > 1:
        active.sort(key=lambda vpa: (unix_time(vpa.metadata.creation_timestamp), vpa.metadata.name))
    return active[0] if active else None
