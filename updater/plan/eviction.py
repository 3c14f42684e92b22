"""Whether to evict a pod: only if allowed, if it can be spared, and if its replacement is better."""

from dataclasses import dataclass, replace

from updater.plan.actions import Evict, Wait
from updater.plan.context import Candidate, PlanContext
from updater.plan.disruption import disruption_ban
from updater.plan.drift import distance
from updater.plan.manual import manual_floor_ends
from updater.plan.observed.replacement import Outcome, record_eviction
from updater.plan.reasons import Reason
from updater.plan.repair import is_unschedulable, wait_for_a_node
from updater.plan.sizes import changes_between, describe, diffs_of, total_requests, with_more_memory
from vpa_core.api.meta import unix_time
from vpa_core.api.neighbours import Pdb
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY, describe_amount
from vpa_core.sizing.create import as_newborn, replacement_preempts, size_replacement
from vpa_core.sizing.fit.nodes import fits_some_node
from vpa_core.sizing.result import Reason as SizingReason
from vpa_core.sizing.result import Sizing
from vpa_core.state.sizes import Sizes

# A limit this close to the working set counts as below it.
_WORKING_SET_MARGIN = 1.1
_QUOTA_SETTLE_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class Cause:
    reason: Reason
    message: str
    is_fallback: bool = False
    is_new_failure: bool = False


def consider_eviction(context: PlanContext, candidate: Candidate, cause: Cause) -> Evict | Wait:
    pod = candidate.pod
    if ban := disruption_ban(context, candidate):
        return ban
    if not candidate.is_crash_looping and (refusal := context.budget.refusal(pod, evicts=True)):
        return refusal
    sizing = size_replacement(pod, candidate.vpa, context.surroundings_of(pod), context.policy.sizing)
    same_size_helps = cause.reason is Reason.INEFFECTIVE
    obstacle = (
        _quota_in_flux(context, candidate, sizing)
        or _lack_of_gain(context, candidate, sizing, same_size_helps=same_size_helps)
        or _manual_floor(candidate, sizing.pod)
        or _last_replacement(context, candidate)
        or _lack_of_room(context, candidate, sizing.pod)
        or _preemption(context, candidate)
        or _pdb(context, pod)
        or _memory_in_use(context, candidate, sizing.pod)
        or _webhook(context, pod)
    )
    if obstacle:
        return replace(obstacle, notes=sizing.notes)
    context.budget.spend(pod, disrupts=True)
    context.evictions.append(pod)
    context.disrupted.append(pod)
    changed = describe(changes_between(candidate.running, sizing.pod))
    return Evict(
        pod,
        cause.reason,
        "; ".join(filter(None, (cause.message, changed))),
        record_eviction(
            pod,
            sizing.pod,
            context.snapshot.pods,
            context.verdict,
            context.now,
            same_size_helps=same_size_helps,
        ),
        is_fallback=cause.is_fallback,
        is_new_failure=cause.is_new_failure,
        is_urgent=candidate.is_urgent,
        notes=sizing.notes,
    )


def _quota_in_flux(context: PlanContext, candidate: Candidate, sizing: Sizing) -> Wait | None:
    """Quotas and pods reach us by two watches, which can disagree while pods come and go."""
    if not any(note.reason == SizingReason.RESOURCE_QUOTA for note in sizing.notes):
        return None
    pods = [pod for pod in context.snapshot.pods if not pod.is_finished]
    changes = (unix_time(pod.metadata.deletion_timestamp or pod.metadata.creation_timestamp) for pod in pods)
    quiet_at = max(changes) + _QUOTA_SETTLE_SECONDS
    if context.now < quiet_at:
        return Wait(
            candidate.pod, Reason.SIBLINGS_SETTLING, "the quota has yet to count the latest pods", quiet_at
        )
    return None


