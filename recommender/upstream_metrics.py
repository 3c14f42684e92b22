"""Upstream's vpa_quality_* series, which compare each sample with the published recommendation.

Samples are only collected as they arrive. NumPy buckets them in batches.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from vpa_core.api.quantity import CPU
from vpa_core.runtime.metrics import Tally, size_label

_SMALL = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1.0)
_RELATIVE = (*(-bound for bound in reversed(_SMALL)), 0.0, *_SMALL, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0)
_CORES = tuple(0.01 * 2**power for power in range(17))
_BYTES = tuple(1e6 * 2**power for power in range(17))
_LARGEST_BATCH = 10_000

Values = NDArray[np.float64]
_Samples = tuple[list[int], list[int]]
"""Amounts used, and the target that each is compared with."""


class BatchHistogram(Collector):
    def __init__(self, name: str, documentation: str, labels: Sequence[str], bounds: Sequence[float]) -> None:
        self._name = name
        self._documentation = documentation
        self._labels = labels
        self._bounds = bounds
        self._series: dict[tuple[str, ...], tuple[NDArray[np.int64], float]] = {}

    def observe(self, values: Values, *labels: str) -> None:
        if not len(values):
            return
        counts = np.bincount(np.searchsorted(self._bounds, values), minlength=len(self._bounds) + 1)
        earlier_counts, earlier_sum = self._series.get(labels, (0, 0.0))
        self._series[labels] = (counts + earlier_counts, earlier_sum + float(values.sum()))

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._documentation, labels=self._labels)
        bounds = [*map(floatToGoString, self._bounds), "+Inf"]
        for labels, (counts, total) in list(self._series.items()):
            family.add_metric(labels, list(zip(bounds, counts.cumsum().tolist(), strict=True)), None)
            # The library would leave these two out of a histogram that has negative buckets.
            named = dict(zip(self._labels, labels, strict=True))
            family.add_sample(f"{self._name}_count", named, int(counts.sum()))
            family.add_sample(f"{self._name}_sum", named, total)
        yield family


class Quality:
    def __init__(self, registry: CollectorRegistry) -> None:
        def histogram(name: str, text: str, labels: Sequence[str], bounds: Sequence[float]) -> BatchHistogram:
            collector = BatchHistogram(f"vpa_quality_{name}", text, ("update_mode", *labels), bounds)
            registry.register(collector)
            return collector

        self._relative = histogram(
            "usage_recommendation_relative_diffs",
            "Usage less the uncapped target, as a share of that target.",
            ("resource", "is_oom"),
            _RELATIVE,
        )
        self._missing = Tally(
            "vpa_quality_usage_sample_missing_recommendation_count",
            "Samples of containers that had no recommendation yet.",
            ("update_mode", "resource", "is_oom"),
            registry,
        )
        over, under = (
            "By how much the uncapped target exceeded",
            "By how much the uncapped target fell short of",
        )
        missing = "recommendation_missing"
        self._cpu = (
            histogram("cpu_recommendations_cores", "The uncapped CPU target at each sample.", (), _CORES),
            histogram("cpu_recommendation_over_usage_diffs_cores", f"{over} CPU use.", (missing,), _CORES),
            histogram(
                "cpu_recommendation_lower_equal_usage_diffs_cores", f"{under} CPU use.", (missing,), _CORES
            ),
        )
        labels = (missing, "is_oom")
        self._memory = (
            histogram(
                "mem_recommendations_bytes", "The uncapped memory target at each sample.", ("is_oom",), _BYTES
            ),
            histogram("mem_recommendation_over_usage_diffs_bytes", f"{over} memory use.", labels, _BYTES),
            histogram(
                "mem_recommendation_lower_equal_usage_diffs_bytes", f"{under} memory use.", labels, _BYTES
            ),
        )
        self._changes = histogram(
            "relative_recommendation_changes",
            "The relative change of each uncapped target in a round.",
            ("resource", "vpa_size_log2"),
            _RELATIVE,
        )
        self._samples: defaultdict[tuple[str, str, bool], _Samples] = defaultdict(lambda: ([], []))
        self._new_changes: defaultdict[tuple[str, str, int], list[float]] = defaultdict(list)

    def add_samples(
        self, mode: str, resource: str, used: Sequence[int], target: int, *, is_oom: bool = False
    ) -> None:
        """`target` is 0 when there is none."""
        amounts, targets = self._samples[mode, resource, is_oom]
        amounts += used
        targets += [target] * len(used)
        if len(amounts) >= _LARGEST_BATCH:
            self.flush()

    def add_change(self, mode: str, resource: str, pods: int, old: int, new: int) -> None:
        self._new_changes[mode, resource, pods].append(new / old - 1)

    def flush(self) -> None:
        for (mode, resource, is_oom), samples in self._samples.items():
            used, target = np.array(samples, dtype=np.float64)
            self._observe(mode, resource, str(is_oom).lower(), used, target)
        for (mode, resource, pods), changes in self._new_changes.items():
            self._changes.observe(np.array(changes), mode, resource, size_label(pods))
        self._samples.clear()
        self._new_changes.clear()

    def _observe(self, mode: str, resource: str, is_oom: str, used: Values, target: Values) -> None:
        (targets, over, under), unit = (self._cpu, 1000) if resource == CPU else (self._memory, 1)
        more_labels = () if resource == CPU else (is_oom,)
        known = target > 0
        if without := int((~known).sum()):
            self._missing.inc(without, update_mode=mode, resource=resource, is_oom=is_oom)
        under.observe(used[~known] / unit, mode, "true", *more_labels)

        used, target = used[known], target[known]
        self._relative.observe((used - target) / target, mode, resource, is_oom)
        targets.observe(target / unit, mode, *more_labels)
        slack = (target - used) / unit
        over.observe(slack[slack > 0], mode, "false", *more_labels)
        under.observe(-slack[slack <= 0], mode, "false", *more_labels)
