"""What makes a VPA's spec or annotations invalid."""

from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction

from admission.rules.review import Problem
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES, Quantity, parse_quantity
from vpa_core.api.vpa import ContainerPolicy, CpuBoost, UpdateMode, UpdatePolicy, VpaSpec
from vpa_core.policy.fields import FIELDS

_FINEST = {CPU: (Fraction(1, 1000), "millicores"), MEMORY: (Fraction(1), "bytes")}


def spec_problems(spec: VpaSpec, old: VpaSpec, closed_gates: Collection[str]) -> Iterator[Problem]:
    """What `old`, the stored spec, already uses stays allowed, so that the VPA can still be edited."""
    yield from _update_policy_problems(spec.update_policy)
    if len(spec.recommenders) > 1:
        yield Problem("spec.recommenders", "TooMany", "name at most one recommender")
    tolerated = {name for _, policy in policies(old) for name in policy.controlled_resources or ()}
    for path, policy in policies(spec):
        yield from _policy_problems(path, policy, tolerated)
        yield from _bound_problems(path, policy)
    if spec.startup_boost and spec.startup_boost.cpu:
        yield from _boost_problems("spec.startupBoost.cpu", spec.startup_boost.cpu)
    in_use = {gate for gate, _ in _gated_fields(old)}
    for gate, path in _gated_fields(spec):
        if gate in closed_gates and gate not in in_use:
            yield Problem(path, "Forbidden", f"needs --feature-gates={gate}=true")


def annotation_problems(annotations: Mapping[str, str], old: Mapping[str, str]) -> Iterator[Problem]:
    for name, value in annotations.items():
        if name in FIELDS and value != old.get(name):
            try:
                FIELDS[name].read(value)
            except ValueError as error:
                path = f"metadata.annotations[{name}]"
                yield Problem(path, "NotSupported" if FIELDS[name].choices else "Invalid", str(error))


def policies(spec: VpaSpec) -> Iterator[tuple[str, ContainerPolicy]]:
    """Each container policy with its field path."""
    for index, policy in enumerate(spec.resource_policy.container_policies):
        yield f"spec.resourcePolicy.containerPolicies[{index}]", policy


def _update_policy_problems(policy: UpdatePolicy) -> Iterator[Problem]:
    path = "spec.updatePolicy"
    yield from _one_of(f"{path}.updateMode", policy.update_mode, tuple(UpdateMode))
    yield from _at_least(f"{path}.minReplicas", policy.min_replicas, 1)
    yield from _at_least(f"{path}.evictAfterOOMSeconds", policy.evict_after_oom_seconds, 1)


def _policy_problems(path: str, policy: ContainerPolicy, tolerated: Collection[str]) -> Iterator[Problem]:
    if not policy.container_name:
        yield Problem(f"{path}.containerName", "Required", 'name a container, or "*" for all')
    if policy.mode:
        yield from _one_of(f"{path}.mode", policy.mode, ("Auto", "Off"))
    if policy.is_off and policy.controlled_values == "RequestsAndLimits":
        yield Problem(f"{path}.controlledValues", "Forbidden", "must not be RequestsAndLimits in mode Off")
    for index, resource in enumerate(policy.controlled_resources or ()):
        if resource not in tolerated:
            yield from _one_of(f"{path}.controlledResources[{index}]", resource, RESOURCES)
    for name, (value, least) in _tuning(policy).items():
        yield from _at_least(f"{path}.{name}", value, least)
    if policy.startup_boost and policy.startup_boost.cpu:
        yield from _boost_problems(f"{path}.startupBoost.cpu", policy.startup_boost.cpu)


def _bound_problems(path: str, policy: ContainerPolicy) -> Iterator[Problem]:
    least, most = policy.min_allowed.as_written(), policy.max_allowed.as_written()
    for name, bounds in (("minAllowed", least), ("maxAllowed", most)):
        for resource, text in bounds.items():
            yield from _amount_problems(f"{path}.{name}[{resource}]", resource, Quantity(text))
    for resource, text in most.items():
        # A zero means no bound.
        if 0 < parse_quantity(text) < parse_quantity(least.get(resource, 0)):
            message = f"{text} is below minAllowed, {least[resource]}"
            yield Problem(f"{path}.maxAllowed[{resource}]", "Invalid", message)


def _boost_problems(path: str, boost: CpuBoost) -> Iterator[Problem]:
    yield from _one_of(f"{path}.type", boost.type, ("Factor", "Quantity"))
    if boost.type == "Factor" and boost.factor is None:
        yield Problem(f"{path}.factor", "Required", "must be set when type is Factor")
    if boost.type == "Quantity" and boost.quantity is None:
        yield Problem(f"{path}.quantity", "Required", "must be set when type is Quantity")
    yield from _at_least(f"{path}.factor", boost.factor, 1)
    if boost.quantity is not None:
        yield from _amount_problems(f"{path}.quantity", CPU, boost.quantity)
    yield from _at_least(f"{path}.durationSeconds", boost.duration_seconds, 0)


def _gated_fields(spec: VpaSpec) -> Iterator[tuple[str, str]]:
    """The gate and the path of each field in use that has a gate."""
    if spec.update_policy.update_mode == UpdateMode.IN_PLACE:
        yield "InPlace", "spec.updatePolicy.updateMode"
    if spec.update_policy.evict_after_oom_seconds is not None:
        yield "PerVPAConfig", "spec.updatePolicy.evictAfterOOMSeconds"
    if spec.startup_boost is not None:
        yield "CPUStartupBoost", "spec.startupBoost"
    for path, policy in policies(spec):
        if policy.startup_boost is not None:
            yield "CPUStartupBoost", f"{path}.startupBoost"
        for name, (value, _) in _tuning(policy).items():
            if value is not None:
                yield "PerVPAConfig", f"{path}.{name}"


def _tuning(policy: ContainerPolicy) -> dict[str, tuple[Quantity | int | None, int]]:
    """The recommender's per-container settings, each with its least valid value."""
    return {
        "oomBumpUpRatio": (policy.oom_bump_up_ratio, 1),
        "oomMinBumpUp": (policy.oom_min_bump_up, 0),
        "memoryAggregationIntervalSeconds": (policy.memory_aggregation_interval_seconds, 1),
        "memoryAggregationIntervalCount": (policy.memory_aggregation_interval_count, 1),
    }


def _amount_problems(path: str, resource: str, quantity: Quantity) -> Iterator[Problem]:
    yield from _at_least(path, quantity, 0)
    if resource in _FINEST:
        step, unit = _FINEST[resource]
        if quantity.value % step:
            yield Problem(path, "Invalid", f"{quantity.text} is not a whole number of {unit}")


def _at_least(path: str, given: Quantity | int | None, least: int) -> Iterator[Problem]:
    value, text = (given.value, given.text) if isinstance(given, Quantity) else (given, str(given))
    if value is not None and value < least:
        yield Problem(path, "Invalid", f"must be at least {least}, not {text}")


def _one_of(path: str, value: str, choices: tuple[str, ...]) -> Iterator[Problem]:
    if not value:
        yield Problem(path, "Required", f"must be one of {', '.join(choices)}")
    elif value not in choices:
        yield Problem(path, "NotSupported", f"must be one of {', '.join(choices)}, not {value[:64]!r}")
