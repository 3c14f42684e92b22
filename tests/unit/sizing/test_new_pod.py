"""Recommendations, policies and LimitRanges at creation."""

import pytest

from podfit.sandbox import objects
from tests.support.hints import ADAPTIVE, hinted
from tests.support.sizing import (
    OPTIONS,
    applied,
    around,
    born,
    box,
    limit_range,
    pod,
    reasons,
    shape,
    shapes,
    sidecar,
    target,
    vpa,
)
from vpa_core.sizing.create import size_new_pod, size_replacement
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.patch import resource_operations

USUAL = target("250m", "200Mi")
LIMITED = box("100m/150m", "100Mi/200Mi")
REQUESTS_ONLY = {"controlledValues": "RequestsOnly"}


def sized(submitted, autoscaler, *things, options=OPTIONS, **fields):
    return size_new_pod(submitted, autoscaler, around(*things, **fields), options)


ONE_CONTAINER = {
    "the target becomes the request": (box(), vpa(USUAL), "250m 200Mi"),
    "the default mode sizes too": (box(), vpa(USUAL, mode=""), "250m 200Mi"),
    "mode Initial sizes": (box(), vpa(USUAL, mode="Initial"), "250m 200Mi"),
    "mode Off does not": (box(), vpa(USUAL, mode="Off"), "100m 100Mi"),
    "an entry for an absent container is ignored": (box(), vpa(USUAL, target("9", name="x")), "250m 200Mi"),
    "only an absent container is named": (box(), vpa(target("9", name="x")), "100m 100Mi"),
    "no recommendation": (box(), vpa(), "100m 100Mi"),
    "absent requests stay absent": (box(None, None), vpa(), "- -"),
    "absent requests are added": (box(None, None), vpa(USUAL), "250m 200Mi"),
    "equal limits stay equal": (box("100m/100m", "100Mi/100Mi"), vpa(USUAL), "250m/250m 200Mi/200Mi"),
    "ratios are kept": (LIMITED, vpa(USUAL), "250m/375m 200Mi/400Mi"),
    "a zero request has no ratio": (box("0/1", "0/100Mi"), vpa(USUAL), "250m/1 200Mi/200Mi"),
    "a zero limit admits no request": (box("0/0"), vpa(USUAL), "0/0 200Mi"),
    "RequestsOnly leaves limits": (
        box("100m/500m", "100Mi/500Mi"),
        vpa(USUAL, policy=REQUESTS_ONLY),
        "250m/500m 200Mi/500Mi",
    ),
    "RequestsOnly stays Burstable": (LIMITED, vpa(USUAL, policy=REQUESTS_ONLY), "149m/150m 200Mi/200Mi"),
    "maxAllowed": (
        box(),
        vpa(USUAL, policy={"maxAllowed": {"cpu": "233m", "memory": "150Mi"}}),
        "233m 150Mi",
    ),
    "minAllowed": (
        box(),
        vpa(target("50m", "60Mi"), policy={"minAllowed": {"cpu": "90m", "memory": "80Mi"}}),
        "90m 80Mi",
    ),
    "controlledResources": (box(), vpa(USUAL, policy={"controlledResources": ["memory"]}), "100m 200Mi"),
    "container mode Off": (box(), vpa(USUAL, policy={"mode": "Off"}), "100m 100Mi"),
    "maxAllowed beats a higher minAllowed": (
        box(),
        vpa(USUAL, policy={"minAllowed": {"cpu": "2"}, "maxAllowed": {"cpu": "1"}}),
        "1 200Mi",
    ),
    "zero and negative bounds are none": (
        box(),
        vpa(USUAL, policy={"maxAllowed": {"cpu": "0", "memory": "-1Gi"}}),
        "250m 200Mi",
    ),
    "zero and negative targets are ignored": (box(), vpa(target("0", "-5Mi")), "100m 100Mi"),
    "a limit stops at the largest integer": (
        box(None, "1/1Ei"),
        vpa(target(memory="1Gi")),
        f"- 1Gi/{2**63 - 1}",
    ),
    "an adaptive limit covers the upper bound": (
        LIMITED,
        hinted(vpa(target("50m", "200Mi", upperBound={"cpu": "1", "memory": "300Mi"})), ADAPTIVE),
        "50m/1 200Mi/400Mi",
    ),
}


