from prometheus_client import CollectorRegistry

from recommender.upstream_metrics import Quality
from vpa_core.runtime.metrics import render


def test_samples_land_in_upstreams_series_and_buckets():
    registry = CollectorRegistry()
    quality = Quality(registry)
    for _ in range(2):
        for used, target in ((100, 200), (300, 200), (200, 200), (50, 0)):
            quality.add_samples("Off", "cpu", [used], target)
        quality.add_samples("Off", "memory", [3_000_000], 1_000_000, is_oom=True)
        quality.add_change("Off", "cpu", pods=5, old=200, new=250)
        quality.flush()

    def value(name, **labels):
        return registry.get_sample_value(f"vpa_quality_{name}", {"update_mode": "Off", **labels})

    relative = "usage_recommendation_relative_diffs_bucket"
    buckets = [
        value(relative, resource="cpu", is_oom="false", le=le) for le in ("-0.75", "-0.5", "0.0", "0.5")
    ]
    assert buckets == [0, 2, 4, 6]
    assert value("cpu_recommendations_cores_count") == 6
    assert value("cpu_recommendation_over_usage_diffs_cores_sum", recommendation_missing="false") == 0.2
    assert (
        value("cpu_recommendation_lower_equal_usage_diffs_cores_count", recommendation_missing="false") == 4
    )
    assert value("cpu_recommendation_lower_equal_usage_diffs_cores_sum", recommendation_missing="true") == 0.1
    short = "mem_recommendation_lower_equal_usage_diffs_bytes_sum"
    assert value(short, recommendation_missing="false", is_oom="true") == 4e6
    assert value("relative_recommendation_changes_sum", resource="cpu", vpa_size_log2="2") == 0.5
    missing = 'missing_recommendation_count{is_oom="false",resource="cpu",update_mode="Off"} 2.0'
    assert missing in render(registry).decode()


def test_a_round_of_several_batches_counts_each_sample_once():
    registry = CollectorRegistry()
    quality = Quality(registry)
    for _ in range(7):
        quality.add_samples("Off", "cpu", [100] * 4000, 200)
    quality.flush()
    counted = registry.get_sample_value("vpa_quality_cpu_recommendations_cores_count", {"update_mode": "Off"})
    assert counted == 28_000
