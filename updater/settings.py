"""The updater's flags."""

from pydantic import field_validator

from updater.plan.policy import Policy
from vpa_core.api.meta import Key
from vpa_core.policy.windows import parse_windows
from vpa_core.runtime.flags import Duration, Interval, flag
from vpa_core.runtime.kubelet_settings import KubeletSettings
from vpa_core.runtime.prometheus_settings import PrometheusSettings
from vpa_core.runtime.settings import ElectedSettings, Gate, GrowthSettings, SizingSettings, own_namespace

_DEFAULT = Policy()


class Settings(ElectedSettings, SizingSettings, GrowthSettings, KubeletSettings, PrometheusSettings):
    address: str = flag(":8943", "Where to serve /metrics, /health-check and /ready.")
    updater_interval: Interval = flag(
        60.0, "How often blocked pods are looked at again. Changes and deadlines are acted on at once."
    )
    min_replicas: int = flag(
        _DEFAULT.min_replicas, "The fewest replicas that a workload needs to be updated.", ge=0
    )
    eviction_tolerance: float = flag(
        _DEFAULT.tolerance,
        "The share of a workload's pods that may be unready or resizing at once.",
        ge=0,
    )
    eviction_rate_limit: float = flag(
        -1.0, "Evictions a second, and as many resizes; 0 or less for no limit."
    )
    eviction_rate_burst: int = flag(1, "How many may go at once under that limit.")
    pod_update_threshold: float = flag(
        _DEFAULT.update_threshold, "The least relative difference for which a pod in range is updated.", ge=0
    )
    in_recommendation_bounds_eviction_lifetime_threshold: Duration = flag(
        _DEFAULT.drift_after, "How long after its start or last resize a pod in range is left alone."
    )
    evict_after_oom_threshold: Duration = flag(
        _DEFAULT.quick_oom, "An OOM kill after a shorter run has the pod updated even if it is in range."
    )
    in_place_skip_disruption_budget: bool = flag(
        _DEFAULT.skip_budget, "Resizes that restart nothing ignore the tolerance and minReplicas."
    )
    use_admission_controller_status: bool = flag(
        True, "Update pods only while the webhook's Lease is fresh, and evict only while a probe reaches it."
    )
    admission_controller_status_lease_name: str = flag("vpa-admission-controller", "Name of that Lease.")
    admission_controller_status_lease_namespace: str = flag(
        "", "Its namespace: by default $NAMESPACE, else kube-system."
    )
    admission_controller_status_lease_timeout: Interval = flag(60.0, "The age at which that Lease is stale.")
    concurrent_cpu_startup_boost_syncs: int = flag(
        1, "Pods that are unboosted at once; podfit uses at least 8.", ge=1
    )

    in_place_deferred_resize_timeout: Duration = flag(
        _DEFAULT.deferred_timeout, "How long a resize may be Deferred before it counts as failed.", ours=True
    )
    in_place_resize_timeout: Duration = flag(
        _DEFAULT.in_progress_timeout,
        "How long a resize may be in progress before it counts as failed.",
        ours=True,
    )
    in_place_resize_error_timeout: Duration = flag(
        _DEFAULT.error_timeout,
        "The same, for a resize that reports an error or lowers a memory limit.",
        ours=True,
    )
    in_place_preemption_timeout: Duration = flag(
        _DEFAULT.preemption_timeout,
        "The longest that a Deferred resize waits while the scheduler makes room.",
        ours=True,
    )
    boost_ready_timeout: Duration = flag(
        _DEFAULT.boost_ready_timeout, "The longest that a boost waits for its pod to turn Ready.", ours=True
    )
    boost_unschedulable_timeout: Duration = flag(
        _DEFAULT.boost_unschedulable_timeout,
        "How long a boosted pod may be unschedulable before it is unboosted.",
        ours=True,
    )
    unschedulable_timeout: Duration = flag(
        _DEFAULT.unschedulable_timeout,
        "How long an enlarged pod waits for a node before it is shrunk.",
        ours=True,
    )
    futile_eviction_pause: Interval = flag(
        _DEFAULT.eviction_pause,
        "How long a workload's evictions pause after a pod comes back unchanged. It doubles each time.",
        ours=True,
    )
    shrink_watch_period: Duration = flag(
        _DEFAULT.shrink_watch, "Harm that shows this soon after a shrink undoes it.", ours=True
    )
    shrink_trial_period: Duration = flag(
        _DEFAULT.shrink_trial,
        "How long one replica runs with lower limits before the others follow.",
        ours=True,
    )
    first_shrinks_per_minute: int = flag(
        _DEFAULT.first_shrinks,
        "How many workloads a minute may shrink for the first time; 0 for no limit.",
        ours=True,
        ge=0,
    )
    undone_shrink_tolerance: float = flag(
        _DEFAULT.undone_tolerance,
        "If more than this share of an hour's shrinks are undone, all shrinks pause; 1 for never.",
        ours=True,
        ge=0,
    )
    rescue: bool = flag(
        _DEFAULT.rescue, "Raise a limit in place before its container is killed or starved.", ours=True
    )
    rescue_period: Interval = flag(
        _DEFAULT.rescue_period, "How long a raised limit is kept after it was last needed.", ours=True
    )
    rescue_max_cpu_growth: float = flag(
        _DEFAULT.cpu_growth,
        "Without maxAllowed, a rescue stops at this multiple of the submitted CPU limit.",
        ours=True,
        ge=1,
    )
    cpu_shrink_interval: Interval = flag(
        _DEFAULT.cpu_shrink_interval, "The time between two steps down of a Guaranteed pod's CPU.", ours=True
    )
    grow_into_free_room_only: bool = flag(
        _DEFAULT.free_room_only,
        "Grow a running pod only as far as its node has room, so that its resize preempts no one.",
        ours=True,
    )
    disruption_windows: str = flag(
        "",
        "Confine evictions and restarts to these times, such as 'Mon-Fri 22:00-06:00 Europe/Berlin'.",
        ours=True,
    )

    @field_validator("disruption_windows")
    @classmethod
    def _check_windows(cls, text: str) -> str:
        parse_windows(text)
        return text

    @property
    def webhook_lease(self) -> Key:
        namespace = self.admission_controller_status_lease_namespace or own_namespace()
        return Key(namespace, self.own_name(self.admission_controller_status_lease_name))

    def updater_policy(self) -> Policy:
        return Policy(
            min_replicas=self.min_replicas,
            tolerance=self.eviction_tolerance,
            skip_budget=self.in_place_skip_disruption_budget,
            update_threshold=self.pod_update_threshold,
            drift_after=self.in_recommendation_bounds_eviction_lifetime_threshold,
            quick_oom=self.evict_after_oom_threshold,
            deferred_timeout=self.in_place_deferred_resize_timeout,
            in_progress_timeout=self.in_place_resize_timeout,
            error_timeout=self.in_place_resize_error_timeout,
            preemption_timeout=self.in_place_preemption_timeout,
            boost_ready_timeout=self.boost_ready_timeout,
            boost_unschedulable_timeout=self.boost_unschedulable_timeout,
            unschedulable_timeout=self.unschedulable_timeout,
            eviction_pause=self.futile_eviction_pause,
            shrink_watch=self.shrink_watch_period,
            shrink_trial=self.shrink_trial_period,
            # A dry run shrinks nothing, so each of its shrinks would be a first one, and never do harm.
            first_shrinks=0 if self.dry_run else self.first_shrinks_per_minute,
            undone_tolerance=1.0 if self.dry_run else self.undone_shrink_tolerance,
            rescue=self.rescue,
            rescue_period=self.rescue_period,
            daily_growth=self.oom_max_daily_growth,
            cpu_growth=self.rescue_max_cpu_growth,
            cpu_shrink_interval=self.cpu_shrink_interval,
            free_room_only=self.grow_into_free_room_only,
            windows=self.disruption_windows,
            in_place_gate=Gate.IN_PLACE in self.gates,
            per_vpa_config=Gate.PER_VPA_CONFIG in self.gates,
            sizing=self.sizing_options(),
        )