def _lack_of_gain(
    context: PlanContext, candidate: Candidate, sizing: Sizing, *, same_size_helps: bool
) -> Wait | None:
    if sizing.obstacle:
        return Wait(candidate.pod, Reason.REPLACEMENT_REFUSED, sizing.obstacle.message)
    if same_size_helps or _is_worth_an_eviction(context, candidate, sizing.pod):
        return None
    why = "; ".join(note.message for note in sizing.notes)
    message = "a new pod would come no nearer to the target" + (f": {why}" if why else "")
    return Wait(candidate.pod, Reason.NO_GAIN, message)


def _is_worth_an_eviction(context: PlanContext, candidate: Candidate, replacement: Pod) -> bool:
    """It must reach the target, or at least take a real step toward it: a trimmed size can creep."""
    diffs = diffs_of(
        as_newborn(replacement), candidate.vpa, context.surroundings_of(candidate.pod), context.policy.sizing
    )
    after = {(diff.container, diff.resource): diff for diff in diffs}
    # A container that dies at its limit would do so again, however much it requests.
    for name in candidate.killed - with_more_memory(changes_between(candidate.running, replacement)):
        if Sizes.of(replacement).containers[name].limits.get(MEMORY):
            after.pop((name, MEMORY), None)
    pairs = [
        (diff, after[key]) for diff in candidate.diffs if (key := (diff.container, diff.resource)) in after
    ]
    moved = [(old, new) for old, new in pairs if old.request != new.request]
    if any(
        abs((new.request or 0) - new.target) > abs((old.request or 0) - old.target) and new.is_outside
        for old, new in moved
    ):
        return False
    step = distance([old._replace(target=new.request or 0) for old, new in moved])
    return step >= context.policy.update_threshold or any(
        new.request == new.target if candidate.killed else old.is_outside and not new.is_outside
        for old, new in moved
    )


def _manual_floor(candidate: Candidate, replacement: Pod) -> Wait | None:
    if (ends := manual_floor_ends(candidate.pod)) and any(
        c.is_shrink for c in changes_between(candidate.running, replacement)
    ):
        message = "someone else resized the pod in the last day, and a new pod would get less"
        return Wait(candidate.pod, Reason.MANUAL_RESIZE, message, ends)
    return None


def _last_replacement(context: PlanContext, candidate: Candidate) -> Wait | None:
    """One pod goes first. The others follow once it has come back changed."""
    pod, verdict = candidate.pod, context.verdict
    match verdict.outcome:
        case Outcome.UNCHANGED:
            message = "the last evicted pod came back at its old size; check that the webhook sees these pods"
            return Wait(pod, Reason.REPLACEMENT_UNCHANGED, message, verdict.until)
        case Outcome.MISSING:
            message = "the last evicted pod has not been replaced; see the Events of its owner"
            return Wait(pod, Reason.REPLACEMENT_REFUSED, message, verdict.until)
        case Outcome.ON_TRIAL if not candidate.is_crash_looping:
            message = "the last replacement is smaller, and has to turn Ready first"
            return Wait(pod, Reason.SHRINK_ON_TRIAL, message, verdict.until)
    is_first = not _may_have_evicted(context)
    if verdict.outcome is Outcome.AWAITED or not (is_first or verdict.outcome is Outcome.CHANGED):
        return Wait(pod, Reason.AWAITING_REPLACEMENT, "an evicted pod has yet to be replaced", verdict.until)
    return None


def _may_have_evicted(context: PlanContext) -> bool:
    """In this plan, or by a request of another that has had no answer."""
    return bool(context.evictions) or any(s.may_be_disrupted for s in context.snapshot.backoffs.values())


