"""What an estimator is given, and what it returns. All estimators look alike to the controller."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from recommender.estimators.hpa_load import LoadTracker
from recommender.history.aggregate import History
from recommender.history.tuning import Rules
from vpa_core.api.meta import Condition
from vpa_core.api.neighbours import Hpa
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import AllowedRange, Vpa
from vpa_core.policy.resolve import EffectivePolicy


class Workload(Struct, frozen=True, kw_only=True):
    """A VPA, and all that its recommendation depends on. It is valid until the next await."""

    vpa: Vpa
    policy: EffectivePolicy
    pods: Sequence[Pod]
    hpas: Sequence[Hpa]
    server_version: tuple[int, int]
    histories: Mapping[str, History]
    rules: Mapping[str, Rules]
    """For each container that is to have a recommendation."""
    loads: dict[tuple[str, str], LoadTracker] = field(default_factory=dict)
    """By container and resource, for each metric on which an HPA scales it."""


class NewSamples(Struct, frozen=True, gc=False):
    """What one round has added to a container's history: at most one amount for each replica."""

    cpu: list[int]
    memory: list[int]


class Cap(StrEnum):
    """What last moved a target away from its uncapped value."""

    MIN_ALLOWED = "MinAllowed"
    MAX_ALLOWED = "MaxAllowed"
    GLOBAL_MAX = "GlobalMaxAllowed"
    DAILY_GROWTH = "DailyGrowth"


class Estimate(Struct, frozen=True, gc=False):
    """One resource of one container. The fields are in the order of the calculation."""

    measured: bool  # False: the histogram is empty, and the numbers must not be published
    confidence: float  # days of history, at the default confidence interval
    percentile: int  # usage at the target percentile
    with_margin: int
    minimum: int  # this container's share of the pod minimum
    oom_floor: int
    uncapped_target: int  # the largest of the three above, rounded
    cap: Cap | None
    lower: int
    target: int
    upper: int

    # How the target is to be applied. These are published as the hints of the same names.
    in_place_only: bool = False
    skips_budget: bool = False
    limit_covers_upper_bound: bool = False

    @property
    def is_oom_floor(self) -> bool:
        return self.oom_floor > self.with_margin

    def clamped(self, allowed: AllowedRange, maximum: Cap) -> "Estimate":
        """`maximum` says where the range's maximum comes from."""
        if allowed.least <= 0 and allowed.most <= 0:
            return self
        target, cap = allowed.clamp(self.target), self.cap
        if allowed.is_above_maximum(self.target):
            cap = maximum
        elif target > self.target:
            cap = Cap.MIN_ALLOWED
        lower, upper = allowed.clamp(self.lower), allowed.clamp(self.upper)
        return replace(self, cap=cap, lower=lower, target=target, upper=upper)


Recommendation = dict[str, dict[str, Estimate]]
"""By container name, then by resource."""


class Estimator(Protocol):
    """An algorithm that turns histories into a recommendation. `podfit/algorithm` chooses one."""

    def observe(self, workload: Workload, samples: Mapping[str, NewSamples], now: float) -> bool:
        """Called once a round, with or without samples. True if the histories must be saved at once."""

    def recommend(self, workload: Workload, now: float) -> tuple[Recommendation, Sequence[Condition]]:
        """The numbers to publish, and any conditions that explain them to people."""