@pytest.mark.parametrize(("container", "autoscaler", "expected"), ONE_CONTAINER.values(), ids=ONE_CONTAINER)
def test_one_container(container, autoscaler, expected):
    assert shapes(sized(pod(container), autoscaler).pod) == expected


def several(cpu, memory, count):
    return [box(cpu, memory, name) for name in "abc"[:count]]


def each(*cpus, memory=None):
    return vpa(*(target(cpu, memory, name) for name, cpu in zip("abc", cpus, strict=False)))


LIMIT_RANGES = {
    "container max caps the limit, in ratio": (
        [LIMITED],
        vpa(USUAL),
        limit_range(max={"cpu": "300m", "memory": "1Gi"}),
        "200m/300m 200Mi/400Mi",
    ),
    "limits that default to the max leave no room": (
        [box()],
        vpa(USUAL, target("1", name="absent")),
        limit_range(max={"cpu": "300m", "memory": "1Gi"}),
        "100m/300m 100Mi/1Gi",
    ),
    "container min raises the request, in ratio": (
        [box("100m/150m", "200Mi/400Mi")],
        vpa(target("250m", "100Mi")),
        limit_range(min={"cpu": "50m", "memory": "250Mi"}),
        "250m/375m 250Mi/500Mi",
    ),
    "a LimitRange beats minAllowed": (
        [LIMITED],
        vpa(USUAL, policy={"minAllowed": {"cpu": "1"}}),
        limit_range(max={"cpu": "300m"}),
        "200m/300m 200Mi/400Mi",
    ),
    "the ratio rule keeps a request near a fixed limit": (
        [box("500m/1")],
        vpa(target("10m"), policy=REQUESTS_ONLY),
        limit_range(maxLimitRequestRatio={"cpu": "4"}),
        "250m/1 100Mi",
    ),
    "the server's ratio of 403 to 100 is above 4.03": (
        [box("403m/403m")],
        vpa(target("10m"), policy=REQUESTS_ONLY),
        limit_range(maxLimitRequestRatio={"cpu": "4.03"}),
        "101m/403m 100Mi",
    ),
    "pod max is shared": (
        several("100m/150m", "100Mi/200Mi", 2),
        each("250m", "250m", memory="200Mi"),
        limit_range("Pod", max={"cpu": "600m", "memory": "1Gi"}),
        "200m/300m 200Mi/400Mi, 200m/300m 200Mi/400Mi",
    ),
    "pod min is shared": (
        several("100m/150m", "200Mi/400Mi", 2),
        each("120m", "120m", memory="100Mi"),
        limit_range("Pod", min={"cpu": "100m", "memory": "500Mi"}),
        "120m/180m 250Mi/500Mi, 120m/180m 250Mi/500Mi",
    ),
    "pod min rounds up": (
        several("1m/1m", None, 3),
        each("4m", "21m", "90m"),
        limit_range("Pod", min={"cpu": "150m"}),
        "6m/6m -, 28m/28m -, 118m/118m -",
    ),
    "pod max rounds down": (
        several("100m/100m", None, 3),
        each("4m", "21m", "90m"),
        limit_range("Pod", max={"cpu": "80m"}),
        "2m/2m -, 14m/14m -, 62m/62m -",
    ),
    "a container with no recommendation is held fixed": (
        [box("100m/100m", "100Mi/100Mi", "a"), box("400m/400m", "600Mi/600Mi", "b")],
        each("400m", memory="600Mi"),
        limit_range("Pod", max={"cpu": "400m", "memory": "1Gi"}),
        "100m/100m 424Mi/424Mi, 400m/400m 600Mi/600Mi",
    ),
    "no container pays for another's growth": (
        several(None, "100Mi/100Mi", 2),
        vpa(target(memory="100Mi", name="a"), target(memory="100Gi", name="b")),
        limit_range("Pod", max={"memory": "300Mi"}),
        "- 100Mi/100Mi, - 200Mi/200Mi",
    ),
    "pod ratio stops a shift to the container with the wider ratio": (
        [box("100m/100m", None, "a"), box("100m/500m", None, "b")],
        each("100m", "1"),
        limit_range("Pod", maxLimitRequestRatio={"cpu": "4"}),
        "100m/100m -, 300m/1500m -",
    ),
    "an adaptive limit stays under the max": (
        [LIMITED],
        hinted(vpa(target("250m", upperBound={"cpu": "9"})), ADAPTIVE),
        limit_range(max={"cpu": "300m"}),
        "200m/300m 100Mi/200Mi",
    ),
}


