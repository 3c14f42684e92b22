"""A plan in the making: the snapshot, and what the steps chosen so far have used up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from updater.plan.budget import Budget
from updater.plan.drift import ResourceDiff, UpdatePriority
from updater.plan.observed.replacement import Verdict, judge_last_eviction
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.snapshot import Snapshot
from vpa_core.api.pod import Pod
from vpa_core.api.sizing_context import NodeInfo, SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.policy.resolve import EffectivePolicy, resolve
from vpa_core.state.overrides import Override, read_overrides, with_overrides


class PlanContext:
    def __init__(self, snapshot: Snapshot, policy: Policy, now: float) -> None:
        self.snapshot = snapshot
        self.policy = policy
        self.now = now
        self.live = [pod for pod in snapshot.pods if pod.is_live]
        self.overrides: Sequence[Override] = read_overrides(snapshot.vpa)
        self.evictions: list[Pod] = []
        self.disrupted: list[Pod] = []
        """Evicted or restarted."""
        self.has_started_trial = False

    @cached_property
    def budget(self) -> Budget:
        return Budget(self.snapshot, self.policy, self.now)

    @cached_property
    def verdict(self) -> Verdict:
        return judge_last_eviction(self.snapshot, self.policy, self.now)

    @cached_property
    def settings(self) -> EffectivePolicy:
        return resolve(self.snapshot.vpa, self.policy.workload_defaults)

    def surroundings_of(self, pod: Pod) -> SizingContext:
        surroundings = self.snapshot.surroundings
        group = self.snapshot.pod_groups.get(pod.spec.scheduling_group.pod_group_name)
        return surroundings if group is surroundings.pod_group else replace(surroundings, pod_group=group)

    def room_of(self, pod: Pod) -> NodeInfo | None:
        return self.snapshot.surroundings.nodes.get(pod.spec.node_name)

    def vpa_with_overrides(self) -> Vpa:
        return with_overrides(self.snapshot.vpa, self.overrides)


@dataclass(frozen=True, slots=True)
class Candidate:
    """One pod, with what has been worked out about it."""

    pod: Pod
    running: Pod
    """The same, with the sizes that its containers really have."""
    vpa: Vpa
    diffs: Sequence[ResourceDiff]
    priority: UpdatePriority | None
    killed: frozenset[str]
    """Containers that were OOM-killed lately."""
    is_crash_looping: bool
    harm: str = ""
    """What has happened to it since it was made smaller than submitted."""

    @property
    def only_follows(self) -> bool:
        """It lacks only an adaptive target or a higher limit. Neither is worth a restart or an eviction."""
        return self.priority is not None and self.priority.reason in (Reason.ADAPTIVE, Reason.LIMIT_TOO_LOW)

    @property
    def is_urgent(self) -> bool:
        return bool(self.killed or self.harm)
