"""What a rescue means for ordinary sizing: its size stays while it is needed, and its ceiling holds."""

from vpa_core.api.quantity import MEMORY
from vpa_core.sizing.constraints.types import Desired, Subject
from vpa_core.sizing.result import Reason


def keep_a_rescued_size(subject: Subject, size: Desired) -> None:
    """New pods get it too. A running pod that was not raised is only kept from shrinking."""
    rescue, present = subject.rescue, subject.present
    if rescue is None or rescue.ended_at or not present.limit:
        return
    request, limit = rescue.request, _within_max_allowed(rescue.limit, subject, size)
    if not subject.facts.is_new:
        request, limit = min(request, int(present.request or 0)), min(limit, int(present.limit))
    elif subject.overrides("ceiling"):
        return
    if size.is_own and (subject.facts.is_new or present.limit <= rescue.before):
        request = 0  # this pod was not raised, and its own history says what it needs
    if request > size.target:
        # The limit has risen with this request already, and must not be multiplied by the ratio again.
        size.highest_limit = min(size.highest_limit, max(limit, subject.highest_known_limit))
    why = "a pod lately needed that"
    size.keep_request(request, Reason.RESCUED, why)
    size.keep_limit(limit, Reason.RESCUED, why)


def stop_runaway_growth(subject: Subject, size: Desired) -> None:
    """It takes nothing from a workload that was larger already, and caps no container that has no limit."""
    rescue = subject.rescue
    if rescue and rescue.ceiling and subject.highest_known_limit:
        most = max(rescue.ceiling, rescue.limit, subject.highest_known_limit)
        why = "it may be a leak" if subject.resource == MEMORY else "it may be a busy loop"
        size.cap_request(most, Reason.GROWTH_CAP, f"{why}, and that is its growth cap")
        size.highest_limit = min(size.highest_limit, most)
        size.preferred_limit = min(size.preferred_limit, most)


def _within_max_allowed(limit: int, subject: Subject, size: Desired) -> int:
    """maxAllowed may have been lowered since the rescue. It binds a limit that holds the request."""
    most = subject.policy.allowed(subject.resource).most
    return min(limit, most) if most and size.is_tied else limit
