"""Pods are updated only while the webhook is there to size new ones."""

from updater.plan.actions import Wait
from updater.plan.gates.budget import Budget
from updater.plan.proposals import EvictionProposal, ResizeProposal
from updater.plan.reasons import Reason


def is_running(proposal: ResizeProposal, spent: Budget) -> Wait | None:
    problem = proposal.candidate.context.snapshot.webhook.problem
    if problem and not proposal.is_emergency:
        return Wait(proposal.candidate.pod, Reason.WEBHOOK_DOWN, problem)
    return None


def is_reached(proposal: EvictionProposal, spent: Budget) -> Wait | None:
    pod, webhook = proposal.candidate.pod, proposal.candidate.context.snapshot.webhook
    if webhook.problem:
        return Wait(pod, Reason.WEBHOOK_DOWN, webhook.problem)
    if webhook.is_reached is None:
        message = "an eviction needs proof that the webhook is reached"
        return Wait(pod, Reason.CHECKING_WEBHOOK, message, lacks="webhook_probe")
    if not webhook.is_reached:
        message = (
            "the API server does not reach the webhook; check its Service, caBundle and network policies"
        )
        return Wait(pod, Reason.WEBHOOK_DOWN, message)
    return None
