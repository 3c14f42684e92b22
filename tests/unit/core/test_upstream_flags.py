"""The flags of upstream VPA 1.8, each with its default as a user would write it.

Two have the chart's default: --in-place-skip-disruption-budget and --webhook-timeout-seconds.
"""

import pytest

from podfit.components import COMPONENTS, settings_class_of
from vpa_core.failure import Fatal
from vpa_core.runtime.flags import describe_flags, read_flags

EVERYWHERE = """
    kubeconfig= kube-api-qps=50 kube-api-burst=100 vpa-object-namespace= ignored-vpa-object-namespaces=
    feature-gates= profiling=false v=4 stderrthreshold=info logtostderr=true
    legacy-stderr-threshold-behavior=true alsologtostderr=false add-dir-header=false one-output=false
    skip-headers=false skip-log-headers=false log-file-max-size=1800 alsologtostderrthreshold=
    log-backtrace-at= log-dir= log-file= vmodule=
"""
ELECTION = """
    leader-elect=false leader-elect-lease-duration=15s leader-elect-renew-deadline=10s
    leader-elect-retry-period=2s leader-elect-resource-lock=leases leader-elect-resource-name=
    leader-elect-resource-namespace=kube-system
"""
RECOMMENDER = """
    address=:8942 recommender-name=default recommender-interval=1m update-worker-count=10 memory-saver=false
    storage= checkpoints-timeout=1m checkpoints-gc-interval=10m min-checkpoints=10
    recommendation-margin-fraction=0.15 pod-recommendation-min-cpu-millicores=25
    pod-recommendation-min-memory-mb=250 target-cpu-percentile=0.9 target-memory-percentile=0.9
    recommendation-lower-bound-cpu-percentile=0.5 recommendation-lower-bound-memory-percentile=0.5
    recommendation-upper-bound-cpu-percentile=0.95 recommendation-upper-bound-memory-percentile=0.95
    confidence-interval-cpu=24h confidence-interval-memory=24h cpu-histogram-decay-half-life=24h
    memory-histogram-decay-half-life=24h memory-aggregation-interval=24h memory-aggregation-interval-count=8
    oom-bump-up-ratio=1.2 oom-min-bump-up-bytes=104857600 round-cpu-millicores=1 round-memory-bytes=1
    humanize-memory=false cpu-integer-post-processor-enabled=false container-recommendation-max-allowed-cpu=
    container-recommendation-max-allowed-memory= prometheus-address=http://prometheus.monitoring.svc
    prometheus-insecure=false prometheus-query-timeout=5m prometheus-cadvisor-job-name=kubernetes-cadvisor
    history-length=8d history-resolution=1h history-cpu-metric=container_cpu_usage_seconds_total
    history-memory-metric=container_memory_working_set_bytes container-namespace-label=namespace
    container-pod-name-label=pod_name container-name-label=name
    metric-for-pod-labels=up{job="kubernetes-pods"} pod-namespace-label=kubernetes_namespace
    pod-name-label=kubernetes_pod_name pod-label-prefix=pod_label_ username= password=
    prometheus-bearer-token= prometheus-bearer-token-file= use-external-metrics=false
    external-metrics-cpu-metric= external-metrics-memory-metric=
"""
UPDATER = """
    address=:8943 updater-interval=1m min-replicas=2 eviction-tolerance=0.5 eviction-rate-limit=-1
    eviction-rate-burst=1 pod-update-threshold=0.1 in-recommendation-bounds-eviction-lifetime-threshold=12h
    evict-after-oom-threshold=10m in-place-skip-disruption-budget=true use-admission-controller-status=true
    admission-controller-status-lease-name=vpa-admission-controller
    admission-controller-status-lease-namespace= admission-controller-status-lease-timeout=1m
    concurrent-cpu-startup-boost-syncs=1
"""
ADMISSION = """
    address=:8944 port=8000 tls-cert-file=/etc/tls-certs/serverCert.pem
    tls-private-key=/etc/tls-certs/serverKey.pem client-ca-file=/etc/tls-certs/caCert.pem reload-cert=false
    min-tls-version=tls1_2 tls-ciphers= register-webhook=true webhook-service=vpa-webhook
    register-by-url=false webhook-address= webhook-port= webhook-timeout-seconds=5
    webhook-failure-policy-fail=false webhook-labels= status-lease-name=vpa-admission-controller
    status-lease-namespace= status-lease-update-interval=10s max-allowed-cpu-boost=
"""
UPSTREAM = {
    "recommender": EVERYWHERE + ELECTION + RECOMMENDER,
    "updater": EVERYWHERE + ELECTION + UPDATER,
    "admission": EVERYWHERE + ADMISSION,
    "run": EVERYWHERE + ELECTION + ADMISSION + UPDATER + RECOMMENDER,
}


@pytest.mark.parametrize("command", UPSTREAM)
def test_each_is_accepted_and_has_upstreams_default(command):
    settings_class = settings_class_of(command)
    spelt_out = read_flags(settings_class, [f"--{flag}" for flag in UPSTREAM[command].split()])
    assert spelt_out.model_dump() == read_flags(settings_class, []).model_dump()


def test_the_flags_that_are_marked_as_ours_are_the_rest():
    upstream = {f"--{flag.partition('=')[0]}" for flag in UPSTREAM["run"].split()}
    assert {flag.name for flag in describe_flags(settings_class_of("run")) if not flag.is_ours} == upstream


@pytest.mark.parametrize(
    ("command", "flag"),
    [("recommender", "--min-replicas=1"), ("updater", "--port=1"), ("admission", "--leader-elect")],
)
def test_another_components_flag_is_refused(command, flag):
    with pytest.raises(Fatal, match="unknown flag"):
        read_flags(settings_class_of(command), [flag])


@pytest.mark.parametrize("command", COMPONENTS)
def test_a_flag_means_the_same_to_podfit_run(command):
    together = set(describe_flags(settings_class_of("run")))
    assert {flag.name for flag in set(describe_flags(settings_class_of(command))) - together} <= {"--address"}
