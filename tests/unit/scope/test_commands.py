"""The setting, and what `status` and `explain` say about it."""

import pytest

from podfit.explain import prose
from podfit.explain.explanation import derive, explain
from podfit.status import table
from podfit.status.figures import summarize
from recommender.history.tuning import Rules
from tests.support import plans
from tests.support.sizing import target, vpa
from tests.unit.commands.assessments import planned
from tests.unit.scope.test_sizing import MI, SHARDS, member, scoped
from vpa_core.policy.fields import SCOPE


@pytest.mark.parametrize(
    ("text", "scope"), [(" Pod", "pod"), ("workload", "workload"), ("example.com/Pool", "example.com/Pool")]
)
def test_a_scope_is_a_word_or_a_label(text, scope):
    assert SCOPE.read(text) == scope


@pytest.mark.parametrize("text", ["", "each pod", "pool=a", "a/b/c", "/pool", "x" * 64, "Example.com/pool"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="workload, pod or the key of a node label"):
        SCOPE.read(text)


def shown(autoscaler, pods, millicores=()):
    usage = {p.key: {"app": {"cpu": n, "memory": 800 * MI}} for p, n in zip(pods, millicores, strict=False)}
    status = summarize([planned(autoscaler, *pods)], usage, {}, [], plans.NOW)
    return "\n".join(line.plain for line in table.lines(status, with_namespaces=False))


def test_status_and_explain_show_the_spread():
    autoscaler, pods = scoped(SHARDS), [member(n) for n in (0, 1, 9)]
    spread = "100m to 1500m, median 1; 2 pods sized apart"
    assert f"web/app has CPU targets of {spread}." in shown(autoscaler, pods)
    assessment = planned(autoscaler, *pods)
    explanation = explain(assessment, derive(assessment, {}, {"app": Rules()}), [], plans.NOW)
    lines = "\n".join(line.plain for line in prose.lines(explanation))
    assert spread in lines
    assert "app has its own target: cpu 100m, memory 300Mi" in lines
    assert "version" not in lines


@pytest.mark.parametrize(
    ("pods", "millicores", "annotations", "would_gain"),
    [
        ([member(n) for n in range(3)], (900, 50, 50), {}, True),
        ([member(n) for n in range(3)], (900, 800, 850), {}, False),
        ([member(n) for n in range(3)], (90, 5, 5), {}, False),
        ([member(n) for n in range(3)], (), {}, False),
        ([member(n) for n in range(3)], (900, 50, 50), {"podfit/scope": "pod"}, False),
        ([member(n, cpu="1/1", memory="1Gi/1Gi") for n in range(3)], (900, 50, 50), {}, False),
        ([plans.pod(name) for name in "abc"], (900, 50, 50), {}, False),
    ],
    ids=["one hot", "alike", "between peaks", "no use", "already", "Guaranteed", "a Deployment"],
)
def test_status_points_out_a_workload_that_would_gain(pods, millicores, annotations, would_gain):
    lines = shown(vpa(target("1", "1000Mi"), annotations=annotations), pods, millicores)
    assert ("podfit/scope: pod could free about 1700m of CPU." in lines) == ("differ" in lines) == would_gain