@pytest.mark.parametrize(
    ("containers", "autoscaler", "rule", "expected"), LIMIT_RANGES.values(), ids=LIMIT_RANGES
)
def test_limit_range(containers, autoscaler, rule, expected):
    sizing = sized(pod(*containers), autoscaler, rule)
    assert shapes(sizing.pod) == expected
    assert "LimitRange" in reasons(sizing)


def test_the_tightest_of_several_limit_ranges_is_named():
    rules = limit_range(max={"cpu": "2"}), limit_range(max={"cpu": "300m"})
    (note,) = sized(pod(LIMITED), vpa(USUAL), *rules).adjustments
    assert note.message == "LimitRange limits (container cpu max 300m) holds app at cpu 200m, not 250m"


def test_only_the_recommended_container_changes():
    assert shapes(sized(pod(box(), box(name="other")), vpa(USUAL)).pod) == "250m 200Mi, 100m 100Mi"


def test_an_init_container_can_meet_the_pod_minimum():
    submitted = pod(box("500m"), initContainers=[box("600m", name="setup")])
    sizing = sized(submitted, vpa(USUAL), limit_range("Pod", min={"cpu": "500m"}))
    assert shapes(sizing.pod) == "250m 200Mi, 600m 100Mi"


def test_a_sidecar_and_the_init_container_after_it_share_the_pod_maximum():
    submitted = pod(box("100m/100m"), initContainers=[sidecar("10m/10m"), box("900m/900m", name="setup")])
    sizing = sized(submitted, vpa(target("200m", name="proxy")), limit_range("Pod", max={"cpu": "1"}))
    assert shape(sizing.pod.sidecars[0].resources) == "100m/100m 10Mi"


@pytest.mark.parametrize(("gate", "proxy", "observed"), [(True, "200m", "app, proxy"), (False, "10m", "app")])
def test_a_native_sidecar_is_sized_and_an_init_container_is_not(gate, proxy, observed):
    submitted = pod(box(), initContainers=[box(name="setup"), sidecar()])
    autoscaler = vpa(target("200m", name="proxy"), target("200m", name="setup"))
    sizing = sized(submitted, autoscaler, options=SizingOptions(native_sidecars=gate))
    assert shapes(sizing.pod) == f"100m 100Mi, 100m 100Mi, {proxy} 10Mi"
    assert sizing.annotations["vpaObservedContainers"] == observed


def test_room_is_left_for_the_sidecar_that_was_injected_into_a_sibling():
    sibling = pod(
        box("100m/100m"), box("300m/300m", name="mesh"), annotations={"vpaObservedContainers": "app"}
    )
    sizing = sized(
        pod(box("100m/100m"), name="web-1"), vpa(target("2")), sibling, limit_range("Pod", max={"cpu": "1"})
    )
    assert shapes(sizing.pod) == "700m/700m 100Mi"


def test_a_second_call_makes_room_for_a_sidecar_injected_since_and_leaves_that_alone():
    rule, autoscaler = limit_range("Pod", max={"cpu": "1"}), vpa(target("2"), target("5m", name="mesh"))
    first = sized(pod(box("100m/100m")), autoscaler, rule)
    injected = pod(box("1/1"), box("300m/300m", name="mesh"), annotations=first.annotations)
    assert shapes(sized(injected, autoscaler, rule).pod) == "700m/700m 100Mi, 300m/300m 100Mi"


