"""The parameters of the histories and the estimators. The defaults are upstream's."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Final

from msgspec import Struct, field

from vpa_core.api.quantity import CPU, RESOURCES
from vpa_core.api.vpa import AllowedRange

MIB: Final = 1024 * 1024
DAY: Final = 86400.0
MAX_AMOUNT: Final = 10**14


def amount(value: float) -> int:
    """Clamp and truncate, as upstream does after every step."""
    if value >= MAX_AMOUNT:
        return MAX_AMOUNT
    return int(value) if value > 0 else 0


@lru_cache(maxsize=1024)  # nearly every value is the edge of a bucket
def with_margin(value: int, margin: float) -> int:
    return value + amount(value * margin)


@dataclass(frozen=True, slots=True)
class ResourceTuning:
    """The parameters that CPU and memory each have a value of."""

    pod_minimum: int
    lower_percentile: float = 0.5
    target_percentile: float = 0.9
    upper_percentile: float = 0.95
    confidence_interval: float = DAY
    half_life: float = DAY
    round_to: int = 1


@dataclass(frozen=True, slots=True)
class Tuning:
    cpu: ResourceTuning = ResourceTuning(pod_minimum=25)
    memory: ResourceTuning = ResourceTuning(pod_minimum=250 * MIB)
    margin: float = 0.15
    humanize_memory: bool = False
    peak_interval: float = DAY
    peak_interval_count: int = 8
    oom_ratio: float = 1.2
    oom_min_bump: int = 100 * MIB
    oom_floor_half_life: float = 7 * DAY
    oom_daily_growth: float = 4.0

    @property
    def retention(self) -> float:
        """How long the history of a container that no longer runs is kept."""
        return self.peak_interval * self.peak_interval_count

    def of(self, resource: str) -> ResourceTuning:
        return self.cpu if resource == CPU else self.memory

    def with_margin(self, value: int) -> int:
        return with_margin(value, self.margin)


class Rules(Struct, frozen=True):
    """Everything that decides one container's recommendation, besides its history."""

    tuning: Tuning = Tuning()
    resources: tuple[str, ...] = RESOURCES
    min_allowed: Mapping[str, int] = field(default_factory=dict)
    max_allowed: Mapping[str, int] = field(default_factory=dict)
    global_max: Mapping[str, int] = field(default_factory=dict)
    whole_cores: bool = False

    def allowed(self, resource: str) -> AllowedRange:
        """The global maximum applies where the VPA sets no maxAllowed."""
        most = self.max_allowed.get(resource) or self.global_max.get(resource, 0)
        return AllowedRange(self.min_allowed.get(resource, 0), most)
