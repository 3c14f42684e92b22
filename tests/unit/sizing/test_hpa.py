"""Conflicts with HPAs, and yielding to them."""

import pytest

from tests.support.sizing import OPTIONS, around, box, pod, running, shapes, target, vpa
from vpa_core.api.codec import convert
from vpa_core.api.neighbours import Hpa
from vpa_core.sizing.create import size_new_pod
from vpa_core.sizing.hpa import hpa_conflicts
from vpa_core.sizing.running_pod import size_running_pod

BOTH = target("1", "1Gi"), target("1", "1Gi", "b")
YIELD = {"podfit/hpa-conflict": "yield"}
MEMORY_ONLY = {"controlledResources": ["memory"]}


def hpa(*metrics):
    return convert({"metadata": {"name": "keda-hpa-web"}, "spec": {"metrics": list(metrics)}}, Hpa)


def on(resource, kind="Utilization", container=None):
    source = {"name": resource, "target": {"type": kind}}
    return {"containerResource": source | {"container": container}} if container else {"resource": source}


CASES = {
    "utilization": (vpa(*BOTH), hpa(on("cpu"), on("memory")), ["cpu", "memory"]),
    "before any recommendation": (vpa(), hpa(on("cpu")), ["cpu"]),
    "of one container": (vpa(*BOTH), hpa(on("cpu", container="b"), on("cpu")), ["cpu"]),
    "an absolute value": (vpa(*BOTH), hpa(on("cpu", "AverageValue")), []),
    "external and custom metrics": (vpa(*BOTH), hpa({"external": {}}, {"pods": {}}, {"object": {}}), []),
    "a resource that is not controlled": (vpa(*BOTH, policy=MEMORY_ONLY), hpa(on("cpu")), []),
    "nor before any recommendation": (vpa(policy=MEMORY_ONLY), hpa(on("cpu")), []),
    "a container in mode Off": (
        vpa(*BOTH, policies=[{"containerName": "b", "mode": "Off"}]),
        hpa(on("cpu", container="b")),
        [],
    ),
    "a VPA in mode Off": (vpa(*BOTH, mode="Off"), hpa(on("cpu")), []),
    "a VPA that yields": (vpa(*BOTH, annotations=YIELD), hpa(on("cpu")), []),
}


@pytest.mark.parametrize(("autoscaler", "scaler", "resources"), CASES.values(), ids=CASES)
def test_conflicts(autoscaler, scaler, resources):
    conflicts = hpa_conflicts(autoscaler, [scaler])
    assert [conflict.resource for conflict in conflicts] == resources
    for conflict in conflicts:
        assert "keda-hpa-web" in conflict.message
        assert "podfit/hpa-conflict=yield" in conflict.message


@pytest.mark.parametrize(
    ("annotations", "metric", "expected"),
    [
        (YIELD, on("cpu"), "100m 1Gi, 100m 1Gi"),
        (YIELD, on("cpu", container="b"), "1 1Gi, 100m 1Gi"),
        (YIELD, on("cpu", "AverageValue"), "1 1Gi, 1 1Gi"),
        ({}, on("cpu"), "1 1Gi, 1 1Gi"),
    ],
)
def test_a_yielded_resource_is_left_alone(annotations, metric, expected):
    submitted, autoscaler = pod(box(), box(name="b")), vpa(*BOTH, annotations=annotations)
    surroundings = around(hpas=[hpa(metric)])
    assert shapes(size_new_pod(submitted, autoscaler, surroundings, OPTIONS).pod) == expected
    assert shapes(size_running_pod(running(submitted), autoscaler, surroundings, OPTIONS).pod) == expected