def test_annotations_copied_into_an_edited_template_are_not_believed():
    copied = sized(pod(LIMITED), vpa(USUAL, boost=2)).annotations
    sizing = sized(pod(box("1/4"), box(name="new"), annotations=copied), vpa(USUAL))
    assert shapes(sizing.pod) == "250m/4 200Mi, 100m 100Mi"
    assert sizing.annotations["vpaObservedContainers"] == "app, new"


def test_a_request_meets_a_limit_that_is_no_whole_number_of_bytes():
    submitted = pod(box(memory="1Gi/1.1Gi"))
    sizing = sized(submitted, vpa(target(memory="2Gi"), policy=REQUESTS_ONLY))
    assert [operation["value"] for operation in resource_operations(submitted, sizing.pod)] == [
        "1181116006400m"
    ]


def test_the_patch_adds_only_what_differs():
    submitted = pod(box(None, None), box(name="b"), initContainers=[sidecar("10m/20m")])
    autoscaler = vpa(USUAL, target("100m", "1Gi", "b"), target("50m", name="proxy"))
    assert resource_operations(submitted, sized(submitted, autoscaler).pod) == [
        {
            "op": "add",
            "path": "/spec/containers/0/resources/requests",
            "value": {"cpu": "250m", "memory": "200Mi"},
        },
        {"op": "add", "path": "/spec/containers/1/resources/requests/memory", "value": "1Gi"},
        {"op": "add", "path": "/spec/initContainers/0/resources/requests/cpu", "value": "50m"},
        {"op": "add", "path": "/spec/initContainers/0/resources/limits/cpu", "value": "100m"},
    ]
    assert resource_operations(submitted, submitted) == []


def test_other_resources_are_kept():
    container = box() | {"resources": {"requests": {"cpu": "1", "example.com/gpu": "1"}}}
    again = sized(applied(sized(pod(container), vpa(USUAL))), vpa(USUAL)).pod
    assert again.spec.containers[0].resources.requests == {
        "cpu": 250,
        "memory": 200 << 20,
        "example.com/gpu": 1,
    }


POD_LEVEL = {
    "before 1.36 growth stays inside the request": ((1, 34), "300m/1", "200m/400m", "300m/1"),
    "from 1.36 the budget keeps its slack and its ratio": ((1, 36), "300m/600m", "1/2", "1200m/2400m"),
    "a Guaranteed budget stays so": ((1, 36), "300m/300m", "1/2", "2/2"),
    "a container limit stays under the pod's": ((1, 35), "400m/400m", "200m/400m", "400m/400m"),
}


@pytest.mark.parametrize(("version", "budget", "app", "expected"), POD_LEVEL.values(), ids=POD_LEVEL)
def test_pod_level_resources(version, budget, app, expected):
    submitted = pod(box("100m/200m"), box(name="b"), resources=objects.resources(cpu=budget))
    sizing = sized(submitted, vpa(target("1")), server_version=version)
    assert shapes(sizing.pod) == f"{app} 100Mi, 100m 100Mi"
    assert shape(sizing.pod.spec.resources) == f"{expected} -"
    assert reasons(sizing) == ({"PodLevelResources"} if version < (1, 36) else set())


def test_requests_only_keeps_the_pod_level_limit():
    submitted = pod(box(), resources=objects.resources(cpu="100m/500m"))
    sizing = sized(submitted, vpa(target("1"), policy=REQUESTS_ONLY), server_version=(1, 36))
    assert (shapes(sizing.pod), shape(sizing.pod.spec.resources)) == ("499m 100Mi", "499m/500m -")


def test_a_replacement_is_sized_from_the_originals_and_is_not_boosted():
    running_pod = born(pod(LIMITED), vpa(target("25m"), boost=3))
    sizing = size_replacement(running_pod, vpa(target("1"), boost=3), around(running_pod), OPTIONS)
    assert (shapes(sizing.pod), sizing.obstacle) == ("1/1500m 100Mi/200Mi", None)


def test_a_replacement_that_a_newer_limit_range_refuses_at_any_size():
    running_pod = born(pod(box(), initContainers=[box("2/2", name="setup")]), vpa())
    sizing = size_replacement(running_pod, vpa(USUAL), around(limit_range(max={"cpu": "1"})), OPTIONS)
    assert sizing.obstacle.reason == "LimitRange"
