"""What forbids disrupting a pod, whether by an eviction or by a resize that restarts a container."""

from itertools import groupby

from updater.plan.actions import Wait
from updater.plan.context import Candidate
from updater.plan.drift import meets_requirement
from updater.plan.gates.budget import Budget
from updater.plan.proposals import EvictionProposal, ResizeProposal
from updater.plan.reasons import Reason
from vpa_core.api.duration import format_duration, parse_duration
from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import RESOURCES
from vpa_core.policy.fields import DISRUPTION_WINDOWS
from vpa_core.policy.settings import settings_of
from vpa_core.policy.windows import next_opening, parse_windows

_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_PROTECTIONS = {_DO_NOT_DISRUPT: "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
_LONGEST_GO_DURATION = 2**63 / 1e9


def is_allowed(proposal: ResizeProposal | EvictionProposal, spent: Budget) -> Wait | None:
    candidate = proposal.candidate
    return (
        _protection(candidate.pod)
        or _timed_protection(candidate.pod, candidate.context.now)
        or _gang(candidate, spent)
        or _requirements(candidate)
        or _window(candidate)
    )


def restart_is_allowed(proposal: ResizeProposal, spent: Budget) -> Wait | None:
    return is_allowed(proposal, spent) if proposal.disrupts else None


def _protection(pod: Pod) -> Wait | None:
    for annotation, value in _PROTECTIONS.items():
        if pod.metadata.annotations.get(annotation, "").lower() == value:
            return Wait(pod, Reason.PROTECTED, f"the pod is marked {annotation}: {value}")
    return None


def _timed_protection(pod: Pod, now: float) -> Wait | None:
    """As in Karpenter, a duration runs from the pod's start, and any other value counts as none."""
    try:
        seconds = parse_duration(pod.metadata.annotations.get(_DO_NOT_DISRUPT, "0"))
    except ValueError:
        return None
    if not 0 < seconds < _LONGEST_GO_DURATION:
        return None
    ends = unix_time(pod.status.start_time) + seconds if pod.status.start_time else None
    if ends is not None and now >= ends:
        return None
    message = f"the pod is marked {_DO_NOT_DISRUPT} for {format_duration(seconds)} after its start"
    return Wait(pod, Reason.PROTECTED, message, ends)


def _gang(candidate: Candidate, spent: Budget) -> Wait | None:
    pod, name = candidate.pod, candidate.pod.spec.scheduling_group.pod_group_name
    context = candidate.context
    if not name:
        return None
    group = context.snapshot.pod_groups.get(name)
    if group is None:
        return Wait(pod, Reason.GANG, f"the pod belongs to PodGroup {name}, which cannot be read")
    if group.disrupted_together:
        return Wait(pod, Reason.GANG, f"PodGroup {name} may only be disrupted as a whole")
    # Members under other VPAs are not counted, so two plans cannot both spend the same spare member.
    gone = {other.metadata.uid for other in (pod, *spent.disrupted)}
    others = sum(
        member.spec.scheduling_group.pod_group_name == name
        and member.metadata.uid not in gone
        and spent.is_serving(member)
        for member in context.live
    )
    if others < group.min_count:
        return Wait(pod, Reason.GANG, f"PodGroup {name} would fall below its minCount of {group.min_count}")
    return None


def _requirements(candidate: Candidate) -> Wait | None:
    requirements = candidate.vpa.spec.update_policy.eviction_requirements
    if not requirements:
        return None
    requests = {container.name: container.resources.requests for container in candidate.running.long_running}
    for container, grouped in groupby(candidate.diffs, lambda diff: diff.container):
        diffs = list(grouped)
        lacks_a_request = any(resource not in requests[container] for resource in RESOURCES)
        if lacks_a_request or all(
            meets_requirement(diffs, r.resources, r.change_requirement) for r in requirements
        ):
            return None
    wanted = " and ".join(f"{r.change_requirement} for {' or '.join(r.resources)}" for r in requirements)
    return Wait(candidate.pod, Reason.EVICTION_REQUIREMENTS, f"evictionRequirements ask for {wanted}")


def _window(candidate: Candidate) -> Wait | None:
    """A pod that is not serving has nothing to lose, so it need not wait for the window."""
    if candidate.is_crash_looping:
        return None
    context = candidate.context
    text, annotation = context.settings.disruption_windows, DISRUPTION_WINDOWS.annotation
    # With no window at a wider level to fall back to, a typo could allow disruptions at any time.
    problem = context.settings.problems.get(annotation)
    if problem and annotation not in settings_of(context.snapshot.vpa).chosen:
        return Wait(candidate.pod, Reason.OUTSIDE_WINDOW, f"{annotation} cannot be read: {problem}")
    opens = next_opening(parse_windows(text), context.now)
    if opens > context.now:
        return Wait(candidate.pod, Reason.OUTSIDE_WINDOW, f"disruptive changes are confined to {text}", opens)
    return None
