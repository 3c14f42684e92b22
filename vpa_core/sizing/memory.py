"""How far a memory limit may fall, and how far it may rise after an OOM kill."""

from collections.abc import Collection, Iterable, Mapping

from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY, Amount
from vpa_core.sizing.constraints.types import Desired
from vpa_core.sizing.fit.problem import ResourceProblem

_HEADROOM_PERCENT = 20
_LEAST_HEADROOM = 16 * 2**20


def safe_limit(limit: Amount, containers: Collection[str], working_set: Mapping[str, int] | None) -> Amount:
    """The lowest that a limit over these containers may be set to. It is never above the present one."""
    if working_set is None:
        return 0
    if not all(name in working_set for name in containers):
        return limit
    used = sum(working_set[name] for name in containers)
    safe = used + max(used * _HEADROOM_PERCENT // 100, _LEAST_HEADROOM)
    return min(limit, -(-safe // 2**20) * 2**20)


def restrain_after_oom(
    problem: ResourceProblem, sizes: Iterable[Desired], pods: Iterable[Pod], killed: Collection[str] = ()
) -> None:
    """Lets the limits of OOM-killed containers rise only as far as their requests push them.

    A bump starts from the limit that was hit. Multiplied by the ratio as well, it would let a leak
    multiply its limit with every kill. The rule holds for all replicas, and for those yet to be created.
    Where a maximum caps the request, that bounds the limit too, and only the ratio can give it more memory.
    """
    if not problem.budget and not any(
        bounds.limit_follows and bounds.present.limit for bounds in problem.containers.values()
    ):
        return
    memory = {size.container.name: size for size in sizes if size.resource == MEMORY}
    raised = [name for name, size in memory.items() if size.is_oom_floor]
    limits_hit = dict.fromkeys((*killed, *raised), 0) | _limits_hit(pods)
    capped = {name for name, size in memory.items() if size.is_capped}
    for name, bounds in problem.containers.items():
        if name not in limits_hit or name in capped:
            continue
        bounds.highest_limit = max(limits_hit[name], bounds.present.limit or 0)
        if name in memory:
            size = memory[name]
            bounds.highest_limit = min(bounds.highest_limit, size.shared_limit or size.limit_ceiling)
        if problem.budget:
            problem.budget.highest_limit = problem.budget.present.limit or 0


def _limits_hit(pods: Iterable[Pod]) -> dict[str, Amount]:
    """For each container whose last end was an OOM kill: the highest limit among the replicas killed."""
    limits: dict[str, Amount] = {}
    for pod in pods:
        for status in pod.status.container_statuses + pod.status.init_container_statuses:
            if (status.last_state.terminated or status.state.terminated) and status.oom_kill:
                killed = (c for c in pod.long_running if c.name == status.name)
                limit = next((c.resources.limits.exact(MEMORY) for c in killed), None)
                limits[status.name] = max(limits.get(status.name, 0), limit or 0)
    return limits
