"""Turns a round's samples into the usage that each of a workload's HPAs sees."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Final

from msgspec.structs import replace

from recommender.estimators.hints import observed_seconds
from recommender.estimators.hpa_load import LoadTracker, Reading
from recommender.estimators.protocol import Workload
from recommender.history.peaks import highest
from recommender.sources.usage import Usage
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.hpa import COOPERATE, RETARGET, Scaled, shared_metrics
from vpa_core.sizing.originals import as_submitted, was_sized_by_upstream
from vpa_core.state.loads import Load

GONE_SECONDS: Final = 300
"""How long requests stay as they are after an HPA has vanished, as when a release replaces it."""

# A shorter history says nothing that the next samples will not, and holds the pods' start.
_SHORTEST_PAST = 600


def feed_loads(workload: Workload, usage: Usage, now: float) -> None:
    """Brings `workload.loads` up to date."""
    trackers = workload.loads
    if workload.policy.hpa_conflict not in (COOPERATE, RETARGET):
        trackers.clear()
    elif trackers or workload.hpas:
        metrics = {metric.key: metric for metric in shared_metrics(workload.vpa, workload.hpas)}
        for key, metric in metrics.items():
            if tracker := _fed(trackers.get(key), metric, workload, usage, now):
                trackers[key] = tracker
        for key in trackers.keys() - metrics.keys():
            load = trackers.pop(key).load
            if now < (gone_at := load.gone_at or int(now)) + GONE_SECONDS:
                trackers[key] = LoadTracker(replace(load, gone_at=gone_at))


def _fed(
    tracker: LoadTracker | None, metric: Scaled, workload: Workload, usage: Usage, now: float
) -> LoadTracker | None:
    if tracker and tracker.load.gone_at:
        tracker.load = replace(tracker.load, gone_at=0)
    live = [pod for pod in workload.pods if pod.is_live]
    measured = [] if metric.hpa.is_scaled_object else list(_measured(metric, live, usage))
    if not measured or (tracker and max(time for _, _, time in measured) <= tracker.sampled_at):
        return tracker
    pods, amounts, times = zip(*measured, strict=True)
    reading = _reading(metric, live, pods, fmean(amounts), workload.vpa)
    histories = [workload.histories[c.name] for c in metric.members(pods[0]) if c.name in workload.histories]
    observed = max(map(observed_seconds, histories), default=0.0)
    if tracker is None:
        tracker = LoadTracker(_first_load(metric, pods))
        if observed > _SHORTEST_PAST:
            # The HPA is new to podfit and the workload is not, so no learning period would wait for its peak.
            peak = sum(highest(h.cpu_peaks if metric.resource == CPU else h.memory_peaks) for h in histories)
            tracker.note_peaks(peak * max(len(live) / max(metric.hpa.spec.min_replicas, 1), 1), peak, now)
    tracker.sampled_at = min(max(times), now)
    tracker.observe(reading, observed, workload.policy.learning_period, now)
    return tracker


def _measured(metric: Scaled, pods: Sequence[Pod], usage: Usage) -> Iterator[tuple[Pod, int, float]]:
    """Pod, usage and time. Like the HPA, this leaves out the CPU that a pod uses to start."""
    is_cpu = metric.resource == CPU
    for pod in pods:
        ready = pod.condition("Ready")
        if ready is None or not ready.is_true or (is_cpu and pod.is_boosted):
            continue
        samples = {sample.container: sample for sample in usage.get(pod.key, ())}
        own = [sample for c in metric.members(pod) if (sample := samples.get(c.name))]
        amounts = [
            amount for sample in own if (amount := sample.cpu if is_cpu else sample.memory) is not None
        ]
        is_whole = amounts and len(amounts) == len(metric.members(pod))
        if is_whole and not (is_cpu and own[0].time - own[0].window < ready.since):
            yield pod, sum(amounts), own[0].time


def _reading(
    metric: Scaled, live: Sequence[Pod], measured: Sequence[Pod], per_pod: float, vpa: Vpa
) -> Reading:
    spec, wanted = metric.hpa.spec, metric.hpa.status.desired_replicas or len(live)
    # The extra pods of a rollout add to the memory in use, and not to the load.
    serving = min(sum(pod.is_ready for pod in live), wanted)
    request, submitted = fmean(map(metric.request_of, measured)), metric.request_of(as_submitted(measured[0]))
    return Reading(
        per_pod=per_pod,
        at_fewest=per_pod * max(serving / max(spec.min_replicas, 1), 1),
        at_most=per_pod * serving / wanted if wanted >= spec.max_replicas and request else 0,
        scales_out_at=request * metric.target / 100 * (1 + spec.tolerance),
        submitted_set_point=submitted * metric.target_for(submitted) / 100,
        is_in_place=vpa.mode.resizes,
    )


def _first_load(metric: Scaled, pods: Sequence[Pod]) -> Load:
    """Pods that were enlarged before podfit knew of the HPA keep their size, or it would scale out."""
    is_enlarged = all(
        was_sized_by_upstream(pod) or metric.request_of(pod) > metric.request_of(as_submitted(pod))
        for pod in pods
    )
    needed = min(min(map(metric.request_of, pods)) * metric.target // 100, 10**14) if is_enlarged else 0
    return Load(metric.resource, metric.container, needed=needed)
