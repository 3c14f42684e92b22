"""The size that a pod should have. Nothing else sizes a pod from `status.recommendation`."""

from collections.abc import Collection
from typing import Final

from vpa_core.api.pod import Container, Pod
from vpa_core.api.quantity import CPU, MAX_AMOUNT
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import ContainerRecommendation, Vpa
from vpa_core.policy.fields import LimitRule
from vpa_core.policy.pause import SHRINKS_PAUSED, pause_of
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.constraints import brakes, hpa, limits, overrides, own_size, requests, rescues, runtime
from vpa_core.sizing.constraints.types import Constraint, Desired, PodFacts, Subject, smaller
from vpa_core.sizing.fit.qos import GUARANTEED, pod_level_resources, qos_class
from vpa_core.sizing.groups import Place, place_of
from vpa_core.sizing.hpa_requests import hpa_requests
from vpa_core.sizing.layout import describe, describe_bound, size_in
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import managed_containers, submitted_resources
from vpa_core.sizing.platform import resize_obstacle
from vpa_core.sizing.result import Adjustment, Reason
from vpa_core.state.hints import Hint, read_hints
from vpa_core.state.overrides import read_overrides
from vpa_core.state.rescues import read_rescues
from vpa_core.state.shrinks import has_guard_passed

CONSTRAINTS: Final[tuple[Constraint, ...]] = (
    own_size.follow_the_group,
    requests.template_suits_the_peak,
    requests.no_growth_without_need,
    hpa.suit_the_hpa,
    requests.learn_before_shrinking,
    limits.keep_submitted_limit,
    runtime.make_room_for_the_heap,
    runtime.keep_a_limit_that_was_read,
    limits.stay_above_peak_use,
    limits.start_with_submitted_cpu,
    requests.obey_the_shrink_guard,
    brakes.hold_back_shrinks,
    rescues.keep_a_rescued_size,
    rescues.stop_runaway_growth,
    own_size.share_the_limit,
    requests.resource_policy,
    limits.stay_under_the_ceiling,
    limits.no_cut_before_ready,
    requests.no_less_after_a_kill,
    overrides.ceilings,
    limits.keep_guaranteed_class,
    overrides.floors,
    overrides.manual_resize_wins,
)
"""In the order in which they apply. A later one wins."""

_NO_HINT: Final = Hint()


def desired(
    pod: Pod,
    vpa: Vpa,
    context: SizingContext,
    options: SizingOptions,
    *,
    as_new: Collection[Container] | None = None,
    is_template: bool = False,
    oom_killed: Collection[str] = (),
    adjustments: list[Adjustment] | None = None,
) -> list[Desired]:
    """One for each container and resource that the VPA sizes, whatever its update mode.

    For a pod that does not exist yet, `as_new` holds the containers that may be sized. `adjustments` gets
    what is wrong with the recommendation itself.
    """
    hints = read_hints(vpa)
    place = place_of(pod, vpa, context) if hints and not is_template else None
    facts = _facts(pod, vpa, context, options, place, is_new=as_new is not None, is_template=is_template)
    containers = managed_containers(pod, vpa, options) if as_new is None else as_new
    for_hpas = hpa_requests(
        pod, vpa, context.hpas, facts.settings.hpa_conflict, containers, is_new=facts.is_new
    )
    sizes = []
    for container in containers:
        name, policy = container.name, vpa.policy_for(container.name)
        if (entry := vpa.recommendation_for(name)) is None:
            continue
        submitted = container.resources if facts.is_new else submitted_resources(pod, container)
        running = pod.effective_resources(container)
        for resource in policy.controlled:
            if resource not in entry.target or for_hpas.get((name, resource), True) is None:
                continue
            spec = size_in(container.resources, resource)
            subject = Subject(
                facts=facts,
                container=container,
                resource=resource,
                policy=policy,
                limit_rule=facts.settings.limit_rule(policy, resource),
                present=spec if running is container.resources else smaller(spec, size_in(running, resource)),
                submitted=size_in(submitted, resource),
                hint=hints.get(name, {}).get(resource),
                is_oom_killed=name in oom_killed,
                for_hpa=for_hpas.get((name, resource)),
            )
            if size := _constrained(subject, entry, adjustments):
                sizes.append(size)
    return sizes


