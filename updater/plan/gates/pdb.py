"""PodDisruptionBudgets. The Eviction API has the last word; asking the cache first spares it refusals."""

from updater.plan.actions import Wait
from updater.plan.gates.budget import Budget
from updater.plan.proposals import EvictionProposal
from updater.plan.reasons import Reason
from vpa_core.api.neighbours import Pdb
from vpa_core.api.pod import Pod


def allows_eviction(proposal: EvictionProposal, spent: Budget) -> Wait | None:
    pod = proposal.candidate.pod
    if pod.status.phase == "Pending":
        return None
    pdbs = [pdb for pdb in proposal.candidate.context.snapshot.pdbs if _covers(pdb, pod)]
    if len(pdbs) > 1:
        # The server answers 500, which would pass for a fault that is worth retrying.
        names = ", ".join(sorted(pdb.metadata.name for pdb in pdbs))
        return Wait(pod, Reason.PDB, f"Kubernetes evicts no pod under several PodDisruptionBudgets: {names}")
    for pdb in pdbs:
        if not _may_evict(pdb, pod, sum(_covers(pdb, other) for other in spent.evictions)):
            return Wait(pod, Reason.PDB, f"PodDisruptionBudget {pdb.metadata.name} allows no disruption")
    return None


def _covers(pdb: Pdb, pod: Pod) -> bool:
    return pdb.spec.selector is not None and pdb.spec.selector.matches(pod.metadata.labels)


def _may_evict(pdb: Pdb, pod: Pod, planned: int) -> bool:
    is_met = pdb.status.current_healthy >= pdb.status.desired_healthy > 0
    if not pod.is_ready and (pdb.spec.unhealthy_pod_eviction_policy == "AlwaysAllow" or is_met):
        return True
    return pdb.status.disruptions_allowed > planned
