"""A pod is evicted only if its replacement would be better, and if the last eviction worked."""

from updater.plan.actions import Wait
from updater.plan.drift import distance
from updater.plan.gates.budget import Budget
from updater.plan.observed.manual_resize import manual_floor_ends
from updater.plan.observed.replacement import Outcome, has_met_the_webhook
from updater.plan.proposals import EvictionProposal
from updater.plan.reasons import Reason
from updater.plan.sizes import diffs_of, with_more_memory
from vpa_core.api.meta import unix_time
from vpa_core.api.quantity import MEMORY
from vpa_core.sizing.bulk import excess_in, excess_of_node_rules
from vpa_core.sizing.create import as_newborn
from vpa_core.sizing.result import Reason as SizingReason
from vpa_core.state.sizes import Sizes

_QUOTA_SETTLE_SECONDS = 3.0


def quota_is_settled(proposal: EvictionProposal, spent: Budget) -> Wait | None:
    """Quotas and pods arrive by two watches, which can disagree while pods come and go."""
    if SizingReason.RESOURCE_QUOTA not in (a.reason for a in proposal.replacement.adjustments):
        return None
    pod, context = proposal.candidate.pod, proposal.candidate.context
    metadata = (other.metadata for other in context.snapshot.pods if not other.is_finished)
    latest = max(unix_time(m.deletion_timestamp or m.creation_timestamp) for m in metadata)
    if context.now < (due := latest + _QUOTA_SETTLE_SECONDS):
        return Wait(pod, Reason.SIBLINGS_SETTLING, "the quota has yet to count the latest pods", due)
    return None


def is_better(proposal: EvictionProposal, spent: Budget) -> Wait | None:
    pod, replacement = proposal.candidate.pod, proposal.replacement
    if excess := excess_in(pod.spec) or excess_of_node_rules(pod.spec):
        return Wait(pod, Reason.NO_GAIN, f"the webhook sizes no pod with {excess}")
    if replacement.obstacle:
        return Wait(pod, Reason.REPLACEMENT_REFUSED, replacement.obstacle.message)
    if proposal.same_size_helps or _comes_nearer(proposal):
        return None
    why = "; ".join(adjustment.message for adjustment in replacement.adjustments)
    message = "a new pod would come no nearer to the target"
    return Wait(pod, Reason.NO_GAIN, f"{message}: {why}" if why else message)


def keeps_a_manual_size(proposal: EvictionProposal, spent: Budget) -> Wait | None:
    pod = proposal.candidate.pod
    if (ends := manual_floor_ends(pod)) and any(change.is_shrink for change in proposal.changes):
        message = "someone else resized the pod in the last day, and a new pod would get less"
        return Wait(pod, Reason.MANUAL_RESIZE, message, ends)
    return None


def last_one_worked(proposal: EvictionProposal, spent: Budget) -> Wait | None:
    """One pod goes first. The others follow once it has come back changed."""
    pod, verdict = proposal.candidate.pod, proposal.candidate.context.verdict
    match verdict.outcome:
        case Outcome.UNCHANGED:
            message = "the last evicted pod came back at its old size"
            if not (verdict.replacement and has_met_the_webhook(verdict.replacement)):
                message += "; check that the webhook sees these pods"
            return Wait(pod, Reason.REPLACEMENT_UNCHANGED, message, verdict.until)
        case Outcome.MISSING:
            message = "the last evicted pod has not been replaced; see the Events of its owner"
            return Wait(pod, Reason.REPLACEMENT_REFUSED, message, verdict.until)
        case Outcome.STARTING if not proposal.candidate.is_crash_looping:
            message = "the last replacement is smaller, and has to turn Ready first"
            return Wait(pod, Reason.CANARY, message, verdict.until)
    is_unproven = spent.may_have_evicted and verdict.outcome is not Outcome.CHANGED
    if verdict.outcome is Outcome.AWAITED or is_unproven:
        return Wait(pod, Reason.AWAITING_REPLACEMENT, "an evicted pod has yet to be replaced", verdict.until)
    return None


def _comes_nearer(proposal: EvictionProposal) -> bool:
    """It must reach the target, or take a real step toward it: a size that a quota trims can creep."""
    candidate, context, new_pod = proposal.candidate, proposal.candidate.context, proposal.replacement.pod
    sizing_context = context.sizing_context(candidate.pod)
    diffs = diffs_of(as_newborn(new_pod), candidate.vpa, sizing_context, context.policy.sizing)
    after = {(diff.container, diff.resource): diff for diff in diffs}
    # A container that dies at its limit would do so again, however much it requests.
    for name in candidate.killed - with_more_memory(proposal.changes):
        if Sizes.of(new_pod).containers[name].limits.get(MEMORY):
            after.pop((name, MEMORY), None)
    pairs = ((old, after.get((old.container, old.resource))) for old in candidate.diffs)
    moved = [(old, new) for old, new in pairs if new and old.request != new.request]
    if any(new.is_outside and new.error > old.error for old, new in moved):
        return False
    step = distance([old._replace(target=new.request or 0) for old, new in moved])
    return step >= context.policy.update_threshold or any(
        new.request == new.target if candidate.killed else old.is_outside and not new.is_outside
        for old, new in moved
    )
