"""From the flags and a VPA's spec to the rules for each of its containers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache

from recommender.history.tuning import ResourceTuning, Rules, Tuning
from vpa_core.api.quantity import MEMORY
from vpa_core.api.vpa import ContainerPolicy, Vpa
from vpa_core.policy.resolve import resolve

_LARGEST_RATIO = Fraction(10**6)  # a quantity can be too large for a float


@dataclass(frozen=True, slots=True)
class Defaults:
    """The values of the flags. A VPA's own are applied on each use, so removing one takes effect."""

    tuning: Tuning = field(default_factory=Tuning)
    global_max: Mapping[str, int] = field(default_factory=dict)
    per_vpa_config: bool = True
    integer_cpu: bool = False
    sidecars: bool = True

    def rules(self, vpa: Vpa, containers: Iterable[str]) -> dict[str, Rules]:
        """For those of `containers` that are not in mode Off."""
        rules = {}
        for name in containers:
            policy = vpa.policy_for(name)
            if not policy.is_off:
                rules[name] = Rules(
                    tuning=self._tuning(vpa, policy),
                    resources=policy.controlled,
                    min_allowed=policy.min_allowed,
                    max_allowed=policy.max_allowed,
                    global_max=self.global_max,
                    whole_cores=self.integer_cpu and _wants_whole_cores(vpa, name),
                )
        return rules

    def tuning_for(self, vpa: Vpa, container: str) -> Tuning:
        return self._tuning(vpa, vpa.policy_for(container))

    def _tuning(self, vpa: Vpa, policy: ContainerPolicy) -> Tuning:
        """The webhook may have been down, so a stored value can be out of range. The flag stands then."""
        settings = resolve(vpa)
        tuning = self.tuning
        if settings.cpu_percentile or settings.memory_percentile:
            tuning = _with_percentiles(tuning, settings.cpu_percentile, settings.memory_percentile)
        if not self.per_vpa_config:
            return tuning
        if (ratio := policy.oom_bump_up_ratio) and ratio.value >= 1:
            tuning = replace(tuning, oom_ratio=round(float(min(ratio.value, _LARGEST_RATIO)), 3))
        if (least := policy.oom_min_bump_up) and least.value >= 0:
            tuning = replace(tuning, oom_min_bump=least.amount(MEMORY))
        if (interval := policy.memory_aggregation_interval_seconds) and interval > 0:
            tuning = replace(tuning, peak_interval=interval)
        if (count := policy.memory_aggregation_interval_count) and count > 0:
            tuning = replace(tuning, peak_interval_count=count)
        return tuning


@lru_cache(maxsize=256)
def _with_percentiles(tuning: Tuning, cpu: float, memory: float) -> Tuning:
    return replace(tuning, cpu=_aimed_at(tuning.cpu, cpu), memory=_aimed_at(tuning.memory, memory))


def _aimed_at(own: ResourceTuning, target: float) -> ResourceTuning:
    """The bounds widen to hold the target."""
    if not target:
        return own
    lower, upper = min(own.lower_percentile, target), max(own.upper_percentile, target)
    return replace(own, lower_percentile=lower, target_percentile=target, upper_percentile=upper)


def _wants_whole_cores(vpa: Vpa, container: str) -> bool:
    return vpa.metadata.annotations.get(f"vpa-post-processor.kubernetes.io/{container}_integerCPU") == "true"
