"""How far a limit may fall or rise."""

from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.policy.fields import LIMIT_CEILING, LimitRule
from vpa_core.sizing.constraints.types import TOLERANCE_PERCENT, Desired, Subject
from vpa_core.sizing.result import Reason


def keep_submitted_limit(subject: Subject, size: Desired) -> None:
    if subject.limit_may_fall:
        return
    if subject.limit_rule == LimitRule.RAISE_ONLY:
        size.keep_limit(subject.submitted.limit, Reason.SUBMITTED_LIMIT, "its limit rule is raise-only")
    elif subject.facts.is_guaranteed:
        why = "the pod is Guaranteed, so that falls only in steps that bring no throttling"
        submitted = subject.submitted.limit or 0
        kept = min(submitted, subject.earned_limit or submitted)
        size.is_earnable = subject.resource == CPU and size.limit_follows and size.target < kept
        size.keep_limit(kept, Reason.GUARANTEED, why)
    else:
        size.keep_limit(subject.submitted.limit, Reason.SUBMITTED_LIMIT, "a lower limit frees nothing")


def stay_above_peak_use(subject: Subject, size: Desired) -> None:
    if subject.hint and subject.present.limit:
        needed, known = size.rounded_up(subject.hint.lowest_limit), subject.highest_known_limit
        is_request_too = size.is_own and size.is_tied
        if needed > known and subject.facts.is_new and subject.resource == MEMORY and not is_request_too:
            known = max(known, _highest_limit_of_siblings(subject))
        if subject.resource == CPU and (rescue := subject.rescue):
            # A rescue can give this again within seconds, so one burst does not keep it for two weeks.
            known = min(known, max(subject.submitted.limit or 0, rescue.before))
        floor = min(needed, known)
        why = "the highest use in its history needs that, with a margin"
        size.keep_limit(floor, Reason.PEAK_USE, why, TOLERANCE_PERCENT)


def _highest_limit_of_siblings(subject: Subject) -> int:
    """Where running replicas have outgrown the template's limit, a new pod needs theirs."""
    containers = (container for pod in subject.facts.siblings for container in pod.long_running)
    name = subject.container.name
    return max((c.resources.limits.get(MEMORY, 0) for c in containers if c.name == name), default=0)


def start_with_submitted_cpu(subject: Subject, size: Desired) -> None:
    """A pod is born with its submitted CPU limit, so one that could not give that back keeps it."""
    if subject.resource != CPU or subject.earned_limit:
        return
    if subject.container.restarts_on(CPU) or not subject.facts.can_start_larger:
        why = "it may need that to start, and cannot give it back in place"
        size.keep_limit(subject.submitted.limit, Reason.STARTUP, why)


def stay_under_the_ceiling(subject: Subject, size: Desired) -> None:
    """The request stops there too, since it would push the limit up."""
    ceiling = subject.facts.settings.limit_ceiling(subject.resource, subject.submitted.limit)
    if ceiling is None or not size.limit_follows:
        return
    why = f"{LIMIT_CEILING[subject.resource].annotation} keeps its limit from rising further"
    size.cap_request(ceiling, Reason.LIMIT_CEILING, why)
    size.limit_ceiling = ceiling
    size.shared_limit = min(size.shared_limit, ceiling)
    size.highest_limit = min(size.highest_limit, ceiling)
    size.preferred_limit = min(size.preferred_limit, ceiling)
    if size.lowest_limit > ceiling:
        size.lowest_limit = 0
        size.keep_limit(ceiling, Reason.LIMIT_CEILING, why)


def no_cut_before_ready(subject: Subject, size: Desired) -> None:
    pod = subject.facts.pod
    # A boosted pod's CPU is left to the end of its boost.
    is_exempt = subject.resource != MEMORY and pod.is_boosted
    if not subject.facts.is_new and not is_exempt and pod.condition("Ready") and not pod.is_ready:
        size.keep(subject.present, Reason.STARTUP, "the pod is not Ready")


def keep_guaranteed_class(subject: Subject, size: Desired) -> None:
    """maxAllowed can take a request below the limit's floor, which a Guaranteed pod cannot follow."""
    if subject.facts.is_guaranteed and size.limit_reason and size.target < size.lowest_limit:
        size.target = size.upper = size.lowest_limit
        size.reason = size.limit_reason
