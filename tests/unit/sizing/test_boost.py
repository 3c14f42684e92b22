"""Giving a startup boost, and taking it back."""

import pytest
from msgspec.structs import replace

from podfit.sandbox import objects
from tests.support.sizing import (
    OPTIONS,
    applied,
    around,
    born,
    box,
    limit_range,
    node,
    pod,
    reasons,
    running,
    shape,
    shapes,
    sidecar,
    target,
    vpa,
)
from vpa_core.api.meta import Condition
from vpa_core.sizing.create import size_new_pod
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.unboost import boost_duration, boosted_containers, unboost

SMALL = target("100m")
REQUESTS_ONLY = {"controlledValues": "RequestsOnly"}


def own_boost(name, amount, seconds=0, **policy):
    return {"containerName": name, "startupBoost": objects.boost(amount, seconds), **policy}


def ended(boosted, autoscaler, *things, containers=None, **fields):
    containers = containers or boosted_containers(boosted)
    return unboost(boosted, containers, autoscaler, around(*things, **fields), OPTIONS)


THERE_AND_BACK = {
    "a factor": (box("50m"), vpa(SMALL, boost=2), "200m 100Mi", "100m 100Mi"),
    "a quantity": (box("50m"), vpa(SMALL, boost="500m"), "600m 100Mi", "100m 100Mi"),
    "a factor of one": (box(), vpa(boost=1), "100m 100Mi", "100m 100Mi"),
    "mode Off": (box(), vpa(target("3"), mode="Off", boost=2), "200m 100Mi", "100m 100Mi"),
    "no recommendation": (box("100m/150m"), vpa(boost=20), "2/3 100Mi", "100m/150m 100Mi"),
    "Guaranteed": (box("500m/500m", "1Gi/1Gi"), vpa(boost=2), "1/1 1Gi/1Gi", "500m/500m 1Gi/1Gi"),
    "only memory is controlled": (
        box(),
        vpa(target("3", "1Gi"), boost=2, policy={"controlledResources": ["memory"]}),
        "200m 1Gi",
        "100m 1Gi",
    ),
    "past maxAllowed": (
        box(),
        vpa(SMALL, boost=5, policy={"maxAllowed": {"cpu": "80m"}}),
        "400m 100Mi",
        "80m 100Mi",
    ),
    "RequestsOnly stays under the limit": (
        box("100m/200m", "1Gi/1Gi"),
        vpa(boost=2, policy=REQUESTS_ONLY),
        "199m/200m 1Gi/1Gi",
        "100m/200m 1Gi/1Gi",
    ),
    "a container in mode Off with its own boost": (
        box(),
        vpa(target("3"), policies=[own_boost("app", 2, mode="Off")]),
        "200m 100Mi",
        "100m 100Mi",
    ),
}


@pytest.mark.parametrize(
    ("container", "autoscaler", "up", "down"), THERE_AND_BACK.values(), ids=THERE_AND_BACK
)
def test_a_boost_and_its_end(container, autoscaler, up, down):
    boosted = born(pod(container), autoscaler)
    assert (shapes(boosted), boosted_containers(boosted)) == (up, {"app"})
    assert shapes(ended(boosted, autoscaler).pod) == down


