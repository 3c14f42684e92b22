"""Whether to evict a pod: only if allowed, if it can be spared, and if its replacement is better."""

from dataclasses import dataclass, replace

from updater.plan.actions import Evict, Wait
from updater.plan.context import Case, Draft
from updater.plan.disruption import disruption_ban
from updater.plan.drift import distance
from updater.plan.manual import manual_floor_ends
from updater.plan.observed.replacement import Outcome, record_eviction
from updater.plan.reasons import Reason
from updater.plan.repair import is_unschedulable, wait_for_a_node
from updater.plan.sizes import changes_between, describe, gaps_of, total_requests, with_more_memory
from vpa_core.api.meta import unix_time
from vpa_core.api.neighbours import Pdb
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY, describe_amount
from vpa_core.sizing.create import as_newborn, replacement_preempts, size_replacement
from vpa_core.sizing.fit.nodes import fits_some_node
from vpa_core.sizing.result import Reason as Trim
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


def consider_eviction(draft: Draft, case: Case, cause: Cause) -> Evict | Wait:
    pod = case.pod
    if ban := disruption_ban(draft, case):
        return ban
    if not case.is_crash_looping and (refusal := draft.budget.refusal(pod, evicts=True)):
        return refusal
    sizing = size_replacement(pod, case.vpa, draft.surroundings_of(pod), draft.policy.sizing)
    same_size_helps = cause.reason is Reason.INEFFECTIVE
    obstacle = (
        _quota_in_flux(draft, case, sizing)
        or _lack_of_gain(draft, case, sizing, same_size_helps=same_size_helps)
        or _manual_floor(case, sizing.pod)
        or _last_replacement(draft, case)
        or _lack_of_room(draft, case, sizing.pod)
        or _preemption(draft, case)
        or _pdb(draft, pod)
        or _memory_in_use(draft, case, sizing.pod)
        or _webhook(draft, pod)
    )
    if obstacle:
        return replace(obstacle, notes=sizing.notes)
    draft.budget.spend(pod, disrupts=True)
    draft.evictions.append(pod)
    draft.disrupted.append(pod)
    changed = describe(changes_between(case.running, sizing.pod))
    return Evict(
        pod,
        cause.reason,
        "; ".join(filter(None, (cause.message, changed))),
        record_eviction(
            pod, sizing.pod, draft.snapshot.pods, draft.verdict, draft.now, same_size_helps=same_size_helps
        ),
        is_fallback=cause.is_fallback,
        is_new_failure=cause.is_new_failure,
        is_urgent=case.is_urgent,
        notes=sizing.notes,
    )


def _quota_in_flux(draft: Draft, case: Case, sizing: Sizing) -> Wait | None:
    """Quotas and pods reach us by two watches, which can disagree while pods come and go."""
    if not any(note.reason == Trim.RESOURCE_QUOTA for note in sizing.notes):
        return None
    pods = [pod for pod in draft.snapshot.pods if not pod.is_finished]
    changes = (unix_time(pod.metadata.deletion_timestamp or pod.metadata.creation_timestamp) for pod in pods)
    quiet_at = max(changes) + _QUOTA_SETTLE_SECONDS
    if draft.now < quiet_at:
        return Wait(
            case.pod, Reason.SIBLINGS_SETTLING, "the quota has yet to count the latest pods", quiet_at
        )
    return None


def _lack_of_gain(draft: Draft, case: Case, sizing: Sizing, *, same_size_helps: bool) -> Wait | None:
    if sizing.obstacle:
        return Wait(case.pod, Reason.REPLACEMENT_REFUSED, sizing.obstacle.message)
    if same_size_helps or _is_worth_an_eviction(draft, case, sizing.pod):
        return None
    why = "; ".join(note.message for note in sizing.notes)
    message = "a new pod would come no nearer to the target" + (f": {why}" if why else "")
    return Wait(case.pod, Reason.NO_GAIN, message)


def _is_worth_an_eviction(draft: Draft, case: Case, replacement: Pod) -> bool:
    """It must reach the target, or at least take a real step toward it: a trimmed size can creep."""
    gaps = gaps_of(as_newborn(replacement), case.vpa, draft.surroundings_of(case.pod), draft.policy.sizing)
    after = {(gap.container, gap.resource): gap for gap in gaps}
    # A container that dies at its limit would do so again, however much it requests.
    for name in case.killed - with_more_memory(changes_between(case.running, replacement)):
        if Sizes.of(replacement).containers[name].limits.get(MEMORY):
            after.pop((name, MEMORY), None)
    pairs = [(gap, after[key]) for gap in case.gaps if (key := (gap.container, gap.resource)) in after]
    moved = [(old, new) for old, new in pairs if old.request != new.request]
    if any(
        abs((new.request or 0) - new.target) > abs((old.request or 0) - old.target) and new.is_outside
        for old, new in moved
    ):
        return False
    step = distance([old._replace(target=new.request or 0) for old, new in moved])
    return step >= draft.policy.update_threshold or any(
        new.request == new.target if case.killed else old.is_outside and not new.is_outside
        for old, new in moved
    )


