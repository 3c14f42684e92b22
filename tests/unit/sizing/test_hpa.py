"""The requests that suit an HPA, and conflicts with one."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.hpas import SETTING, hpa, hpa_view, loaded, metric, scaled_object, trigger
from tests.support.sizing import MIB, OPTIONS, around, born, box, pod, running, shapes, sidecar, target, vpa
from vpa_core.api.codec import convert
from vpa_core.api.keda import ScaledObject, with_scaled_objects
from vpa_core.api.neighbours import Hpa
from vpa_core.sizing.create import size_new_pod
from vpa_core.sizing.hpa import hpa_conflicts, scaled_metrics, scaled_on
from vpa_core.sizing.running_pod import size_running_pod
from vpa_core.state.hints import Hint
from vpa_core.state.loads import Load

BOTH = target("1", "1Gi"), target("1", "1Gi", "b")
REPORT, YIELD = {SETTING: "report"}, {SETTING: "yield"}
MEMORY_ONLY = {"controlledResources": ["memory"]}


def reporting(*entries, **options):
    return vpa(*entries, annotations=REPORT, **options)


CONFLICTS = {
    "utilization": (reporting(*BOTH), [metric("cpu"), metric("memory")], ["cpu", "memory"]),
    "before any recommendation": (reporting(), [metric()], ["cpu"]),
    "of one container": (reporting(*BOTH), [metric(container="b"), metric()], ["cpu"]),
    "an absolute value": (reporting(*BOTH), [metric(target="1")], []),
    "external and custom metrics": (reporting(*BOTH), [{"external": {}}, {"pods": {}}, {"object": {}}], []),
    "a resource that is not controlled": (reporting(*BOTH, policy=MEMORY_ONLY), [metric()], []),
    "nor before any recommendation": (reporting(policy=MEMORY_ONLY), [metric()], []),
    "a container in mode Off": (
        reporting(*BOTH, policies=[{"containerName": "b", "mode": "Off"}]),
        [metric(container="b")],
        [],
    ),
    "a VPA in mode Off": (reporting(*BOTH, mode="Off"), [metric()], []),
    "a VPA that yields": (vpa(*BOTH, annotations=YIELD), [metric()], []),
    "the default": (vpa(*BOTH), [metric()], []),
}


@pytest.mark.parametrize(("autoscaler", "metrics", "resources"), CONFLICTS.values(), ids=CONFLICTS)
def test_conflicts(autoscaler, metrics, resources):
    conflicts = hpa_conflicts(autoscaler, [hpa_view(*metrics)])
    assert [conflict.resource for conflict in conflicts] == resources
    for conflict in conflicts:
        assert "HorizontalPodAutoscaler web" in conflict.message
        assert "podfit/hpa-conflict=report" in conflict.message


def sized(submitted, autoscaler, *metrics):
    """Once it is the same for a new pod and a running one."""
    surroundings = around(hpas=[hpa_view(*metrics)] if metrics else [])
    new = shapes(size_new_pod(submitted, autoscaler, surroundings, OPTIONS).pod)
    assert shapes(size_running_pod(running(submitted), autoscaler, surroundings, OPTIONS).pod) == new
    return new


@pytest.mark.parametrize(
    ("annotations", "scaled", "expected"),
    [
        (YIELD, metric(), "100m 1Gi, 100m 1Gi"),
        (YIELD, metric(container="b"), "1 1Gi, 100m 1Gi"),
        (YIELD, metric(target="1"), "1 1Gi, 1 1Gi"),
        ({}, metric(), "100m 1Gi, 100m 1Gi"),
        (REPORT, metric(), "1 1Gi, 1 1Gi"),
    ],
)
def test_with_no_load_measured_only_report_follows_the_recommendation(annotations, scaled, expected):
    assert sized(pod(box(), box(name="b")), vpa(*BOTH, annotations=annotations), scaled) == expected


APP = target("60m", "200Mi")
MESH = target("90m", name="proxy")
IDLE, BUSY, FULL = Load("cpu", enough=60), Load("cpu", enough=900), Load("cpu", enough=900, needed=600)
ONE, TWO = pod(box("400m")), pod(box("1"), initContainers=[sidecar("100m")])

REQUESTS = {
    "at minReplicas": (ONE, loaded(vpa(APP), IDLE), [metric()], "120m 200Mi"),
    "under a higher target": (ONE, loaded(vpa(APP), IDLE), [metric(target=75)], "80m 200Mi"),
    "never below the recommendation": (ONE, loaded(vpa(APP), IDLE), [metric(target=300)], "60m 200Mi"),
    "in between": (ONE, loaded(vpa(APP), BUSY), [metric()], "400m 200Mi"),
    "whatever is recommended": (ONE, loaded(vpa(target("2")), BUSY), [metric()], "400m 100Mi"),
    "at maxReplicas": (pod(box("400m/800m")), loaded(vpa(APP), FULL), [metric()], "1200m/2400m 200Mi"),
    "a busy loop": (pod(box("10m")), loaded(vpa(APP), FULL), [metric()], "100m 200Mi"),
    "up to maxAllowed": (
        pod(box("10m")),
        loaded(vpa(APP, policy={"maxAllowed": {"cpu": "1"}}), FULL),
        [metric()],
        "1 200Mi",
    ),
    "down to minAllowed": (
        ONE,
        loaded(vpa(APP, policy={"minAllowed": {"cpu": "300m"}}), IDLE),
        [metric()],
        "300m 200Mi",
    ),
    "while learning": (ONE, loaded(vpa(APP), IDLE, hint=Hint(learning_until=1)), [metric()], "400m 200Mi"),
    "yield": (ONE, loaded(vpa(APP, annotations=YIELD), IDLE), [metric()], "400m 200Mi"),
    "an HPA that has just gone": (ONE, loaded(vpa(APP), IDLE), [], "400m 200Mi"),
    "a sidecar keeps what it needs": (
        TWO,
        loaded(vpa(APP, MESH), Load("cpu", enough=150)),
        [metric()],
        "209m 200Mi, 92m 10Mi",
    ),
    "a sidecar that is not sized still counts": (
        TWO,
        loaded(vpa(APP), Load("cpu", enough=150)),
        [metric()],
        "200m 200Mi, 100m 10Mi",
    ),
    "a metric of one container": (
        TWO,
        loaded(vpa(APP, MESH), Load("cpu", "app", enough=150)),
        [metric(container="app")],
        "300m 200Mi, 90m 10Mi",
    ),
    "of two metrics the larger request wins": (
        ONE,
        loaded(vpa(APP), IDLE, Load("cpu", "app", enough=60)),
        [metric(), metric(target=20, container="app")],
        "300m 200Mi",
    ),
    "memory": (
        pod(box(memory="2Gi")),
        loaded(vpa(APP), Load("memory", enough=400 * MIB)),
        [metric("memory", 80)],
        "60m 500Mi",
    ),
    "memory that outgrows its limit": (
        pod(box(memory="100Mi/150Mi")),
        loaded(vpa(APP), Load("memory", enough=900 * MIB)),
        [metric("memory", 80)],
        "60m 100Mi/200Mi",
    ),
    "also before any pod has been Ready": (
        pod(box(memory="100Mi/150Mi")),
        vpa(APP),
        [metric("memory", 80)],
        "60m 100Mi/200Mi",
    ),
    "and where only a new pod can have more": (
        pod(box(memory="100Mi/150Mi")),
        loaded(vpa(APP, mode="Recreate"), Load("memory", enough=900 * MIB)),
        [metric("memory", 80)],
        "60m 200Mi/300Mi",
    ),
    "a missing request would blind the HPA": (pod(box(None)), vpa(APP), [metric()], "120m 200Mi"),
    "the HPA reads a pod-level request": (
        pod(box("400m"), resources={"requests": {"cpu": "1"}}),
        loaded(vpa(target("60m")), IDLE),
        [metric()],
        "400m 100Mi",
    ),
}


@pytest.mark.parametrize(("submitted", "autoscaler", "metrics", "expected"), REQUESTS.values(), ids=REQUESTS)
def test_requests(submitted, autoscaler, metrics, expected):
    assert sized(submitted, autoscaler, *metrics) == expected


def test_a_shrink_is_taken_back_when_the_peak_returns():
    surroundings = around(hpas=[hpa_view()])
    small = born(ONE, loaded(vpa(APP), IDLE), surroundings)
    assert shapes(size_running_pod(small, loaded(vpa(APP), BUSY), surroundings, OPTIONS).pod) == "400m 200Mi"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    requests=st.tuples(st.integers(1, 4000), st.integers(1, 500)),
    needs=st.tuples(st.integers(1, 4000), st.integers(1, 500)),
    percent=st.integers(5, 200),
    enough=st.integers(1, 4000),
)
def test_a_shrink_never_takes_the_set_point_below_the_peak(requests, needs, percent, enough):
    submitted = pod(box(f"{requests[0]}m"), initContainers=[sidecar(f"{requests[1]}m")])
    autoscaler = vpa(target(f"{needs[0]}m"), target(f"{needs[1]}m", name="proxy"))
    surroundings = around(hpas=[hpa_view(metric(target=percent))])
    after = born(submitted, loaded(autoscaler, Load("cpu", enough=enough)), surroundings)
    got = [container.resources.requests["cpu"] for container in after.long_running]
    assert sum(got) * percent >= min(enough * 100, sum(requests) * percent)
    assert all(min(was, need) <= now <= was for was, need, now in zip(requests, needs, got, strict=True))


def test_a_paused_scaled_object_stands_in_for_its_hpa():
    older = {"type": "memory", "metadata": {"type": "Utilization", "value": "70", "containerName": "app"}}
    unreadable = trigger("cpu", "lots", containerName="b")
    scaled = convert(scaled_object({"type": "cron"}, trigger(value="60"), older, unreadable), ScaledObject)
    paused = with_scaled_objects([], [scaled])
    assert scaled_on(paused) == {("", "cpu"), ("app", "memory")}

    made = hpa(metric(target=40))
    made["metadata"]["ownerReferences"] = [{"kind": "ScaledObject", "name": "web", "controller": True}]
    lagging = scaled_metrics(with_scaled_objects([convert(made, Hpa)], [scaled]))
    assert [(str(m.hpa), m.target) for m in lagging] == [("ScaledObject web", 40), ("ScaledObject web", 70)]
