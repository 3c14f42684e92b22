"""The metrics of upstream VPA 1.8: name, then counter, gauge or histogram, then labels."""

import pytest

from hack.metrics import metrics_of

UPSTREAM = {
    "recommender": """
    vpa_recommender_vpa_objects_count G update_mode has_recommendation api matches_pods unsupported_config
    vpa_recommender_recommendation_latency_seconds H
    vpa_recommender_execution_latency_seconds H step
    vpa_recommender_aggregate_container_states_count G
    vpa_recommender_metric_server_responses C is_error client_name
    vpa_recommender_prometheus_client_api_requests_count C code method
    vpa_recommender_prometheus_client_api_requests_duration_seconds H code method
    vpa_resources_get_resources_count C source
    vpa_quality_usage_recommendation_relative_diffs H update_mode resource is_oom
    vpa_quality_usage_sample_missing_recommendation_count C update_mode resource is_oom
    vpa_quality_cpu_recommendation_over_usage_diffs_cores H update_mode recommendation_missing
    vpa_quality_cpu_recommendation_lower_equal_usage_diffs_cores H update_mode recommendation_missing
    vpa_quality_mem_recommendation_over_usage_diffs_bytes H update_mode recommendation_missing is_oom
    vpa_quality_mem_recommendation_lower_equal_usage_diffs_bytes H update_mode recommendation_missing is_oom
    vpa_quality_cpu_recommendations_cores H update_mode
    vpa_quality_mem_recommendations_bytes H update_mode is_oom
    vpa_quality_relative_recommendation_changes H update_mode resource vpa_size_log2
    """,
    "updater": """
    vpa_updater_controlled_pods_total G vpa_size_log2 update_mode
    vpa_updater_evictable_pods_total G vpa_size_log2 update_mode
    vpa_updater_vpas_with_evictable_pods_total G vpa_size_log2 update_mode
    vpa_updater_vpas_with_evicted_pods_total G vpa_size_log2 update_mode
    vpa_updater_in_place_updatable_pods_total G vpa_size_log2
    vpa_updater_vpas_with_in_place_updatable_pods_total G vpa_size_log2
    vpa_updater_vpas_with_in_place_updated_pods_total G vpa_size_log2
    vpa_updater_evicted_pods_total C vpa_size_log2 update_mode vpa_name vpa_namespace
    vpa_updater_failed_eviction_attempts_total C vpa_size_log2 update_mode vpa_name vpa_namespace reason
    vpa_updater_in_place_updated_pods_total C vpa_size_log2 vpa_name vpa_namespace
    vpa_updater_in_place_infeasible_skip_pods_total C vpa_size_log2 vpa_name vpa_namespace
    vpa_updater_failed_in_place_update_attempts_total C vpa_size_log2 vpa_name vpa_namespace reason
    vpa_updater_execution_latency_seconds H step
    """,
    "admission": """
    vpa_admission_controller_admission_pods_total C applied
    vpa_admission_controller_admission_latency_seconds H status resource
    vpa_admission_controller_execution_latency_seconds H step
    """,
}
UPSTREAM["run"] = "".join(UPSTREAM.values())
TYPES = {"C": "counter", "G": "gauge", "H": "histogram"}


@pytest.mark.parametrize("command", UPSTREAM)
def test_all_are_served_exactly_and_every_other_is_named_as_ours(command):
    rows = filter(None, map(str.split, UPSTREAM[command].splitlines()))
    expected = {name: (TYPES[kind], set(labels)) for name, kind, *labels in rows}
    served = {name: (metric.type, set(metric.labels)) for name, metric in metrics_of(command).items()}
    assert {name: shape for name, shape in served.items() if not name.startswith("podfit_")} == expected
