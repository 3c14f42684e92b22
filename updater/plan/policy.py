"""The settings that decisions depend on. Times are in seconds."""

from vpa_core.api.meta import View
from vpa_core.policy.resolve import DEFAULTS, EffectivePolicy
from vpa_core.sizing.options import SizingOptions


class Policy(View, frozen=True):
    """The updater publishes this, so that `podfit explain` decides as it does."""

    min_replicas: int = 2
    tolerance: float = 0.5
    skip_budget: bool = True
    update_threshold: float = 0.1
    drift_after: float = 12 * 3600.0
    quick_oom: float = 600.0
    deferred_timeout: float = 300.0
    in_progress_timeout: float = 3600.0
    error_timeout: float = 300.0
    preemption_timeout: float = 1800.0
    boost_ready_timeout: float = 600.0
    boost_unschedulable_timeout: float = 10.0
    unschedulable_timeout: float = 300.0
    eviction_pause: float = 600.0
    shrink_watch: float = 600.0
    shrink_trial: float = 30.0
    first_shrinks: int = 5
    undone_tolerance: float = 0.2
    rescue: bool = True
    rescue_period: float = 3600.0
    daily_growth: float = 4.0
    cpu_growth: float = 4.0
    cpu_shrink_interval: float = 300.0
    free_room_only: bool = False
    windows: str = ""
    in_place_gate: bool = True
    per_vpa_config: bool = True
    sizing: SizingOptions = SizingOptions()

    @property
    def workload_defaults(self) -> EffectivePolicy:
        growth = "free-room" if self.free_room_only else DEFAULTS.growth
        return EffectivePolicy(growth=growth, disruption_windows=self.windows)
