"""What a VPA asks for each container, before anything outside the VPA has a say."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from vpa_core.api.pod import Container, Pod
from vpa_core.api.surroundings import Surroundings
from vpa_core.api.vpa import ContainerPolicy, UpdateMode, Vpa
from vpa_core.sizing.hpa import ALL_CONTAINERS, yielded
from vpa_core.sizing.layout import describe
from vpa_core.sizing.result import Note, Reason


class Target(Struct, frozen=True):
    container: Container
    resource: str
    request: int
    policy: ContainerPolicy
    peak: int
    """What the limit should cover although the request follows usage down; 0 if it does not."""


def targets(
    containers: Sequence[Container], vpa: Vpa, surroundings: Surroundings, notes: list[Note]
) -> Iterator[Target]:
    if vpa.mode is UpdateMode.OFF:
        return
    left_to_hpa = yielded(vpa, surroundings.hpas)
    adaptive = vpa.adaptive_resources
    for container in containers:
        name = container.name
        recommendation = vpa.recommendation_for(name)
        if recommendation is None:
            continue
        policy = vpa.policy_for(name)
        for resource in policy.controlled:
            target = recommendation.target.get(resource)
            if target is None or (
                left_to_hpa and left_to_hpa & {(name, resource), (ALL_CONTAINERS, resource)}
            ):
                continue
            request = within_policy(target, policy, resource)
            if request <= 0:
                message = f"the {resource} target for {name} is {describe(resource, target)}, and is ignored"
                notes.append(Note(Reason.INVALID_RECOMMENDATION, message))
                continue
            if request != target:
                bound = "minAllowed" if request > target else "maxAllowed"
                amounts = f"{describe(resource, request)}, not {describe(resource, target)}"
                notes.append(Note(Reason.RESOURCE_POLICY, f"{bound} holds {name} at {resource} {amounts}"))
            peak = recommendation.upper_bound.get(resource, 0) if resource in adaptive else 0
            yield Target(container, resource, request, policy, peak)


def within_policy(amount: int, policy: ContainerPolicy, resource: str) -> int:
    """A bound of zero or less is no bound. Where the two contradict each other, maxAllowed wins."""
    least: int = policy.min_allowed.get(resource, 0)
    most: int = policy.max_allowed.get(resource, 0)
    amount = max(amount, least) if least > 0 else amount
    return min(amount, most) if most > 0 else amount


def is_in_bounds(target: Target, vpa: Vpa) -> bool:
    """Whether the container's request is one that the recommendation is content with."""
    container, resource, policy = target.container, target.resource, target.policy
    request = container.resources.requests.get(resource)
    recommendation = vpa.recommendation_for(container.name)
    if request is None or recommendation is None or within_policy(request, policy, resource) != request:
        return False
    lower = within_policy(recommendation.lower_bound.get(resource, request), policy, resource)
    upper = within_policy(recommendation.upper_bound.get(resource, request), policy, resource)
    return bool(lower <= request <= upper)


def controls_pod_limit(pod: Pod, vpa: Vpa) -> bool:
    """The pod-level limit bounds every container, so one RequestsOnly policy is enough to hold it."""
    return all(vpa.policy_for(container.name).controls_limits for container in pod.long_running)
