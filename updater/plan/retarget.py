"""Moving an HPA's target together with the request, so that the usage at which it scales stays the same.

Neither can go first: a higher target would scale the workload in, and smaller pods would scale it out. So
while pods change size, the HPA gets the same set point as an AverageValue, which no request affects. Each
write leaves the HPA in a state that it can stay in, whenever podfit stops.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean
from typing import Final

from msgspec.structs import replace

from updater.plan.observed.progress import outstanding_changes
from updater.plan.sizes import diffs_of
from vpa_core.api.codec import encode
from vpa_core.api.meta import NO_ANNOTATIONS, unix_time
from vpa_core.api.neighbours import Hpa
from vpa_core.api.pod import Pod
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.policy.fields import HPA_CONFLICT
from vpa_core.policy.pause import pause_of
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.hpa import RETARGET, Scaled, scaled_metrics
from vpa_core.sizing.hpa_patch import MetricChange, Operation, set_value, target_operations
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.originals import as_running
from vpa_core.sizing.retarget import HIGHEST_TARGET, Pairing, best_pairing, may_retarget, pairing_at
from vpa_core.sizing.steady import replacement_of
from vpa_core.state.records import unchanged_since
from vpa_core.state.retarget import TARGETS_ANNOTATION, Mark, Retarget, read_mark, read_retargets

RESTORE_SECONDS: Final = 600
"""How long the original target waits for the pods. Pods that are still small only bring more replicas."""

# Pods that are this much larger than the target is meant for would be scaled in.
_TOO_LARGE, _LARGE_ENOUGH = 1.15, 1.12
_SAME_USAGE = 0.05
# For an HPA whose status does not tell, and for its controller's cache of pods.
_SYNC_SECONDS, _SEEN_SECONDS = 60, 2
# What made a target fall may come and go, and each move resizes every pod.
_CALM_SECONDS = 86400


class Act(StrEnum):
    """Each is the reason of an Event and a counter's label."""

    BRIDGED = "HPATargetBridged"
    RETARGETED = "HPARetargeted"
    RESTORED = "HPATargetRestored"


@dataclass(frozen=True, slots=True)
class ChangeHpa:
    """One write, to an HPA or its ScaledObject."""

    hpa: Hpa
    records: tuple[Retarget, ...]
    changes: tuple[tuple[Act, MetricChange], ...]


@dataclass(frozen=True, slots=True)
class SetMark:
    mark: Mark | None


def wants_retarget(vpa: Vpa) -> bool:
    """A mode that leaves running pods alone would leave old and new sizes mixed for good."""
    return (vpa.mode.resizes or vpa.mode.evicts) and resolve(vpa).hpa_conflict == RETARGET


def plan_retarget(
    vpa: Vpa, context: SizingContext, options: SizingOptions, now: float
) -> SetMark | ChangeHpa | None:
    """The next write. `context` has the VPA's HPAs and pods."""
    if pause_of(vpa, now):
        return _bridge_while_paused(vpa, context, options, now)
    mark, is_wanted = read_mark(vpa), wants_retarget(vpa)
    if (due := _mark_due(vpa, context.hpas, mark) if is_wanted else None) != mark:
        return SetMark(due)
    is_active = is_wanted and not (mark and mark.state == "stopped")
    pods = [pod for pod in context.pods if pod.is_live and not pod.is_boosted]
    for hpa in context.hpas:
        if any(record.vpa != vpa.metadata.name for record in read_retargets(hpa)):
            continue
        after = {
            metric.key: _next_record(metric, vpa, context, pods, options, now, is_active)
            for metric in scaled_metrics([hpa])
            if metric.retarget or (is_active and may_retarget(metric, context.hpas))
        }
        if change := _change(hpa, [record for record in after.values() if record], is_active):
            return change
    return SetMark(None) if mark and mark.state == "refused" else None


def plan_restore(hpa: Hpa) -> ChangeHpa | None:
    """For an HPA whose VPA is gone, so that nothing will resize its pods."""
    records = (metric.retarget for metric in scaled_metrics([hpa]) if metric.retarget)
    return _change(hpa, [_restored(record) for record in records], is_active=False)


