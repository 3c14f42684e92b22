"""A memory limit is lowered only once the pod's working set has been read."""

from updater.plan.actions import Wait
from updater.plan.gates.budget import Budget
from updater.plan.proposals import EvictionProposal, ResizeProposal
from updater.plan.reasons import Reason
from vpa_core.api.quantity import MEMORY, describe_amount

# A limit this close to the working set counts as below it.
_MARGIN = 1.1


def is_known(proposal: ResizeProposal | EvictionProposal, spent: Budget) -> Wait | None:
    pod = proposal.candidate.pod
    lowers_memory = any(change.lowers_a_limit and change.resource == MEMORY for change in proposal.changes)
    if lowers_memory and pod.metadata.name not in proposal.candidate.context.snapshot.working_sets:
        message = "a lower memory limit has to be checked against usage"
        return Wait(pod, Reason.CHECKING_USAGE, message, lacks="usage")
    return None


def fits_replacement(proposal: EvictionProposal, spent: Budget) -> Wait | None:
    """A resize needs no such gate: its size is worked out from the working set."""
    pod = proposal.candidate.pod
    used = proposal.candidate.context.snapshot.working_sets.get(pod.metadata.name, {})
    for change in proposal.changes:
        is_lower = change.lowers_a_limit and change.resource == MEMORY
        if is_lower and change.new and change.new < used.get(change.container, 0) * _MARGIN:
            limit = describe_amount(MEMORY, change.new)
            message = f"{change.container} uses too much for a memory limit of {limit}"
            return Wait(pod, Reason.NO_GAIN, message)
    return None