def _manual_floor(case: Case, replacement: Pod) -> Wait | None:
    if (ends := manual_floor_ends(case.pod)) and any(
        c.is_shrink for c in changes_between(case.running, replacement)
    ):
        message = "someone else resized the pod in the last day, and a new pod would get less"
        return Wait(case.pod, Reason.MANUAL_RESIZE, message, ends)
    return None


def _last_replacement(draft: Draft, case: Case) -> Wait | None:
    """One pod goes first. The others follow once it has come back changed."""
    pod, verdict = case.pod, draft.verdict
    match verdict.outcome:
        case Outcome.UNCHANGED:
            message = "the last evicted pod came back at its old size; check that the webhook sees these pods"
            return Wait(pod, Reason.REPLACEMENT_UNCHANGED, message, verdict.until)
        case Outcome.MISSING:
            message = "the last evicted pod has not been replaced; see the Events of its owner"
            return Wait(pod, Reason.REPLACEMENT_REFUSED, message, verdict.until)
        case Outcome.ON_TRIAL if not case.is_crash_looping:
            message = "the last replacement is smaller, and has to turn Ready first"
            return Wait(pod, Reason.SHRINK_ON_TRIAL, message, verdict.until)
    is_first = not _may_have_evicted(draft)
    if verdict.outcome is Outcome.AWAITED or not (is_first or verdict.outcome is Outcome.CHANGED):
        return Wait(pod, Reason.AWAITING_REPLACEMENT, "an evicted pod has yet to be replaced", verdict.until)
    return None


def _may_have_evicted(draft: Draft) -> bool:
    """In this plan, or by a request of another that has had no answer."""
    return bool(draft.evictions) or any(s.may_be_disrupted for s in draft.snapshot.setbacks.values())


def _lack_of_room(draft: Draft, case: Case, replacement: Pod) -> Wait | None:
    """Larger pods go one at a time, so a lack of room costs one pod, which a node autoscaler can answer."""
    pod = case.pod
    before, after = total_requests(case.running), total_requests(replacement)
    if all(after[resource] <= before[resource] for resource in after):
        return None
    has_company = any(other is not pod and draft.budget.is_serving(other) for other in draft.live)
    if (
        pod.is_ready
        and not has_company
        and not fits_some_node(replacement, draft.surroundings_of(pod), now=True)
    ):
        message = "it is the only pod that serves, and no node has room for a larger one"
        return Wait(pod, Reason.REPLACEMENT_UNSCHEDULABLE, message)
    if stranded := next(filter(is_unschedulable, draft.live), None):
        return wait_for_a_node(draft, pod, stranded, f"pod {stranded.metadata.name} is waiting for a node")
    # Free room is counted for one replacement at a time, so a second might find it taken.
    if _may_have_evicted(draft) or any(not other.spec.node_name for other in draft.live):
        return Wait(pod, Reason.AWAITING_REPLACEMENT, "another replacement has yet to find a node")
    return None


def _preemption(draft: Draft, case: Case) -> Wait | None:
    pod = case.pod
    if draft.settings.growth != "any" and replacement_preempts(
        pod, case.vpa, draft.surroundings_of(pod), draft.policy.sizing
    ):
        message = "no node has free room for a new pod, so the scheduler would end one of lower priority"
        return Wait(pod, Reason.REPLACEMENT_PREEMPTS, message)
    return None


def _pdb(draft: Draft, pod: Pod) -> Wait | None:
    """The Eviction API has the last word. Asking the cache first spares it requests that it would refuse."""
    pdbs = [pdb for pdb in draft.snapshot.pdbs if _covers(pdb, pod)]
    if pod.status.phase == "Pending":
        return None
    if len(pdbs) > 1:
        # The server answers 500, which would pass for a fault that is worth retrying.
        names = ", ".join(sorted(pdb.metadata.name for pdb in pdbs))
        return Wait(pod, Reason.PDB, f"Kubernetes evicts no pod under several PodDisruptionBudgets: {names}")
    for pdb in pdbs:
        if not _may_evict(pdb, pod, sum(_covers(pdb, other) for other in draft.evictions)):
            return Wait(pod, Reason.PDB, f"PodDisruptionBudget {pdb.metadata.name} allows no disruption")
    return None


def _covers(pdb: Pdb, pod: Pod) -> bool:
    return pdb.spec.selector is not None and pdb.spec.selector.matches(pod.metadata.labels)


def _may_evict(pdb: Pdb, pod: Pod, planned: int) -> bool:
    is_met = pdb.status.current_healthy >= pdb.status.desired_healthy > 0
    if not pod.is_ready and (pdb.spec.unhealthy_pod_eviction_policy == "AlwaysAllow" or is_met):
        return True
    return pdb.status.disruptions_allowed > planned


def _memory_in_use(draft: Draft, case: Case, replacement: Pod) -> Wait | None:
    pod = case.pod
    for change in changes_between(case.running, replacement):
        if change.resource == MEMORY and change.field == "limit" and change.is_shrink and change.new:
            working_set = draft.snapshot.working_sets.get(pod.metadata.name)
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


def _webhook(draft: Draft, pod: Pod) -> Wait | None:
    webhook = draft.snapshot.webhook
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
