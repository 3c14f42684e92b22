"""Queries written for upstream VPA 1.8 name buckets by their bounds, so ours must be the same numbers."""

from hack.metrics import buckets_of

EXECUTION = "0.01 0.02 0.05 0.1 0.2 0.5 1 2 5 10 20 30 40 50 60 70 80 90 100 120 150 240 300"
REQUEST = "0.01 0.02 0.05 0.1 0.2 0.3 0.4 0.5 0.6 0.7 0.8 0.9 1 2 5 10 20 30 60 120 300"
FIRST_RECOMMENDATION = "1 2 5 7.5 10 20 30 40 50 60 90 120 150 180 240 300 600 900 1800"
CORES = "0.01 0.02 0.04 0.08 0.16 0.32 0.64 1.28 2.56 5.12 10.24 20.48 40.96 81.92 163.84 327.68 655.36"
BYTES = "1e6 2e6 4e6 8e6 16e6 32e6 64e6 128e6 256e6 512e6 1024e6 2048e6 4096e6 8192e6 16384e6 32768e6 65536e6"
RELATIVE = """
    -1 -0.75 -0.5 -0.25 -0.1 -0.05 -0.025 -0.01 -0.005 -0.0025 -0.001 0
    0.001 0.0025 0.005 0.01 0.025 0.05 0.1 0.25 0.5 0.75 1 2.5 5 10 25 50 100
"""
UPSTREAM = {
    "vpa_admission_controller_admission_latency_seconds": REQUEST,
    "vpa_admission_controller_execution_latency_seconds": EXECUTION,
    "vpa_quality_cpu_recommendation_lower_equal_usage_diffs_cores": CORES,
    "vpa_quality_cpu_recommendation_over_usage_diffs_cores": CORES,
    "vpa_quality_cpu_recommendations_cores": CORES,
    "vpa_quality_mem_recommendation_lower_equal_usage_diffs_bytes": BYTES,
    "vpa_quality_mem_recommendation_over_usage_diffs_bytes": BYTES,
    "vpa_quality_mem_recommendations_bytes": BYTES,
    "vpa_quality_relative_recommendation_changes": RELATIVE,
    "vpa_quality_usage_recommendation_relative_diffs": RELATIVE,
    "vpa_recommender_execution_latency_seconds": EXECUTION,
    "vpa_recommender_prometheus_client_api_requests_duration_seconds": REQUEST,
    "vpa_recommender_recommendation_latency_seconds": FIRST_RECOMMENDATION,
    "vpa_updater_execution_latency_seconds": EXECUTION,
}


def test_every_histogram_with_an_upstream_name_has_upstreams_buckets():
    served = {name: bounds for name, bounds in buckets_of("run").items() if not name.startswith("podfit_")}
    assert served == {name: list(map(float, bounds.split())) for name, bounds in UPSTREAM.items()}
