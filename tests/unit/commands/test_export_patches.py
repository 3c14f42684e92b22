"""What an export keeps, and what it says about that."""

import pytest

from podfit.export.patches import Templated, as_created, patch_for
from podfit.sandbox import objects
from tests.support.plans import LIMITS_TOO, NOW, vpa
from tests.unit.commands.assessments import hinted
from vpa_core.api.codec import convert
from vpa_core.api.sizing_context import SizingContext
from vpa_core.kube.kinds import DEPLOYMENT
from vpa_core.state.hints import Hint

LEARNING = Hint(learning_until=int(NOW + 7200))


def exported(autoscaler, container, **spec):
    workload = convert(objects.deployment("web", container, **spec), Templated)
    patch, remarks = patch_for(
        DEPLOYMENT, workload, as_created(workload, SizingContext()), autoscaler, SizingContext(), NOW
    )
    return patch["spec"]["template"]["spec"], remarks


@pytest.mark.parametrize("policies", [(), LIMITS_TOO])
@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (("1", "1Gi"), ("1", "1Gi")),
        (("1/2", "1Gi/2Gi"), ("1/2", "1Gi/2Gi")),
        (("1/1", "1Gi/1Gi"), ("1/1", "1Gi/1Gi")),
        (("/1", "/1Gi"), ("1/1", "1Gi/1Gi")),
        (("100m/200m", "1Gi"), ("200m/400m", "1Gi")),
    ],
)
def test_nothing_is_lowered_while_learning(template, expected, policies):
    container = objects.container(cpu=template[0], memory=template[1])
    spec, remarks = exported(hinted(vpa("Off", policies=policies), LEARNING), container)
    assert spec["containers"][0]["resources"] == objects.resources(*expected)
    assert (
        "app keeps a memory request of 1Gi: nothing is lowered during the learning period "
        "(2h left; the recommended request is 100Mi)"
    ) in remarks


def test_a_pod_level_request_is_not_lowered_while_learning():
    budget = objects.resources("2", "2Gi")
    spec, _ = exported(
        hinted(vpa("Off"), LEARNING), objects.container(cpu=None, memory=None), resources=budget
    )
    assert spec["resources"] == budget


def test_a_heap_keeps_its_limit_and_is_named():
    container = objects.container(memory="2Gi/2Gi", command=["java", "-Xmx1g"])
    spec, (remark,) = exported(vpa("Off"), container)
    assert spec["containers"][0]["resources"] == objects.resources("200m", "1280Mi/1280Mi")
    assert "may fill 1Gi" in remark
