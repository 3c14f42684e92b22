"""The requests that suit an HPA.

An HPA holds each pod's usage near request times target, its set point. The owner's set point stays unless
less is enough at minReplicas, or more is needed at maxReplicas. Both are measured by the whole workload's
usage, which a resize does not move, so the HPA and podfit cannot chase each other.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Final, NamedTuple

from vpa_core.api.neighbours import Hpa
from vpa_core.api.pod import Container, Pod
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.hpa import ALL_CONTAINERS, REPORT, YIELD, Scaled, scaled_metrics
from vpa_core.sizing.originals import submitted_resources
from vpa_core.sizing.result import Reason
from vpa_core.state.hints import read_loads
from vpa_core.state.loads import Load

MOST_GROWTH: Final = 10
"""Times the submitted request, unless maxAllowed is set. A busy loop would use whatever it is given."""


class HpaRequest(NamedTuple):
    amount: int
    """0 keeps the present one."""
    reason: Reason
    why: str
    is_exact: bool
    """Otherwise it moves a little with the recommendation."""


HpaRequests = Mapping[tuple[str, str], HpaRequest | None]
"""By container and resource. None is for one that podfit does not touch at all."""


def hpa_requests(
    pod: Pod, vpa: Vpa, hpas: Sequence[Hpa], setting: str, sized: Collection[Container], *, is_new: bool
) -> HpaRequests:
    """`sized` are the containers that podfit may change. The others count, as they do for the HPA."""
    loads = read_loads(vpa) if setting not in (YIELD, REPORT) else {}
    metrics = scaled_metrics(hpas) if hpas else []
    found: dict[tuple[str, str], HpaRequest | None] = {}
    for metric in metrics:
        if setting == REPORT and not metric.retarget:
            continue
        is_left = (setting == YIELD and not metric.retarget) or metric.reads_pod_level(pod)
        requests = {} if is_left else _requests(pod, vpa, metric, loads.get(metric.key), sized, is_new)
        for container in metric.members(pod):
            key, request = (container.name, metric.resource), requests.get(container.name)
            other = found.get(key, request)
            # Of two metrics, the one that wants the larger request would otherwise scale out.
            found[key] = request and other and max(request, other, key=lambda r: r.amount or math.inf)
    for scope, resource in loads.keys() - {metric.key for metric in metrics}:
        kept = HpaRequest(0, Reason.LEFT_TO_HPA, "its HPA has only just gone, and may be back", True)
        for container in sized:
            if scope in (container.name, ALL_CONTAINERS):
                found.setdefault((container.name, resource), kept)
    return found


def _requests(
    pod: Pod, vpa: Vpa, metric: Scaled, load: Load | None, sized: Collection[Container], is_new: bool
) -> dict[str, HpaRequest]:
    resource, names = metric.resource, {container.name for container in sized}
    submitted = {
        c.name: (c.resources if is_new else submitted_resources(pod, c)).requests.get(resource, 0)
        for c in metric.members(pod)
    }
    needs = {name: need for name in submitted if name in names and (need := _need(vpa, name, resource))}
    is_complete = all(submitted[name] for name in needs)
    if is_complete and not load and not metric.retarget:
        return dict.fromkeys(needs, HpaRequest(0, Reason.LEFT_TO_HPA, str(metric), True))
    # Without a request the HPA is blind, so such a container starts from one at which its usage is on target.
    start = {name: submitted[name] or math.ceil(need * 100 / metric.target) for name, need in needs.items()}
    total = sum((submitted | start).values())
    owners_target = metric.target_for(total)
    # A bound that many workloads share says nothing about how far this one may run away.
    is_capped = all(vpa.as_written.policy_for(name).allowed(resource).most > 0 for name in needs)
    set_point, reason, why = _set_point(metric, load, total * owners_target, is_capped)
    if owners_target != metric.target:
        why = f"{why}; podfit has moved its target from {owners_target}% to {metric.target}%"
        reason = Reason.RETARGETED if reason is Reason.LEFT_TO_HPA else reason
    share = math.ceil(set_point / metric.target) - (total - sum(start.values()))
    amounts = _split(share, start, needs)
    is_exact = is_complete and (amounts == start or list(amounts.values()) == [share])
    return {name: HpaRequest(amount, reason, why, is_exact) for name, amount in amounts.items()}


def _set_point(metric: Scaled, load: Load | None, owners: int, is_capped: bool) -> tuple[int, Reason, str]:
    """In hundredths, so that the owner's gives the submitted request exactly."""
    spec = metric.hpa.spec
    if load and load.needed * 100 > owners:
        why = f"{metric}, and was held above its target at maxReplicas ({spec.max_replicas})"
        if not is_capped and load.needed * 100 > owners * MOST_GROWTH:
            why = f"{why}; without maxAllowed, pods grow at most {MOST_GROWTH} times"
            return owners * MOST_GROWTH, Reason.HPA_AT_MAX, why
        return load.needed * 100, Reason.HPA_AT_MAX, why
    if load and load.enough and (enough := max(load.enough, load.needed) * 100) < owners:
        why = f"{metric}, and minReplicas ({spec.min_replicas}) of this size cover the usual peak"
        return enough, Reason.HPA_AT_MIN, why
    return owners, Reason.LEFT_TO_HPA, str(metric)


def _split(share: int, start: Mapping[str, int], needs: Mapping[str, int]) -> dict[str, int]:
    """Growth goes by need. A cut takes only what a container has to spare, so no sidecar is starved."""
    change = share - sum(start.values())
    spare = {name: max(amount - needs[name], 0) for name, amount in start.items()}
    weights, change = (needs, change) if change > 0 else (spare, max(change, -sum(spare.values())))
    whole = sum(weights.values()) or 1
    return {name: amount - (-change * weights[name] // whole) for name, amount in start.items()}


def _need(vpa: Vpa, container: str, resource: str) -> int:
    """The recommended request; 0 if the VPA does not size it."""
    entry = vpa.recommendation_for(container)
    is_sized = entry is not None and resource in vpa.policy_for(container).controlled
    return max(entry.target.get(resource, 0), 0) if entry and is_sized else 0
