"""The settings that say how a limit follows its request, and how high it may go."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.levels import with_levels
from tests.support.sizing import (
    MIB,
    OPTIONS,
    around,
    born,
    box,
    limit_range,
    pod,
    quota,
    reasons,
    running,
    shapes,
    target,
    vpa,
)
from vpa_core.sizing.create import size_new_pod, size_replacement
from vpa_core.sizing.running_pod import size_running_pod
from vpa_core.sizing.unboost import unboost

BURSTABLE, GUARANTEED = ("200m/400m", "200Mi/400Mi"), ("200m/200m", "200Mi/200Mi")
SMALL, LARGE = ("100m", "100Mi"), ("600m", "600Mi")
NONE = {"cpu_limit": "none"}


def ruled(wanted, settings, **options):
    return with_levels(vpa(target(*wanted), **options), namespace=settings)


@pytest.mark.parametrize(
    ("submitted", "wanted", "settings", "size"),
    [
        (BURSTABLE, SMALL, {"cpu_limit": "ratio"}, "100m/200m 100Mi/400Mi"),
        (BURSTABLE, SMALL, {"memory_limit": "ratio"}, "100m/400m 100Mi/200Mi"),
        (BURSTABLE, LARGE, {"cpu_limit": "keep"}, "400m/400m 600Mi/1200Mi"),
        (BURSTABLE, LARGE, {"memory_limit": "raise-only"}, "600m/1200m 600Mi/1200Mi"),
        (("200m", "200Mi/200Mi"), SMALL, {}, "100m 100Mi/100Mi"),
        (("200m", "200Mi/200Mi"), SMALL, {"memory_limit": "raise-only"}, "100m 100Mi/200Mi"),
        (GUARANTEED, SMALL, {"memory_limit": "raise-only"}, "200m/200m 200Mi/200Mi"),
        (BURSTABLE, LARGE, {"max_cpu_limit": "1", "max_memory_limit": "500Mi"}, "600m/1 500Mi/500Mi"),
        (BURSTABLE, LARGE, {"max_cpu_limit": "100m"}, "400m/400m 600Mi/1200Mi"),
        (GUARANTEED, LARGE, {"max_memory_limit": "300Mi"}, "600m/600m 300Mi/300Mi"),
        (("200m", "200Mi"), LARGE, {"max_memory_limit": "300Mi"}, "600m 600Mi"),
    ],
)
def test_new_and_running_pods_get_the_same_limits(submitted, wanted, settings, size):
    template, own = pod(box(*submitted)), ruled(wanted, settings)
    assert shapes(size_running_pod(running(template), own, around(), OPTIONS).pod) == size
    assert shapes(size_replacement(running(template), own, around(), OPTIONS).pod) == size


def test_controlled_values_win_over_a_rule():
    own = ruled(LARGE, NONE | {"memory_limit": "ratio"}, policy={"controlledValues": "RequestsOnly"})
    assert shapes(born(pod(box("200m/1", "200Mi/1Gi")), own)) == "600m/1 600Mi/1Gi"


@given(
    st.integers(1, 4000),
    st.integers(1, 4000),
    st.sampled_from(["auto", "ratio", "raise-only"]),
    st.booleans(),
    st.sampled_from([BURSTABLE, GUARANTEED]),
)
def test_neither_a_boost_nor_a_kill_takes_a_limit_past_its_ceiling(wanted, ceiling, rule, killed, submitted):
    settings = {
        "max_cpu_limit": f"{ceiling}m",
        "max_memory_limit": f"{ceiling}Mi",
        "cpu_limit": rule,
        "memory_limit": rule,
    }
    own, template = ruled((f"{wanted}m", f"{wanted}Mi"), settings, boost=5), pod(box(*submitted))
    names = ["app"] * killed
    resized = size_running_pod(running(template, killed=names), own, around(), OPTIONS, oom_killed=names).pod
    before = template.spec.containers[0].resources.limits
    for sized in (born(template, own), resized):
        limits = sized.spec.containers[0].resources.limits
        assert limits["cpu"] <= max(ceiling, before["cpu"])
        assert limits["memory"] <= max(ceiling * MIB, before["memory"])


def test_only_a_new_pod_loses_its_cpu_limit_and_it_stays_without():
    template, own = pod(box(*BURSTABLE)), ruled(SMALL, NONE, boost=3)
    assert shapes(size_running_pod(running(template), own, around(), OPTIONS).pod) == "100m/400m 100Mi/400Mi"
    new = born(template, own)
    assert shapes(new) == "300m 100Mi/400Mi"
    assert shapes(size_new_pod(new, own, around(), OPTIONS).pod) == shapes(new)
    assert shapes(unboost(new, ["app"], own, around(), OPTIONS).pod) == "100m 100Mi/400Mi"


@pytest.mark.parametrize(
    ("container", "context"),
    [
        (box(*GUARANTEED), around()),
        (box(*BURSTABLE), around(limit_range(default={"cpu": "50m"}))),
        (box(*BURSTABLE), around(quota({"limits.cpu": "10"}))),
        (
            box(
                *BURSTABLE, env=[{"name": "N", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}]
            ),
            around(),
        ),
    ],
    ids=["Guaranteed", "LimitRange", "quota", "read by the process"],
)
def test_a_cpu_limit_that_is_needed_stays(container, context):
    sizing = size_new_pod(pod(container), ruled(("200m", "200Mi"), NONE), context, OPTIONS)
    assert sizing.pod.spec.containers[0].resources == pod(container).spec.containers[0].resources
    assert reasons(sizing) == {"CPULimitKept"}


@pytest.mark.parametrize(("settings", "mode"), [(NONE, "Off"), (NONE | {"paused": "true"}, "InPlace")])
def test_no_limit_is_removed_where_podfit_does_not_act(settings, mode):
    assert shapes(born(pod(box(*BURSTABLE)), ruled(SMALL, settings, mode=mode))) == "200m/400m 200Mi/400Mi"
