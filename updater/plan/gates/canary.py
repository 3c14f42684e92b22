"""One replica tries lower limits first, so that harm can show before the others follow."""

from updater.plan.actions import Wait
from updater.plan.gates.budget import Budget
from updater.plan.observed.harm import recent_shrink
from updater.plan.proposals import ResizeProposal
from updater.plan.reasons import Reason
from updater.plan.sizes import Change
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MAX_AMOUNT, NO_AMOUNTS

# A target moves a little while its replicas follow it, and such a move needs no new canary.
_CANARY_COVERS = 0.9


def has_gone_first(proposal: ResizeProposal, spent: Budget) -> Wait | None:
    pod, context, lowered = proposal.candidate.pod, proposal.candidate.context, proposal.lowered_limits
    if not lowered or proposal.is_emergency:
        return None
    period = context.policy.shrink_trial if proposal.trial is None else proposal.trial
    ends = [int(context.now) + period] if spent.has_canary else []
    for other in context.live:
        shrink = recent_shrink(other, context.policy, context.now)
        if other is pod or shrink is None or not any(change.lowers_a_limit for change in shrink.changes):
            continue
        if context.now < shrink.at + period:
            ends.append(shrink.at + period)
        elif _runs_as_low(other, lowered):
            return None
    if ends and context.now < min(ends):
        return Wait(pod, Reason.CANARY, "another replica is trying lower limits first", min(ends))
    return None


def _runs_as_low(pod: Pod, lowered: list[Change]) -> bool:
    limits = {container.name: pod.effective_resources(container).limits for container in pod.long_running}
    return all(
        (change.new or 0)
        >= limits.get(change.container, NO_AMOUNTS).get(change.resource, MAX_AMOUNT) * _CANARY_COVERS
        for change in lowered
    )
