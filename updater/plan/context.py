"""What a plan knows before it decides: about the workload, and about each of its pods."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from updater.plan.drift import ResourceDiff, UpdatePriority, assess
from updater.plan.observed.harm import Suspicion, harm_to, suspect_shrink
from updater.plan.observed.oom import is_crash_looping, quickly_killed, recent_kills
from updater.plan.observed.progress import as_judged
from updater.plan.observed.replacement import Verdict, judge_last_eviction
from updater.plan.policy import Policy
from updater.plan.reasons import NEVER_EVICT, Reason
from updater.plan.rescue import Attempt, Shortage, attempt_rescue
from updater.plan.rescue_records import plan_rescues, standing_rescues
from updater.plan.sizes import diffs_of
from updater.plan.snapshot import Snapshot
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY
from vpa_core.api.sizing_context import NodeInfo, SizingContext
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.policy.pause import SHRINKS_PAUSED, Pause, pause_of
from vpa_core.policy.resolve import EffectivePolicy, resolve
from vpa_core.state.records import last_resize, unchanged_since
from vpa_core.state.rescues import Rescue


@dataclass(frozen=True)
class PlanContext:
    snapshot: Snapshot
    policy: Policy
    now: float

    @cached_property
    def live(self) -> list[Pod]:
        return [pod for pod in self.snapshot.pods if pod.is_live]

    @cached_property
    def verdict(self) -> Verdict:
        """What came of the last eviction."""
        return judge_last_eviction(self.snapshot, self.policy, self.now)

    @cached_property
    def settings(self) -> EffectivePolicy:
        return resolve(self.snapshot.vpa, self.policy.workload_defaults)

    @cached_property
    def pause(self) -> Pause | None:
        return pause_of(self.snapshot.vpa, self.now)

    @cached_property
    def shrink_pause(self) -> Pause | None:
        return pause_of(self.snapshot.vpa, self.now, SHRINKS_PAUSED) or self.snapshot.unsaved_shrink_pause

    @cached_property
    def mode(self) -> UpdateMode:
        return self.snapshot.vpa.mode

    @cached_property
    def resizes(self) -> bool:
        return self.mode.resizes and (self.policy.in_place_gate or self.mode is not UpdateMode.IN_PLACE)

    @cached_property
    def suspicions(self) -> dict[str, Suspicion]:
        """By UID, as are the next."""
        pods = self.live if self.resizes else ()
        signals, guard = self.snapshot.signals, self.snapshot.guard
        found = ((pod, suspect_shrink(pod, self.policy, self.now, signals(pod), guard)) for pod in pods)
        return {pod.metadata.uid: suspicion for pod, suspicion in found if suspicion}

    @cached_property
    def rescue_attempts(self) -> dict[str, Attempt]:
        """Where a shrink is to blame, undoing that comes first."""
        pods = self.live if self.resizes and self.policy.rescue else ()
        standing = standing_rescues(self.snapshot, self.now)
        return {
            pod.metadata.uid: attempt
            for pod in pods
            if pod.metadata.uid not in self.suspicions
            and (attempt := attempt_rescue(pod, self.snapshot, standing, self.policy, self.now))
        }

    @cached_property
    def shortages(self) -> tuple[Shortage, ...]:
        return tuple(shortage for attempt in self.rescue_attempts.values() for shortage in attempt.shortages)

    @cached_property
    def rescues(self) -> tuple[Rescue, ...]:
        """As the VPA will record them."""
        standing = standing_rescues(self.snapshot, self.now)
        return plan_rescues(standing, self.shortages, self.snapshot, self.policy, self.now)

    def sizing_context(self, pod: Pod) -> SizingContext:
        shared = self.snapshot.sizing_context
        group = self.snapshot.pod_groups.get(pod.spec.scheduling_group.pod_group_name)
        return shared if group is shared.pod_group else replace(shared, pod_group=group)

    def node_of(self, pod: Pod) -> NodeInfo | None:
        return self.snapshot.sizing_context.nodes.get(pod.spec.node_name)


@dataclass(frozen=True, slots=True)
class Candidate:
    """One live pod, beside the size that it should have."""

    context: PlanContext
    pod: Pod
    running: Pod
    """The same pod, with the sizes that its containers really have."""
    vpa: Vpa
    """With the records of this plan."""
    diffs: Sequence[ResourceDiff]
    priority: UpdatePriority | None
    """None if the pod needs no change."""
    killed: frozenset[str]
    """The containers that were OOM-killed lately."""
    is_crash_looping: bool
    harm: str
    """What has happened to it since it was made smaller than submitted."""

    @property
    def rank(self) -> tuple[object, ...]:
        """The lowest is decided first."""
        return self.priority is None, self.priority and self.priority.rank, self.pod.metadata.name

    @property
    def is_urgent(self) -> bool:
        return bool(self.killed or self.harm)

    @property
    def is_pressed(self) -> bool:
        uid = self.pod.metadata.uid
        return uid in self.context.rescue_attempts or uid in self.context.suspicions

    @property
    def can_wait(self) -> bool:
        """For the next plan. Working out its change would cost many times what examining it did."""
        return (
            self.priority is not None
            and not self.is_urgent
            and self.running is self.pod
            and not self.is_pressed
        )

    @property
    def in_place_only(self) -> bool:
        """What it lacks is worth neither a restart nor an eviction."""
        reason = self.priority and self.priority.reason
        record = None if self.running is self.pod else last_resize(self.pod)
        return reason in (Reason.TARGET_MOVED, Reason.LIMIT_TOO_LOW) or bool(
            record and record.reason in NEVER_EVICT
        )

    @property
    def is_resized(self) -> bool:
        """Mode Initial too resizes a harmed pod, as it has no other way to take that size back."""
        return self.context.resizes or (bool(self.harm) and self.context.mode is UpdateMode.INITIAL)


def examine(context: PlanContext, pod: Pod, vpa: Vpa) -> Candidate:
    policy, now = context.policy, context.now
    running, kills, harm = as_judged(pod), recent_kills(pod, now), harm_to(pod, now)
    diffs = diffs_of(running, vpa, context.sizing_context(pod), policy.sizing, kills)
    killed = frozenset(kills.keys() & {diff.container for diff in diffs if diff.resource == MEMORY})
    own_threshold = vpa.spec.update_policy.evict_after_oom_seconds if policy.per_vpa_config else None
    quick_oom = bool(quickly_killed(pod, own_threshold or policy.quick_oom) & {d.container for d in diffs})
    if pod.is_boosted:
        diffs = [diff for diff in diffs if diff.resource == MEMORY and (harm or diff.container in killed)]
    priority = assess(diffs, now - unchanged_since(pod, now), policy, quick_oom=quick_oom)
    if priority and harm:
        priority = dataclasses.replace(priority, reason=Reason.SHRINK_UNDONE)
    harm = harm if priority else ""
    return Candidate(context, pod, running, vpa, diffs, priority, killed, is_crash_looping(pod, now), harm)