RESERVING = node(cpu="3920m", capacity={"cpu": "4"})
WHOLE_CORE = box("1/1", "1Gi/1Gi")
SKIPPED, TRIMMED = {"BoostSkipped"}, {"BoostTrimmed"}
NO_BOOST = {
    "container mode Off": (pod(), vpa(boost=2, policy={"mode": "Off"}), around(), set()),
    "an empty boost": (pod(), vpa(startupBoost={}), around(), set()),
    "an empty boost on the container": (pod(), vpa(boost=2, policy={"startupBoost": {}}), around(), set()),
    "a factor of zero": (pod(), vpa(boost=0), around(), SKIPPED),
    "a negative quantity": (pod(), vpa(boost="-50m"), around(), SKIPPED),
    "an unknown type": (pod(), vpa(startupBoost={"cpu": {"type": "Percent"}}), around(), SKIPPED),
    "nothing to return to": (pod(box(None)), vpa(boost="1"), around(), SKIPPED),
    "its end would restart": (pod(box(restart_for=["cpu"])), vpa(boost=2), around(), SKIPPED),
    "Windows": (pod(os={"name": "windows"}), vpa(boost=2), around(), SKIPPED),
    "a Windows node": (pod(nodeSelector={"kubernetes.io/os": "windows"}), vpa(boost=2), around(), SKIPPED),
    "a server with no resize": (pod(), vpa(boost=2), around(server_version=(1, 32)), SKIPPED),
    "pod-level resources before 1.36": (
        pod(resources=objects.resources("1")),
        vpa(boost=2),
        around(),
        SKIPPED,
    ),
    "Guaranteed under RequestsOnly": (pod(WHOLE_CORE), vpa(boost=2, policy=REQUESTS_ONLY), around(), TRIMMED),
    "a limit at the LimitRange's max": (
        pod(WHOLE_CORE),
        vpa(boost=2),
        around(limit_range(max={"cpu": "1"})),
        TRIMMED,
    ),
    "whole cores that may be pinned": (pod(WHOLE_CORE), vpa(boost=2), around(RESERVING), SKIPPED),
    "a declared static CPU manager": (
        pod(box("500m/500m", "1Gi/1Gi")),
        vpa(boost=2, annotations={"podfit/static-cpu-manager": "true"}),
        around(),
        SKIPPED,
    ),
    "its end would restart a container that inherits the pod's limit": (
        pod(box(), box(name="b", restart_for=["cpu"]), resources=objects.resources("200m/400m")),
        vpa(policies=[own_boost("app", 2)]),
        around(server_version=(1, 36)),
        SKIPPED,
    ),
}


@pytest.mark.parametrize(("submitted", "autoscaler", "context", "why"), NO_BOOST.values(), ids=NO_BOOST)
def test_no_boost(submitted, autoscaler, context, why):
    sizing = size_new_pod(submitted, autoscaler, context, OPTIONS)
    assert (sizing.pod.spec, applied(sizing).is_boosted, reasons(sizing)) == (submitted.spec, False, why)


def test_whole_cores_are_boosted_where_no_cpu_manager_can_be_static():
    declared = vpa(boost=2, annotations={"podfit/static-cpu-manager": "false"})
    assert shapes(born(pod(WHOLE_CORE), declared, around(RESERVING))) == "2/2 1Gi/1Gi"
    assert shapes(born(pod(WHOLE_CORE), vpa(boost=2), around(node()))) == "2/2 1Gi/1Gi"


def test_a_sibling_whose_unboost_is_infeasible_ends_the_boosts():
    submitted, autoscaler = pod(box("500m/500m", "1Gi/1Gi")), vpa(boost=2)
    stuck = ended(born(submitted, autoscaler), autoscaler).pod
    conditions = (Condition("PodResizePending", "True", "Infeasible"),)
    stuck = replace(stuck, status=replace(stuck.status, conditions=conditions))
    assert not born(submitted, autoscaler, around(stuck)).is_boosted


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (SizingOptions(max_cpu_boost=300), "300m/600m"),
        (SizingOptions(max_cpu_boost=50), "100m/200m"),
        (SizingOptions(boost=False), "100m/200m"),
    ],
)
def test_the_flag_caps_a_boost_but_never_below_its_base(options, expected):
    assert shapes(born(pod(box("100m/200m")), vpa(boost=9), options=options)) == f"{expected} 100Mi"


def test_a_pod_maximum_limits_the_boost_and_not_the_other_container():
    submitted, rule = pod(box("100m/100m"), box("300m/300m", name="b")), limit_range("Pod", max={"cpu": "1"})
    boosted = born(submitted, vpa(policies=[own_boost("app", 20)]), around(rule))
    assert (shapes(boosted), boosted_containers(boosted)) == ("700m/700m 100Mi, 300m/300m 100Mi", {"app"})


def test_a_sidecar_is_boosted_only_by_name():
    submitted = pod(box(), initContainers=[sidecar()])
    assert shapes(born(submitted, vpa(boost=2))) == "200m 100Mi, 10m 10Mi"
    assert shapes(born(submitted, vpa(policies=[own_boost("proxy", 3)]))) == "100m 100Mi, 30m 10Mi"


def test_an_ordinary_container_with_a_restart_policy_of_its_own_is_no_sidecar():
    assert shapes(born(pod(box(restartPolicy="Always")), vpa(boost=2))) == "200m 100Mi"


def test_containers_have_their_own_boosts_and_end_them_separately():
    autoscaler = vpa(policies=[own_boost("a", 3, 10), own_boost("b", 2, 60)])
    boosted = born(pod(box("100m", name="a"), box("400m", name="b")), autoscaler)
    assert shapes(boosted) == "300m 100Mi, 800m 100Mi"
    assert [boost_duration(autoscaler, name) for name in "abc"] == [10, 60, 0]
    assert shapes(ended(boosted, autoscaler, containers=["a"]).pod) == "100m 100Mi, 800m 100Mi"


