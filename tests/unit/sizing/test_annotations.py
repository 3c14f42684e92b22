"""Frozen samples. Pods outlive releases, so these must be written and read the same way for good."""

import pytest

from podfit.sandbox import objects
from tests.support.sizing import OPTIONS, around, box, pod, running, shape, shapes, sidecar, target, vpa
from vpa_core.sizing.create import size_new_pod
from vpa_core.sizing.originals import as_submitted
from vpa_core.sizing.result import was_left_unsized
from vpa_core.sizing.running_pod import size_running_pod
from vpa_core.sizing.unboost import unboost
from vpa_core.state.adjustments import format_adjustments, read_adjustments
from vpa_core.state.originals import is_sized_already

SAMPLE = {
    "vpaCpuStartupBoost/app": '{"requests":{"cpu":"100m","memory":"100Mi"},"limits":{"memory":"200Mi"}}',
    "vpaCpuStartupBoost/bare": '{"requests":{},"limits":{}}',
    "vpaUpdates": (
        "Pod resources updated by web: container 0: cpu request, memory request, memory limit; "
        "container 1: cpu request; init container 0: cpu request"
    ),
    "vpaObservedContainers": "app, bare, proxy",
    "podfit/original-resources": (
        '{"containers":{"app":{"requests":{"cpu":"100m","memory":"100Mi"},"limits":{"memory":"200Mi"}},'
        '"bare":{},"proxy":{"requests":{"cpu":"10m","memory":"10Mi"}}},"pod":{"requests":{"cpu":"2"}},'
        '"nodeName":"node-a","unboosted":{"bare":{"cpu":"30m"}},"given":2957464357}'
    ),
}
CONTEXT = around(server_version=(1, 36))


def sample_pod(app, bare, proxy, **options):
    spec = {"initContainers": [sidecar(proxy)], "resources": objects.resources("2"), "nodeName": "node-a"}
    return pod(app, box(bare, None, "bare"), **spec, **options)


def test_the_annotations_are_written_as_ever():
    autoscaler = vpa(
        target("250m", "200Mi"), target("30m", name="bare"), target("20m", name="proxy"), boost=2
    )
    submitted = sample_pod(box(memory="100Mi/200Mi"), None, "10m")
    assert size_new_pod(submitted, autoscaler, CONTEXT, OPTIONS).annotations == SAMPLE


def test_the_annotations_are_read_as_ever():
    stored = sample_pod(box("500m", "200Mi/400Mi"), "60m", "20m", annotations=SAMPLE)
    assert is_sized_already(stored)
    assert shapes(as_submitted(stored)) == "100m 100Mi/200Mi, - -, 10m 10Mi"
    assert shape(as_submitted(stored).spec.resources) == "2 -"
    ended = unboost(running(stored), ["app", "bare"], None, CONTEXT, OPTIONS).pod
    assert shapes(ended) == "100m 200Mi/400Mi, 30m -, 20m 10Mi"


def test_adjustments_are_read_and_written_as_ever():
    text = '[{"reason":"LimitRange","message":"too large"},{"reason":"SizeRefused","message":"not created"}]'
    stored = pod(box("100m"), annotations={"podfit/trims": text})
    assert was_left_unsized(stored)
    assert format_adjustments(read_adjustments(stored)) == text
    assert read_adjustments(pod(box("100m"), annotations={"podfit/trims": "[1]"})) == []


def test_a_pod_older_than_podfit_gets_its_originals_before_its_first_resize():
    old = running(pod(box("100m/150m", None)))
    originals = '{"containers":{"app":{"requests":{"cpu":"100m"},"limits":{"cpu":"150m"}}}}'
    sizing = size_running_pod(old, vpa(target("1")), around(), OPTIONS)
    assert sizing.annotations == {"podfit/original-resources": originals}
    assert size_running_pod(old, vpa(), around(), OPTIONS).annotations == {}


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "null",
        '{"containers":{"app":{"requests":{"cpu":"lots"}}}}',
        '{"containers":{"app":{"requests":{"cpu":"2"},"limits":{"cpu":"1"}}}}',
        '{"containers":{"app":{"limits":{"cpu":"-1"}}}}',
    ],
)
def test_malformed_originals_are_replaced_by_the_spec(text):
    view = running(pod(box("100m/150m"), annotations={"podfit/original-resources": text}))
    sizing = size_running_pod(view, vpa(target("1")), around(), OPTIONS)
    assert shapes(sizing.pod) == "1/1500m 100Mi"
    assert '"150m"' in sizing.annotations["podfit/original-resources"]
