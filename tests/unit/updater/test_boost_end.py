import pytest

from podfit.sandbox.objects import boost
from tests.support.plans import NOW, condition, pod, vpa
from updater.plan.actions import Unboost
from updater.plan.boost import plan_unboost, ready_since
from updater.plan.policy import Policy
from vpa_core.api.sizing_context import SizingContext

MARK = {"vpaCpuStartupBoost/app": {"requests": {"cpu": "100m", "memory": "100Mi"}, "limits": {}}}
MINUTE = vpa(memory="900Mi", startupBoost=boost(3, seconds=60))


def boosted(annotations=None, **options):
    return pod(cpu="600m", annotations=MARK | (annotations or {}), **options)


def decide(the_pod, the_vpa):
    return plan_unboost(the_pod, the_vpa, SizingContext(), Policy(), ready_since(the_pod), NOW)


def unschedulable(since):
    return boosted(
        nodeName="", age=since, conditions=[condition("PodScheduled", "Unschedulable", since, "False")]
    )


@pytest.mark.parametrize(
    ("the_pod", "the_vpa", "seconds_left"),
    [(boosted(age=59), MINUTE, 1), (boosted(age=599, ready=False), MINUTE, 1), (unschedulable(4), MINUTE, 6)],
)
def test_a_boost_lasts(the_pod, the_vpa, seconds_left):
    assert decide(the_pod, the_vpa).until == NOW + seconds_left


@pytest.mark.parametrize(
    ("the_pod", "the_vpa", "reason", "cpu"),
    [
        (boosted(age=60), MINUTE, "BoostOver", 200),
        (boosted(age=1), vpa(), "BoostOver", 200),
        (boosted(age=1), None, "BoostOver", 100),
        (boosted(age=600, ready=False), MINUTE, "NeverReady", 200),
        (boosted({"podfit/first-ready": int(NOW - 60)}, age=90, ready=False), MINUTE, "BoostOver", 200),
        (unschedulable(10), MINUTE, "BoostUnschedulable", 200),
    ],
)
def test_a_boost_ends_and_only_cpu_changes(the_pod, the_vpa, reason, cpu):
    step = decide(the_pod, the_vpa)
    assert (type(step), step.reason) == (Unboost, reason)
    assert dict(step.goal.spec.containers[0].resources.requests) == {"cpu": cpu, "memory": 100 * 2**20}


def test_an_unboost_never_restarts_a_container():
    step = decide(boosted(restart_for=["cpu"]), MINUTE)
    assert step.goal.spec == step.pod.spec
    assert [note.reason for note in step.adjustments] == ["RestartAvoided"]