def test_a_duration_falls_back_to_the_vpas_and_is_never_negative():
    untimed = {"containerName": "app", "startupBoost": {"cpu": {"type": "Factor", "factor": 2}}}
    assert boost_duration(vpa(policies=[untimed], startupBoost=objects.boost(2, 30)), "app") == 30
    assert boost_duration(vpa(startupBoost=objects.boost(2, -5)), "app") == 0
    assert boost_duration(None, "app") == 0


def test_the_end_of_a_boost_changes_only_cpu_even_to_a_higher_target():
    boosted = born(pod(box("100m/200m")), vpa(boost=2))
    assert shapes(ended(boosted, vpa(target("1", "1Gi"))).pod) == "1/2 100Mi"
    assert shapes(ended(boosted, vpa(target("1")), node(free={"cpu": "0"})).pod) == "200m/400m 100Mi"


@pytest.mark.parametrize(("cpu", "expected"), [("50m/100m", "50m/100m"), (None, "250m")])
def test_a_boost_ends_after_the_vpa_is_deleted(cpu, expected):
    boosted = born(pod(box(cpu)), vpa(target("250m"), boost=4))
    assert shapes(ended(boosted, None).pod) == f"{expected} 100Mi"


def test_the_limit_comes_down_although_the_policy_became_requests_only():
    boosted = born(pod(box("100m/100m", "1Gi/1Gi")), vpa(boost=4))
    assert shapes(ended(boosted, vpa(policy=REQUESTS_ONLY)).pod) == "100m/100m 1Gi/1Gi"


def test_the_pod_level_budget_goes_up_and_down_with_the_boost():
    boosted = born(
        pod(resources=objects.resources("150m/300m")), vpa(boost=4), around(server_version=(1, 36))
    )
    assert shape(boosted.spec.resources) == "450m/900m -"
    assert shape(ended(boosted, None, server_version=(1, 36)).pod.spec.resources) == "150m/300m -"


def test_a_sidecar_injected_later_can_keep_part_of_the_boost_in_place():
    annotations = size_new_pod(pod(box("100m/100m")), vpa(boost=10), around(), OPTIONS).annotations
    injected = running(pod(box("1/1"), box("100m/1", name="mesh"), annotations=annotations))
    sizing = ended(injected, None, limit_range("Pod", maxLimitRequestRatio={"cpu": "2"}))
    assert (shapes(sizing.pod), sizing.obstacle) == ("800m/800m 100Mi, 100m/1 100Mi", None)


UPSTREAM = {
    "requests and limits": ("1/2", '{"requests":{"cpu":"100m"},"limits":{"cpu":"200m"}}', "100m/200m"),
    "no CPU request to return to": ("500m", '{"requests":{"memory":"1Gi"},"limits":{}}', "1m"),
    "born Burstable from Guaranteed": (
        "999m/1",
        '{"requests":{"cpu":"1","memory":"1Gi"},"limits":{"cpu":"1","memory":"1Gi"}}',
        "999m/1",
    ),
}


@pytest.mark.parametrize(("cpu", "annotation", "expected"), UPSTREAM.values(), ids=UPSTREAM)
def test_a_boost_that_upstream_gave_ends(cpu, annotation, expected):
    boosted = running(pod(box(cpu, "1Gi/1Gi"), annotations={"vpaCpuStartupBoost/app": annotation}))
    sizing = ended(boosted, vpa())
    assert (shapes(sizing.pod), sizing.obstacle) == (f"{expected} 1Gi/1Gi", None)


@pytest.mark.parametrize(
    "annotation",
    ["", "{", "[]", '{"requests":{"cpu":"fast"}}', '{"requests":{"cpu":"-1"}}', "[" * 100_000],
    ids=lambda text: text[:30],
)
def test_a_malformed_annotation_ends_at_the_recommendation_or_leaves_the_pod(annotation):
    boosted = running(pod(box("1/2"), annotations={"vpaCpuStartupBoost/app": annotation}))
    for autoscaler, expected in ((vpa(SMALL), "100m/2 100Mi"), (None, "1/2 100Mi")):
        sizing = ended(boosted, autoscaler)
        assert (shapes(sizing.pod), reasons(sizing)) == (expected, {"MalformedAnnotation"})
