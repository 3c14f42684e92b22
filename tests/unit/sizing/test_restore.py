"""How far a resize takes a pod back to its submitted size."""

import pytest

from tests.support.plans import pod, sizes_record
from tests.support.sizing import shapes
from vpa_core.api.sizing_context import SizingContext
from vpa_core.sizing.restore import restoration, without_growth


def sized(now, own, **options):
    def size(text):
        return {
            r: None if part == "-" else part for r, part in zip(("cpu", "memory"), text.split(), strict=True)
        }

    return pod(**size(now), annotations={"podfit/original-resources": sizes_record(**size(own))}, **options)


@pytest.mark.parametrize(
    ("the_pod", "goal", "obstacle"),
    [
        (sized("50m/1 60Mi/60Mi", "1/2 1Gi/1Gi"), "1/2 1Gi/1Gi", ""),
        (sized("2/2 2Gi/2Gi", "1/1 1Gi/1Gi"), "1/1 1Gi/1Gi", ""),
        (sized("50m 2Gi/2Gi", "1 550Mi/550Mi"), "1 2Gi/2Gi", "uses 500Mi, and could be killed"),
        (sized("50m 60Mi", "1 1Gi", restart_for=["memory"]), "1 60Mi", "would restart it"),
        (sized("50m 60Mi", "1 1Gi", restart_for=["memory"], nodeName=""), "1 1Gi", ""),
        (sized("50m 60Mi", "- 1Gi"), "50m 1Gi", "came with no cpu request"),
        (sized("50m 60Mi", "- -"), "50m 60Mi", "came with no cpu request"),
        (sized("50m/1 1Gi/1Gi", "1/1 1Gi/1Gi"), "50m/1 1Gi/1Gi", "Burstable pod into a Guaranteed"),
        (sized("50m 60Mi", "1 1Gi", os={"name": "windows"}), "50m 60Mi", "Windows"),
        (pod(annotations={"vpaUpdates": "by upstream"}), "100m 100Mi", "kept no record"),
    ],
)
def test_restoration(the_pod, goal, obstacle):
    found = restoration(the_pod, SizingContext(), {"app": 500 * 2**20})
    assert shapes(found.goal) == goal
    assert obstacle in found.obstacles[0] if obstacle else not found.obstacles


def test_kubernetes_1_33_keeps_a_raised_memory_limit():
    found = restoration(sized("50m 2Gi/2Gi", "1 1Gi/1Gi"), SizingContext(server_version=(1, 33)), {})
    assert (shapes(found.goal), len(found.obstacles)) == ("1 2Gi/2Gi", 1)


@pytest.mark.parametrize(
    ("now", "own", "goal"),
    [
        ("300/600 60Mi", "1/2 1Gi", "1/2 60Mi"),
        ("300/300 9Gi/9Gi", "1/1 1Gi/1Gi", "1/1 1Gi/1Gi"),
        ("300 9Gi", "- -", "1m 1Mi"),
        ("50m 60Mi", "1 1Gi", "50m 60Mi"),
    ],
)
def test_only_growth_is_taken_from_a_pending_pod(now, own, goal):
    assert shapes(without_growth(sized(now, own, nodeName=""), SizingContext())) == goal
