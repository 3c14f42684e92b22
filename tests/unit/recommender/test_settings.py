import pytest

from podfit.sandbox import objects
from recommender.history.tuning import DAY, MIB, ResourceTuning, Tuning
from recommender.settings import Settings
from vpa_core.api.codec import convert
from vpa_core.api.vpa import Vpa
from vpa_core.failure import Fatal
from vpa_core.prometheus import PrometheusError
from vpa_core.runtime.flags import read_flags
from vpa_core.runtime.prometheus_settings import PrometheusSettings


def flags(text=""):
    return read_flags(Settings, text.split())


def test_the_default_flags_are_the_estimators_defaults():
    assert flags().recommender_defaults().tuning == Tuning()


def test_each_flag_reaches_its_own_number():
    defaults = flags(
        """--recommendation-margin-fraction=0.3 --pod-recommendation-min-cpu-millicores=15
        --pod-recommendation-min-memory-mb=100 --target-cpu-percentile=0.81 --target-memory-percentile=0.82
        --recommendation-lower-bound-cpu-percentile=0.41 --recommendation-lower-bound-memory-percentile=0.42
        --recommendation-upper-bound-cpu-percentile=0.91 --recommendation-upper-bound-memory-percentile=0.92
        --confidence-interval-cpu=1h --confidence-interval-memory=2h --cpu-histogram-decay-half-life=3h
        --memory-histogram-decay-half-life=4h --round-cpu-millicores=10 --round-memory-bytes=1024
        --humanize-memory --memory-aggregation-interval=5h --memory-aggregation-interval-count=3
        --oom-bump-up-ratio=2 --oom-min-bump-up-bytes=1.048576e+06 --oom-floor-half-life=48h
        --oom-max-daily-growth=9 --container-recommendation-max-allowed-cpu=2
        --container-recommendation-max-allowed-memory=1Gi"""
    ).recommender_defaults()
    cpu = ResourceTuning(15, 0.41, 0.81, 0.91, 3600, 3 * 3600, 10)
    memory = ResourceTuning(100 * MIB, 0.42, 0.82, 0.92, 2 * 3600, 4 * 3600, 1024)
    assert defaults.tuning == Tuning(cpu, memory, 0.3, True, 5 * 3600, 3, 2, MIB, 2 * DAY, 9)
    assert defaults.global_max == {"cpu": 2000, "memory": 1024 * MIB}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("--target-cpu-percentile=90", "--target-cpu-percentile"),
        ("--cpu-histogram-decay-half-life=0s", "--cpu-histogram-decay-half-life"),
        ("--history-length=8", "--history-length"),
        ("--container-name-label=a}b", "not a label name"),
        ("--history-cpu-metric=up{}", "not a metric name"),
        ("--use-external-metrics", "--external-metrics-cpu-metric"),
        ("--storage=prometheus --prometheus-address=prometheus:9090", "http://host:9090"),
        ("--prometheus-bearer-token=hunter2 --prometheus-bearer-token-file=f --username=u", "exclude"),
    ],
)
def test_a_bad_flag_is_named(text, cause):
    with pytest.raises(Fatal, match=cause) as refusal:
        flags(text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("gates", "policy", "expected"),
    [
        ("", {"oomBumpUpRatio": "1.5", "oomMinBumpUp": "0"}, Tuning(oom_ratio=1.5, oom_min_bump=0)),
        ("", {"memoryAggregationIntervalSeconds": 60}, Tuning(peak_interval=60)),
        ("", {"memoryAggregationIntervalCount": 2}, Tuning(peak_interval_count=2)),
        (
            "",
            {"oomBumpUpRatio": "0.5", "oomMinBumpUp": "-1", "memoryAggregationIntervalSeconds": 0},
            Tuning(),
        ),
        ("", {"oomBumpUpRatio": "1e999"}, Tuning(oom_ratio=10**6)),
        ("--feature-gates=PerVPAConfig=false", {"oomBumpUpRatio": "3"}, Tuning()),
    ],
)
def test_a_vpas_own_settings(gates, policy, expected):
    vpa = convert(objects.vpa("web", policies=[{"containerName": "app", **policy}]), Vpa)
    defaults = flags(gates).recommender_defaults()
    assert defaults.tuning_for(vpa, "app") == expected
    assert defaults.tuning_for(vpa, "other") == Tuning()


def test_the_order_of_prometheus_credentials(tmp_path, monkeypatch):
    authorization = PrometheusSettings.prometheus_authorization
    assert authorization(flags()) is None
    monkeypatch.setenv("PROMETHEUS_USERNAME", "e")
    monkeypatch.setenv("PROMETHEUS_PASSWORD", "f")
    assert authorization(flags("--username=a")) == "Basic ZTpm"
    assert authorization(flags("--username=a --password=b")) == "Basic YTpi"
    assert authorization(flags("--username=a --password=b --prometheus-bearer-token=t")) == "Bearer t"

    path = tmp_path / "token"
    from_file = flags(f"--prometheus-bearer-token=t --prometheus-bearer-token-file={path}")
    with pytest.raises(PrometheusError, match="cannot be read"):
        authorization(from_file)
    path.write_text("filed\n")
    assert authorization(from_file) == "Bearer filed"
    path.write_text("two\nlines\n")
    with pytest.raises(PrometheusError, match="single line"):
        authorization(from_file)