def review_after(hpas: Sequence[Hpa], now: float) -> float | None:
    """Seconds until a bridge is looked at again. One that has lasted is looked at less often."""
    ages = [now - record.since for hpa in hpas for record in read_retargets(hpa) if record.usage]
    return min(max(min(ages) / 10, 0.5), _SYNC_SECONDS) if ages else None


def hpa_operations(step: ChangeHpa) -> list[Operation]:
    """A merge patch would replace the whole list of metrics, of which the view holds only a part."""
    metadata = step.hpa.metadata
    operations = [set_value("/metadata/resourceVersion", metadata.resource_version)]
    if metadata.annotations is NO_ANNOTATIONS:
        operations.append(set_value("/metadata/annotations", {}))
    path = f"/metadata/annotations/{TARGETS_ANNOTATION.replace('/', '~1')}"
    operations.append(
        set_value(path, encode(step.records).decode()) if step.records else {"op": "remove", "path": path}
    )
    return operations + [each for _, change in step.changes for each in target_operations(step.hpa, change)]


def _bridge_while_paused(
    vpa: Vpa, context: SizingContext, options: SizingOptions, now: float
) -> ChangeHpa | None:
    """The only write of a pause. New pods have their submitted size, which a raised target scales in."""
    pods = [pod for pod in context.pods if pod.is_live and not pod.is_boosted]

    def kept(metric: Scaled, record: Retarget) -> Retarget:
        submitted = max(_submitted(metric, pod, context, options) for pod in pods)
        pairing = Pairing(record.original, record.target, submitted, submitted * record.original // 100)
        scales_at = fmean(map(metric.request_of, pods)) * record.target / 100
        is_raised = record.vpa == vpa.metadata.name and record.target > record.original and not record.usage
        is_late = is_raised and scales_at > pairing.set_point * _TOO_LARGE
        return _bridged(record, pairing, metric, pods, now) if is_late else record

    for hpa in context.hpas if pods else ():
        records = [kept(metric, metric.retarget) for metric in scaled_metrics([hpa]) if metric.retarget]
        if (change := _change(hpa, records, is_active=True)) and change.changes:
            return change
    return None


def _mark_due(vpa: Vpa, hpas: Sequence[Hpa], mark: Mark | None) -> Mark | None:
    """It says `started` only once the record shows, so a record that is missing then was removed."""
    if not hpas or (mark and mark.state == "stopped"):
        return mark
    ours = [
        (hpa, record) for hpa in hpas for record in read_retargets(hpa) if record.vpa == vpa.metadata.name
    ]
    in_force = [metric.retarget for metric in scaled_metrics(hpas)]
    changed = [hpa for hpa, record in ours if record not in in_force]
    if changed or (mark and mark.state == "started" and not ours):
        message = (
            f"Someone else changed the target of {(changed or hpas)[0]}, so the requests follow that target "
            f"and podfit leaves it alone. To try again, remove {HPA_CONFLICT.annotation} and set it again"
        )
        return Mark("stopped", message)
    return Mark("started") if ours and not (mark and mark.state == "refused") else mark


def _next_record(
    metric: Scaled,
    vpa: Vpa,
    context: SizingContext,
    pods: Sequence[Pod],
    options: SizingOptions,
    now: float,
    is_active: bool,
) -> Retarget | None:
    record = metric.retarget
    can_follow = pods and not metric.hpa.is_scaled_object and (vpa.mode.resizes or vpa.mode.evicts)
    if not can_follow:
        return record if is_active or record is None else _restored(record)
    newest = max(pods, key=lambda pod: unix_time(pod.metadata.creation_timestamp))
    new_pod = replacement_of(newest, context, options)
    submitted = metric.request_of(new_pod.submitted)
    if is_active and may_retarget(metric, context.hpas):
        may_rise = record is None or now >= record.lowered_at + _CALM_SECONDS
        pairing = best_pairing(metric, new_pod, vpa, options, may_rise=may_rise)
    else:
        pairing = pairing_at(metric, metric.target_for(submitted), new_pod, vpa, options)
    if record is None:
        if pairing.target == pairing.original:
            return None
        name = vpa.metadata.name
        record = Retarget(name, metric.resource, metric.target, metric.target, submitted, metric.container)
    elif all(
        metric.target_for(_submitted(metric, pod, context, options)) == pairing.original for pod in pods
    ):
        # Once every pod comes from a template that has taken over podfit's size, the target is the owner's.
        record = replace(record, original=pairing.original, submitted=submitted)
    bridged = _bridged(record, pairing, metric, pods, now)
    if pairing.target != record.target and pairing.original == record.original:
        if not (record.usage and _has_crossed(metric, record, now)):
            return bridged
        lowered_at = int(now) if pairing.target < record.target else record.lowered_at
        return replace(bridged, target=pairing.target, since=int(now), lowered_at=lowered_at)
    excess = fmean(map(metric.request_of, pods)) / max(pairing.request, 1)
    is_restoring = record.target == record.original
    if not record.usage:
        return bridged if excess > _TOO_LARGE and not is_restoring else record
    has_arrived = metric.target == record.target and all(
        now >= unchanged_since(pod, now) + _SEEN_SECONDS and _is_sized(metric, pod, vpa, context, options)
        for pod in pods
    )
    if (has_arrived and excess <= _LARGE_ENOUGH) or (is_restoring and now >= record.since + RESTORE_SECONDS):
        return replace(record, usage=0, since=0)
    return bridged


def _has_crossed(metric: Scaled, record: Retarget, now: float) -> bool:
    """The HPA controller may be in a sync that has read the old target, and has yet to read the pods."""
    is_bridged = any(live and record.is_in_force(live) for live in metric.hpa.resource_metrics)
    return is_bridged and (
        metric.hpa.status.went_by_usage(*metric.key) or now >= record.since + _SYNC_SECONDS
    )


def _bridged(record: Retarget, pairing: Pairing, metric: Scaled, pods: Sequence[Pod], now: float) -> Retarget:
    """Pods that could not grow are not expected to carry what larger ones would."""
    running = fmean(metric.request_of(as_running(pod)) for pod in pods)
    usage = max(min(pairing.set_point, int(running * HIGHEST_TARGET / 100)), 1)
    if abs(usage - record.usage) <= record.usage * _SAME_USAGE:
        return record
    return replace(record, usage=usage, since=record.since if record.usage else int(now))


def _submitted(metric: Scaled, pod: Pod, context: SizingContext, options: SizingOptions) -> int:
    return metric.request_of(replacement_of(pod, context, options).submitted)


def _is_sized(metric: Scaled, pod: Pod, vpa: Vpa, context: SizingContext, options: SizingOptions) -> bool:
    diffs = diffs_of(pod, vpa, context, options)
    is_off = any(diff.is_outside and metric.covers(diff.container, diff.resource) for diff in diffs)
    return not is_off and all(change.resource != metric.resource for change in outstanding_changes(pod))


def _restored(record: Retarget) -> Retarget:
    return replace(record, target=record.original, usage=0, since=0)


def _change(hpa: Hpa, records: Sequence[Retarget], is_active: bool) -> ChangeHpa | None:
    """A record stays for as long as the setting does, even at the original target: see `_mark_due`."""
    kept = tuple(r for r in records if is_active or r != _restored(r))
    if set(kept) == set(read_retargets(hpa)):
        return None
    return ChangeHpa(hpa.source, kept, tuple(_metric_changes(hpa.source, records)))


def _metric_changes(hpa: Hpa, records: Sequence[Retarget]) -> Iterator[tuple[Act, MetricChange]]:
    for record in records:
        if not any(metric and record.is_in_force(metric) for metric in hpa.resource_metrics):
            done = Act.RESTORED if record.target == record.original else Act.RETARGETED
            change = MetricChange(record.container, record.resource, record.target, record.usage)
            yield Act.BRIDGED if record.usage else done, change
