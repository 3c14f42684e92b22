import pytest

from tests.support.plans import vpa
from vpa_core.api.runtimes import Runtime
from vpa_core.policy.fields import FIELDS
from vpa_core.policy.resolve import EffectivePolicy, resolve

FLAGS = EffectivePolicy(learning_period=60, growth="free-room", disruption_windows="Sat 00:00-06:00")


@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [
        ("podfit/learning-period", "7d", 7 * 86400),
        ("podfit/learning-period", "1h30m", 5400),
        ("podfit/learning-period", "0", 0),
        ("podfit/growth", " Any ", "any"),
        ("podfit/static-cpu-manager", "False", False),
        ("podfit/disruption-windows", "", ""),
        ("podfit/runtime", "JVM", {"*": Runtime("jvm")}),
        ("podfit/runtime", "app=none, cache=redis:1Gi", {"app": ("none", 0), "cache": ("redis", 2**30)}),
    ],
)
def test_an_annotation_wins_over_the_flag(annotation, text, value):
    policy = resolve(vpa(annotations={annotation: text}), FLAGS)
    assert (getattr(policy, FIELDS[annotation].name), policy.problems) == (value, {})


@pytest.mark.parametrize(
    ("annotation", "text", "cause"),
    [
        ("podfit/learning-period", "a day", "is not a duration"),
        ("podfit/learning-period", "-1h", "between 0s and 365d"),
        ("podfit/growth", "free", "must be one of"),
        ("podfit/runtime", "java", "is not one of jvm"),
        ("podfit/runtime", "jvm:700m", "is a unit such as Mi missing"),
        ("podfit/runtime", "jvm," * 1000, "at most 1000 characters"),
    ],
)
def test_the_flag_stands_where_an_annotation_cannot_be_read(annotation, text, cause):
    policy, name = resolve(vpa(annotations={annotation: text}), FLAGS), FIELDS[annotation].name
    assert getattr(policy, name) == getattr(FLAGS, name)
    assert cause in policy.problems[annotation]
