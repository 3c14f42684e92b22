"""The recommender's flags."""

import re
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from recommender.history.tuning import DAY, MIB, ResourceTuning, Tuning, amount
from recommender.policy import Defaults
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.policy.fields import DEFAULT_RESIZE_BUDGET, LONGEST_LEARNING_PERIOD
from vpa_core.policy.resolve import DEFAULTS, EffectivePolicy
from vpa_core.runtime.flags import (
    Bytes,
    Duration,
    Interval,
    LongDuration,
    Millicores,
    PrometheusDuration,
    flag,
    inert,
)
from vpa_core.runtime.prometheus_settings import PrometheusSettings
from vpa_core.runtime.settings import ElectedSettings, Gate, GrowthSettings


def _percentile(default: float, of: str) -> Any:
    return flag(default, f"The percentile of {of}.", ge=0, le=1)


class Settings(ElectedSettings, GrowthSettings, PrometheusSettings):
    recommender_name: str = flag(
        "default", "Serve the VPAs that name this recommender. `default` also serves those that name none."
    )
    recommender_interval: Interval = flag(60.0, "Time between rounds of samples.")
    update_worker_count: int = flag(10, "Statuses, and checkpoints, written at the same time.", ge=1, le=1000)
    bounds_tolerance: float = flag(
        0.1,
        "Leave a status alone while its targets are right and each bound is within this share of its value.",
        ours=True,
        ge=0,
        lt=1,
    )
    container_metrics: bool = flag(
        False, "Export each container's request, target and usage: six series a VPA and container.", ours=True
    )
    attach_by_label: bool = flag(
        False,
        "Keep a VPA for each workload that has, or whose namespace has, the label podfit/mode.",
        ours=True,
    )
    memory_saver: bool = inert(False, "Only the pods of a VPA's target are ever tracked.")

    learning_period: LongDuration = flag(
        DEFAULTS.learning_period,
        "How much history a container needs before anything of it is lowered.",
        ours=True,
        le=LONGEST_LEARNING_PERIOD,
    )
    default_algorithm: Literal["classic", "adaptive"] = flag(
        "classic", "`classic` or `adaptive`, for VPAs without the annotation podfit/algorithm.", ours=True
    )
    adaptive_resize_budget: int = flag(
        DEFAULT_RESIZE_BUDGET,
        "The most times that the adaptive algorithm resizes a workload in any 24 hours.",
        ours=True,
        ge=1,
        le=288,
    )

    storage: str = flag("", "Where history comes from: `prometheus`, or anything else for checkpoints.")
    checkpoints_interval: Interval = flag(
        600.0, "The most usage that a crash may lose: each checkpoint is written this often.", ours=True
    )
    checkpoints_gc_interval: Interval = flag(600.0, "Time between clean-ups of checkpoints that have no VPA.")
    checkpoints_timeout: Duration = inert(60.0, "Checkpoints are written in the background, not in a round.")
    min_checkpoints: int = inert(10, "--checkpoints-interval decides how many are written.")

    recommendation_margin_fraction: float = flag(0.15, "Headroom added to each percentile.", ge=0)
    pod_recommendation_min_cpu_millicores: float = flag(
        25.0, "The least CPU for a pod, split among its containers.", ge=0
    )
    pod_recommendation_min_memory_mb: float = flag(
        250.0, "The least memory for a pod in MiB, split among its containers.", ge=0
    )
    target_cpu_percentile: float = _percentile(0.9, "CPU use that gives the target")
    target_memory_percentile: float = _percentile(0.9, "memory peaks that gives the target")
    recommendation_lower_bound_cpu_percentile: float = _percentile(0.5, "CPU use that gives the lower bound")
    recommendation_lower_bound_memory_percentile: float = _percentile(
        0.5, "memory peaks that gives the lower bound"
    )
    recommendation_upper_bound_cpu_percentile: float = _percentile(0.95, "CPU use that gives the upper bound")
    recommendation_upper_bound_memory_percentile: float = _percentile(
        0.95, "memory peaks that gives the upper bound"
    )
    confidence_interval_cpu: Interval = flag(DAY, "The history that counts as confidence 1 for CPU bounds.")
    confidence_interval_memory: Interval = flag(
        DAY, "The history that counts as confidence 1 for memory bounds."
    )
    cpu_histogram_decay_half_life: Interval = flag(DAY, "The age at which a CPU sample weighs half.")
    memory_histogram_decay_half_life: Interval = flag(DAY, "The age at which a memory peak weighs half.")
    memory_aggregation_interval: Interval = flag(DAY, "Each replica adds one memory peak for this period.")
    memory_aggregation_interval_count: int = flag(
        8, "For how many such periods the history of a container that no longer exists is kept.", ge=1
    )

    oom_bump_up_ratio: float = flag(1.2, "An OOM kill counts as use of this many times the limit.", ge=0)
    oom_min_bump_up_bytes: float = flag(100.0 * MIB, "An OOM kill counts as at least this much more.", ge=0)
    oom_floor_half_life: Interval = flag(
        7 * DAY, "How fast the floor that an OOM kill sets falls, while no replica needs it.", ours=True
    )

    round_cpu_millicores: int = flag(1, "Round CPU up to a multiple of this.")
    round_memory_bytes: int = flag(1, "Round memory up to a multiple of this.")
    humanize_memory: bool = flag(False, "Deprecated: round memory to two decimals of Ki, Mi, Gi or Ti.")
    cpu_integer_post_processor_enabled: bool = flag(
        False, "Round CPU up to whole cores where a VPA's `..._integerCPU` annotation asks for it."
    )
    container_recommendation_max_allowed_cpu: Millicores = flag(0, "The CPU ceiling where a VPA sets none.")
    container_recommendation_max_allowed_memory: Bytes = flag(0, "The memory ceiling where a VPA sets none.")

    prometheus_query_timeout: Interval = flag(300.0, "How long one query may take.")
    prometheus_cadvisor_job_name: str = flag(
        "kubernetes-cadvisor",
        "The `job` label of usage series. Empty, or this default with no series: any job.",
    )
    prometheus_matchers: str = flag(
        "",
        'Label matchers that pick this cluster from a store of several, such as `cluster="prod"`.',
        ours=True,
    )
    history_length: PrometheusDuration = flag(8 * DAY, "How much history to read from Prometheus.")
    history_resolution: PrometheusDuration = flag(3600.0, "The step at which it is read.", ge=1)
    history_cpu_metric: str = flag("container_cpu_usage_seconds_total", "The counter of CPU seconds used.")
    history_memory_metric: str = flag("container_memory_working_set_bytes", "The gauge of memory used.")
    container_namespace_label: str = flag("namespace", "The label of usage series that names the namespace.")
    container_pod_name_label: str = flag(
        "pod_name", "The label of usage series that names the pod. At this default, `pod` is tried first."
    )
    container_name_label: str = flag(
        "name",
        "The label of usage series and external metrics that names the container. "
        "At this default, `container` is tried first.",
    )
    metric_for_pod_labels: str = flag(
        'up{job="kubernetes-pods"}',
        "A query that gives the labels of past pods. A range is added if it has none.",
    )
    pod_namespace_label: str = flag(
        "kubernetes_namespace", "The label of its result that names the namespace."
    )
    pod_name_label: str = flag("kubernetes_pod_name", "The label of its result that names the pod.")
    pod_label_prefix: str = flag("pod_label_", "The prefix that marks pod labels in its result.")

    use_external_metrics: bool = flag(False, "Read usage from external.metrics.k8s.io, not metrics.k8s.io.")
    external_metrics_cpu_metric: str = flag("", "The external metric for CPU use, in cores.")
    external_metrics_memory_metric: str = flag("", "The external metric for memory use, in bytes.")

    @field_validator("container_namespace_label", "container_pod_name_label", "container_name_label")
    @classmethod
    def _check_label(cls, label: str) -> str:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_./-]*", label):
            raise ValueError(f"{label!r} is not a label name")
        return label

    @field_validator("history_cpu_metric", "history_memory_metric")
    @classmethod
    def _check_metric(cls, metric: str) -> str:
        if not re.fullmatch(r"[A-Za-z_:][A-Za-z0-9_:]*", metric):
            raise ValueError(f"{metric!r} is not a metric name")
        return metric

    @field_validator("prometheus_matchers")
    @classmethod
    def _check_matchers(cls, matchers: str) -> str:
        matcher = r'\s*[A-Za-z_]\w*\s*(=|!=|=~|!~)\s*"([^"\\]|\\.)*"\s*'
        if matchers and not re.fullmatch(f"{matcher}(,{matcher})*", matchers):
            raise ValueError(f'{matchers!r} is not a list of matchers such as cluster="prod",region=~"eu-.*"')
        return matchers

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        if self.use_external_metrics and not self.external_metrics():
            raise ValueError(
                "--use-external-metrics needs --external-metrics-cpu-metric, "
                "--external-metrics-memory-metric or both"
            )
        if self.storage == "prometheus" and not re.match(r"https?://[^/]", self.prometheus_address):
            raise ValueError("--prometheus-address must look like http://host:9090")
        return self

    @property
    def has_checkpoints(self) -> bool:
        return self.storage != "prometheus"

    @cached_property
    def workload_defaults(self) -> EffectivePolicy:
        return EffectivePolicy(learning_period=self.learning_period, algorithm=self.default_algorithm)

    def external_metrics(self) -> dict[str, str]:
        """By resource."""
        names = {CPU: self.external_metrics_cpu_metric, MEMORY: self.external_metrics_memory_metric}
        return {resource: name for resource, name in names.items() if name}

    def recommender_defaults(self) -> Defaults:
        cpu = ResourceTuning(
            # Through cores and back, as upstream does; some values lose a millicore on the way.
            pod_minimum=amount(self.pod_recommendation_min_cpu_millicores * 0.001 * 1000),
            lower_percentile=self.recommendation_lower_bound_cpu_percentile,
            target_percentile=self.target_cpu_percentile,
            upper_percentile=self.recommendation_upper_bound_cpu_percentile,
            confidence_interval=self.confidence_interval_cpu,
            half_life=self.cpu_histogram_decay_half_life,
            round_to=self.round_cpu_millicores,
        )
        memory = ResourceTuning(
            pod_minimum=amount(self.pod_recommendation_min_memory_mb * MIB),
            lower_percentile=self.recommendation_lower_bound_memory_percentile,
            target_percentile=self.target_memory_percentile,
            upper_percentile=self.recommendation_upper_bound_memory_percentile,
            confidence_interval=self.confidence_interval_memory,
            half_life=self.memory_histogram_decay_half_life,
            round_to=self.round_memory_bytes,
        )
        tuning = Tuning(
            cpu=cpu,
            memory=memory,
            margin=self.recommendation_margin_fraction,
            humanize_memory=self.humanize_memory,
            peak_interval=self.memory_aggregation_interval,
            peak_interval_count=self.memory_aggregation_interval_count,
            oom_ratio=self.oom_bump_up_ratio,
            oom_min_bump=amount(self.oom_min_bump_up_bytes),
            oom_floor_half_life=self.oom_floor_half_life,
            oom_daily_growth=self.oom_max_daily_growth,
        )
        return Defaults(
            tuning=tuning,
            global_max={
                CPU: self.container_recommendation_max_allowed_cpu,
                MEMORY: self.container_recommendation_max_allowed_memory,
            },
            per_vpa_config=Gate.PER_VPA_CONFIG in self.gates,
            integer_cpu=self.cpu_integer_post_processor_enabled,
            sidecars=Gate.NATIVE_SIDECAR in self.gates,
        )
