"""Constraints on the request that come from the recommender's hints and the VPA's policy."""

from vpa_core.api.quantity import MAX_AMOUNT, MEMORY
from vpa_core.sizing.constraints.types import Desired, Subject
from vpa_core.sizing.originals import was_sized_by_upstream
from vpa_core.sizing.result import Reason


def template_suits_the_peak(subject: Subject, size: Desired) -> None:
    """A template outlasts a target that follows the load. It is rounded, because people review it."""
    if subject.facts.is_template:
        size.target = size.rounded_up(max(size.target, size.preferred_limit))


def no_growth_without_need(subject: Subject, size: Desired) -> None:
    """The recommender's pod minimum does not enlarge a request that covers the container's use."""
    request, hint = subject.present.request, subject.hint
    if request and hint and 0 < hint.enough <= request and not size.is_own:
        size.cap_request(request, Reason.ENOUGH, "that covers its use, so the pod minimum does not apply")


def learn_before_shrinking(subject: Subject, size: Desired) -> None:
    hint, submitted = subject.hint, subject.submitted
    if hint is None:
        return
    # The webhook sees a raised template before the recommender does.
    is_raised = hint.is_raised_by(int(submitted.request or 0), int(submitted.limit or 0))
    if hint.raised_at or (is_raised and not was_sized_by_upstream(subject.facts.pod)):
        why = "it was raised, so the learning period has started again"
    elif hint.learning_until:
        why = "nothing is lowered during the learning period"
    else:
        return
    size.is_learning = True
    size.keep_request(subject.present.request, Reason.LEARNING, why)
    if not 0 < subject.policy.allowed(subject.resource).most < (subject.present.request or 0):
        size.keep_limit(subject.present.limit, Reason.LEARNING, why)


def obey_the_shrink_guard(subject: Subject, size: Desired) -> None:
    if subject.facts.is_guarded:
        size.keep(subject.present, Reason.SHRINK_GUARD, "the shrink guard does not report good health")


def no_less_after_a_kill(subject: Subject, size: Desired) -> None:
    if subject.resource == MEMORY and subject.is_oom_killed:
        size.keep(subject.present, Reason.OOM_KILLED, "it has just run out of memory")


def resource_policy(subject: Subject, size: Desired) -> None:
    allowed = subject.policy.allowed(subject.resource)
    if allowed.least > 0:
        size.keep_request(allowed.least, Reason.RESOURCE_POLICY, "that is minAllowed")
    if allowed.most > 0:
        size.cap_request(allowed.most, Reason.RESOURCE_POLICY, "that is maxAllowed")
    size.is_capped = 0 < allowed.most <= size.target or bool(subject.hint and subject.hint.is_capped)
    if size.is_capped and subject.is_oom_killed:
        size.highest_limit = MAX_AMOUNT  # the request can no longer push the limit up
