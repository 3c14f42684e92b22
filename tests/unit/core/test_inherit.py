"""Settings from the cluster, the Namespace, the workload and the VPA."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podfit.explain.settings import origins
from recommender.policy import Defaults
from tests.support import plans
from tests.support.levels import with_levels
from tests.support.sizing import born, box, pod, shapes, target, vpa
from vpa_core.api.levels import Reach
from vpa_core.policy.fields import FIELDS
from vpa_core.policy.inherit import inheriting
from vpa_core.policy.resolve import EffectivePolicy, resolve
from vpa_core.policy.settings import mistakes_in
from vpa_core.sizing.unboost import boost_duration


@given(st.tuples(*(st.sampled_from([None, "soon", f"{rank}s"]) for rank in range(1, 5))))
def test_the_narrowest_valid_value_wins_and_each_wrong_one_is_named(texts):
    levels = {
        reach.value: {"learning_period": text} for reach, text in zip(Reach, texts, strict=True) if text
    }
    own = with_levels(vpa(), **levels)
    valid = [int(text[0]) for text in texts if text not in (None, "soon")]
    assert resolve(own, EffectivePolicy(learning_period=99)).learning_period == (valid or [99])[-1]
    assert len({mistake.holder for mistake in mistakes_in(own)}) == texts.count("soon")


@pytest.mark.parametrize(
    ("levels", "options", "size"),
    [
        ({"cluster": {"max_cpu": "300m", "min_memory": "1Gi"}}, {}, "300m 1Gi"),
        ({"cluster": {"max_cpu": "300m"}, "workload": {"max_cpu": "none"}}, {}, "500m 200Mi"),
        ({"cluster": {"max_cpu": "300m"}, "namespace": {"max_cpu": "lots"}}, {}, "300m 200Mi"),
        ({"cluster": {"max_cpu": "300m"}, "namespace": {"min_cpu": "1"}}, {}, "1 200Mi"),
        ({"cluster": {"min_cpu": "1"}, "namespace": {"max_cpu": "300m"}}, {}, "300m 200Mi"),
        ({"vpa": {"max_cpu": "300m"}}, {"policy": {"maxAllowed": {"cpu": "400m"}}}, "400m 200Mi"),
        ({"namespace": {"max_cpu": "300m"}}, {"policy": {"minAllowed": {"cpu": "2"}}}, "2 200Mi"),
        (
            {"namespace": {"max_cpu": "300m"}},
            {"policies": [{"containerName": "app", "maxAllowed": {"memory": "150Mi"}}]},
            "300m 150Mi",
        ),
        ({"namespace": {"controlled_resources": "memory"}}, {}, "100m 200Mi"),
        (
            {"namespace": {"controlled_resources": "memory"}},
            {"policy": {"controlledResources": ["cpu"]}},
            "500m 100Mi",
        ),
        ({"cluster": {"startup_boost": "3x"}}, {}, "1500m 200Mi"),
        ({"cluster": {"startup_boost": "3x"}, "namespace": {"startup_boost": "+100m"}}, {}, "600m 200Mi"),
        ({"cluster": {"startup_boost": "3x"}, "vpa": {"startup_boost": "none"}}, {}, "500m 200Mi"),
        ({"cluster": {"startup_boost": "3x"}}, {"boost": 2}, "1 200Mi"),
        ({"namespace": {"startup_boost": "3x"}}, {"mode": "Off"}, "100m 100Mi"),
        ({"workload": {"startup_boost": "3x"}}, {"mode": "Off"}, "300m 100Mi"),
    ],
)
def test_settings_fill_what_the_spec_leaves_unset(levels, options, size):
    written = vpa(target("500m", "200Mi"), **options)
    own = with_levels(written, **levels)
    assert shapes(born(pod(box()), own)) == size
    assert inheriting(own, own.inherited) == own
    assert own.as_written.spec == written.spec


def test_a_setting_that_is_taken_away_leaves_nothing_behind():
    written = vpa()
    own = with_levels(written, namespace={"max_cpu": "1", "startup_boost": "2x for 1m30s"})
    assert boost_duration(own, "app") == 90
    assert inheriting(own, ()) == written


@pytest.mark.parametrize(
    ("key", "text", "why"),
    [
        ("max_memory", "512m", "is a unit such as Mi missing"),
        ("max_cpu", "-1", "out of range"),
        ("max_cpu", "two", "not a quantity"),
        ("controlled_resources", "", "must be cpu, memory or cpu,memory"),
        ("startup_boost", "3", "such as 3x"),
        ("startup_boost", "0x", "is no boost"),
        ("startup_boost", "2x for 99h", "the most is 24h"),
        ("cpu_percentile", "99", "such as p99 or 0.99"),
        ("learning_perod", "7d", "did you mean podfit/learning-period?"),
    ],
)
def test_a_wrong_value_names_the_object_and_the_key(key, text, why):
    (mistake,) = mistakes_in(with_levels(vpa(), namespace={key: text}))
    assert str(mistake).startswith(f"Ignoring podfit/{key.replace('_', '-')} on the namespace: ")
    assert why in mistake.why


@given(st.sampled_from(sorted(FIELDS)), st.text("0123456789.+-xpe, forMimsh", max_size=12))
def test_no_value_stops_a_pod_from_being_sized(key, text):
    own = with_levels(vpa(target("500m", "200Mi")), namespace={key.removeprefix("podfit/"): text})
    assert born(pod(box()), own).spec.containers[0].resources.requests["cpu"] > 0


def test_a_target_percentile_stays_within_its_bounds():
    own = with_levels(vpa(), namespace={"memory_percentile": "0.3"}, vpa={"cpu_percentile": "p99.9"})
    tuning = Defaults().rules(own, ["app"])["app"].tuning
    found = [
        (t.lower_percentile, t.target_percentile, t.upper_percentile) for t in (tuning.cpu, tuning.memory)
    ]
    assert found == [(0.5, 0.999, 0.999), (0.3, 0.3, 0.95)]


def test_explain_says_where_the_spec_wins():
    written = vpa(mode="Off", policies=[{"containerName": "app", "maxAllowed": {"cpu": "1"}}])
    own = with_levels(written, cluster={"max_cpu": "2", "min_cpu": "1m"}, namespace={"startup_boost": "2x"})
    assert [(origin.key, origin.level, origin.remark) for origin in origins(own)] == [
        ("podfit/max-cpu", "cluster", "the VPA's own container policy wins for app"),
        ("podfit/min-cpu", "cluster", ""),
        ("podfit/startup-boost", "namespace", "not inherited in mode Off"),
    ]


@pytest.mark.parametrize(
    ("wider", "outcome"), [("Mon 11:00-13:00", "Evict"), ("never", "OutsideDisruptionWindow")]
)
def test_a_wrong_window_falls_back_only_to_a_valid_one(wider, outcome):
    own = with_levels(
        plans.vpa("Recreate"), namespace={"disruption_windows": wider}, vpa={"disruption_windows": "whenever"}
    )
    assert plans.outcomes(plans.plan(own, plans.pod(), plans.settled()))["a"] == outcome