def _constrained(
    subject: Subject, entry: ContainerRecommendation, adjustments: list[Adjustment] | None
) -> Desired | None:
    resource, policy, hint = subject.resource, subject.policy, subject.hint or _NO_HINT
    target = entry.target[resource]
    if adjustments is not None and (fault := _fault_in(subject, target)):
        adjustments.append(fault)
    if policy.allowed(resource).clamp(target) <= 0:
        return None
    moves_with_limit = subject.falls_with_request and not hint.limit_covers_upper_bound
    size = Desired(
        container=subject.container,
        resource=resource,
        recommended=target,
        target=target,
        lower=entry.lower_bound.get(resource, 0),
        upper=entry.upper_bound.get(resource, MAX_AMOUNT),
        in_place_only=hint.in_place_only,
        skips_budget=hint.skips_budget,
        is_oom_floor=hint.is_oom_floor,
        limit_follows=subject.limit_rule != LimitRule.KEEP,
        is_tied=subject.facts.is_guaranteed or moves_with_limit,
        preferred_limit=entry.upper_bound.get(resource, 0) if hint.limit_covers_upper_bound else 0,
    )
    for constraint in CONSTRAINTS:
        constraint(subject, size)
    return size


def _fault_in(subject: Subject, target: int) -> Adjustment | None:
    """A status can lag an edit of the policy, and another recommender may ignore the policy."""
    name, resource = subject.container.name, subject.resource
    allowed = subject.policy.allowed(resource)
    clamped = allowed.clamp(target)
    if clamped <= 0:
        message = f"the {resource} target for {name} is {describe(resource, target)}, and is ignored"
        return Adjustment(Reason.INVALID_RECOMMENDATION, message)
    if clamped != target:
        bound = "maxAllowed" if allowed.is_above_maximum(target) else "minAllowed"
        return Adjustment(Reason.RESOURCE_POLICY, describe_bound(bound, name, resource, clamped, target))
    return None


def _facts(
    pod: Pod,
    vpa: Vpa,
    context: SizingContext,
    options: SizingOptions,
    place: Place | None,
    *,
    is_new: bool,
    is_template: bool,
) -> PodFacts:
    settings = resolve(vpa)
    is_guaranteed = qos_class(pod) == GUARANTEED and not pod_level_resources(pod)
    may_be_pinned = is_guaranteed and (
        _asks_for_whole_cores(pod) if settings.static_cpu_manager is None else settings.static_cpu_manager
    )
    can_resize = options.boost and not is_template and resize_obstacle(pod, context) is None
    pause = pause_of(vpa, context.now, SHRINKS_PAUSED)
    shrink_pause = pause.describe("shrinks are") if pause else context.shrink_pause
    held = read_overrides(vpa)
    return PodFacts(
        pod=pod,
        siblings=context.pods,
        mode=vpa.mode,
        settings=settings,
        place=place,
        overrides=[o for o in held if o.group in ("", place.key)] if place else held,
        rescues=() if is_template else read_rescues(vpa),
        is_guarded=bool(settings.shrink_guard) and not has_guard_passed(vpa, settings.shrink_guard),
        shrink_pause="" if is_template else shrink_pause,
        awaits_turn=context.awaits_turn and not is_new,
        is_new=is_new,
        is_template=is_template,
        is_guaranteed=is_guaranteed,
        can_start_larger=can_resize and not may_be_pinned,
    )


def _asks_for_whole_cores(pod: Pod) -> bool:
    """A static CPU manager gives such a container cores of its own, and refuses to resize it."""
    return any(submitted_resources(pod, c).requests.get(CPU, 1) % 1000 == 0 for c in pod.long_running)
