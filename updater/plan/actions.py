"""A plan, and its steps: for each pod, one action or one reason to wait."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from updater.plan.reasons import ROUTINE_WAITS, Reason
from updater.plan.rescue import Shortage
from vpa_core.api.pod import Pod
from vpa_core.policy.pause import Pause
from vpa_core.sizing.result import Adjustment
from vpa_core.state.overrides import Override
from vpa_core.state.records import FailedResize, LastEviction
from vpa_core.state.rescues import Rescue

Fact = Literal["usage", "webhook_probe"]


@dataclass(frozen=True, slots=True)
class Step:
    pod: Pod
    reason: Reason
    message: str
    """It goes into a VPA condition, so it holds nothing that changes by the second."""
    adjustments: tuple[Adjustment, ...] = field(default=(), kw_only=True)
    hpa_rule: str = field(default="", kw_only=True)
    """The sizing rule behind it, if it changes a request to suit an HPA."""


@dataclass(frozen=True, slots=True)
class Wait(Step):
    until: float | None = None
    """When to look again, if time alone can change the answer."""
    lacks: Fact | None = None
    """A fact from outside the caches that would settle the matter."""

    @property
    def is_blocked(self) -> bool:
        return self.reason not in ROUTINE_WAITS

    @property
    def waits_for_the_cluster(self) -> bool:
        """Whether a change outside the workload, such as to a node or a quota, can end it."""
        return self.is_blocked or self.reason in (Reason.DEFERRED, Reason.PREEMPTING, Reason.NODE_CONTENDED)


@dataclass(frozen=True, slots=True)
class Resize(Step):
    goal: Pod
    annotations: Mapping[str, str | None]
    """To write first; None removes one."""
    is_urgent: bool = False
    is_retried: bool = False
    """A refusal is not held against the pod, so it leads to another try and never to an eviction."""


@dataclass(frozen=True, slots=True)
class CancelResize(Step):
    """Writes down a failed resize, and returns the spec to `goal`, the size that the pod really has."""

    goal: Pod
    failure: FailedResize
    is_urgent: bool = False


@dataclass(frozen=True, slots=True)
class Evict(Step):
    record: LastEviction
    is_fallback: bool = False
    is_new_failure: bool = False
    """The failed resize behind this fallback has not been counted yet."""
    is_urgent: bool = False


@dataclass(frozen=True, slots=True)
class Annotate(Step):
    """Writes something down on the pod, and leaves its size alone."""

    annotations: Mapping[str, str | None]
    is_urgent: bool = False


@dataclass(frozen=True, slots=True)
class Unboost(Step):
    goal: Pod
    containers: frozenset[str]
    """Those that lose their mark."""
    annotations: Mapping[str, str | None] = field(default_factory=dict)
    refusal: str = ""
    """Why the API server would refuse it for now."""


Action = Resize | CancelResize | Evict | Annotate


@dataclass(frozen=True, slots=True)
class Plan:
    steps: tuple[Action | Wait, ...]
    """One for each live pod, the most pressing first."""
    overrides: tuple[Override, ...]
    annotations: Mapping[str, str | None]
    """Changes to the VPA's records, to write before any step is taken. None removes one."""
    review_at: float | None
    shortages: tuple[Shortage, ...] = ()
    rescues: tuple[Rescue, ...] = ()
    pause: Pause | None = None
    shrink_pause: Pause | None = None

    @property
    def needs(self) -> dict[Fact, list[Pod]]:
        """The facts that would let a new plan go further, each with its pods, the most pressing first."""
        needs: dict[Fact, list[Pod]] = {}
        for step in self.steps:
            if isinstance(step, Wait) and step.lacks:
                needs.setdefault(step.lacks, []).append(step.pod)
        return needs

    @property
    def actions(self) -> list[Action]:
        return [step for step in self.steps if not isinstance(step, Wait)]