def _lack_of_room(context: PlanContext, candidate: Candidate, replacement: Pod) -> Wait | None:
    """Larger pods go one at a time, so a lack of room costs one pod, which a node autoscaler can answer."""
    pod = candidate.pod
    before, after = total_requests(candidate.running), total_requests(replacement)
    if all(after[resource] <= before[resource] for resource in after):
        return None
    has_company = any(other is not pod and context.budget.is_serving(other) for other in context.live)
    if (
        pod.is_ready
        and not has_company
        and not fits_some_node(replacement, context.surroundings_of(pod), now=True)
    ):
        message = "it is the only pod that serves, and no node has room for a larger one"
        return Wait(pod, Reason.REPLACEMENT_UNSCHEDULABLE, message)
    if stranded := next(filter(is_unschedulable, context.live), None):
        return wait_for_a_node(context, pod, stranded, f"pod {stranded.metadata.name} is waiting for a node")
    # Free room is counted for one replacement at a time, so a second might find it taken.
    if _may_have_evicted(context) or any(not other.spec.node_name for other in context.live):
        return Wait(pod, Reason.AWAITING_REPLACEMENT, "another replacement has yet to find a node")
    return None


def _preemption(context: PlanContext, candidate: Candidate) -> Wait | None:
    pod = candidate.pod
    if context.settings.growth != "any" and replacement_preempts(
        pod, candidate.vpa, context.surroundings_of(pod), context.policy.sizing
    ):
        message = "no node has free room for a new pod, so the scheduler would end one of lower priority"
        return Wait(pod, Reason.REPLACEMENT_PREEMPTS, message)
    return None


def _pdb(context: PlanContext, pod: Pod) -> Wait | None:
    """The Eviction API has the last word. Asking the cache first spares it requests that it would refuse."""
    pdbs = [pdb for pdb in context.snapshot.pdbs if _covers(pdb, pod)]
    if pod.status.phase == "Pending":
        return None
    if len(pdbs) > 1:
        # The server answers 500, which would pass for a fault that is worth retrying.
        names = ", ".join(sorted(pdb.metadata.name for pdb in pdbs))
        return Wait(pod, Reason.PDB, f"Kubernetes evicts no pod under several PodDisruptionBudgets: {names}")
    for pdb in pdbs:
        if not _may_evict(pdb, pod, sum(_covers(pdb, other) for other in context.evictions)):
            return Wait(pod, Reason.PDB, f"PodDisruptionBudget {pdb.metadata.name} allows no disruption")
    return None


def _covers(pdb: Pdb, pod: Pod) -> bool:
    return pdb.spec.selector is not None and pdb.spec.selector.matches(pod.metadata.labels)


def _may_evict(pdb: Pdb, pod: Pod, planned: int) -> bool:
    is_met = pdb.status.current_healthy >= pdb.status.desired_healthy > 0
    if not pod.is_ready and (pdb.spec.unhealthy_pod_eviction_policy == "AlwaysAllow" or is_met):
        return True
    return pdb.status.disruptions_allowed > planned


def _memory_in_use(context: PlanContext, candidate: Candidate, replacement: Pod) -> Wait | None:
    pod = candidate.pod
    for change in changes_between(candidate.running, replacement):
        if change.resource == MEMORY and change.field == "limit" and change.is_shrink and change.new:
            working_set = context.snapshot.working_sets.get(pod.metadata.name)
            if working_set is None:
                return Wait(
                    pod, Reason.CHECKING_USAGE, "a lower memory limit has to be checked against usage"
                )
            if change.new < working_set.get(change.container, 0) * _WORKING_SET_MARGIN:
                limit = describe_amount(MEMORY, change.new)
                return Wait(
                    pod, Reason.NO_GAIN, f"{change.container} uses too much for a memory limit of {limit}"
                )
    return None


def _webhook(context: PlanContext, pod: Pod) -> Wait | None:
    webhook = context.snapshot.webhook
    if webhook.problem:
        return Wait(pod, Reason.WEBHOOK_DOWN, webhook.problem)
    if webhook.is_reached is None:
        return Wait(pod, Reason.CHECKING_WEBHOOK, "an eviction needs proof that the webhook is reached")
    if not webhook.is_reached:
        message = (
            "the API server does not reach the webhook; check its Service, caBundle and network policies"
        )
        return Wait(pod, Reason.WEBHOOK_DOWN, message)
    return None
