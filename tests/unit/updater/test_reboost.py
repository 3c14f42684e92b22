"""A container that restarts gets its startup boost again."""

import pytest

from podfit.sandbox import objects
from tests.support import plans, sizing
from tests.support.plans import NOW, ago
from updater.plan.actions import Unboost
from updater.plan.boost import plan_unboost, ready_since
from updater.plan.policy import Policy
from updater.plan.reboost import plan_reboost
from vpa_core.api.meta import annotated

VPA = plans.vpa("InPlace", cpu="25m", startupBoost=objects.boost(8))


def restarted(finished=2, ran=60, ready=False, **options):
    end = {"exitCode": 1, "startedAt": ago(finished + ran), "finishedAt": ago(finished)}
    status = {"lastState": {"terminated": end}, "state": {"running": {"startedAt": ago(finished - 1)}}}
    return plans.pod(
        cpu="25m/50m", ready=ready, status=status | {"restartCount": 1, "ready": ready}, **options
    )


def reboost(pod, vpa=VPA, *things):
    return plan_reboost(pod, vpa, sizing.around(pod, *things), Policy(), NOW)


def earlier(count, seconds=100):
    return {"podfit/reboost": {"at": int(NOW - seconds), "count": count}}


@pytest.mark.parametrize(
    ("pod", "is_boosted"),
    [
        (restarted(), True),
        (plans.pod(cpu="25m/50m", ready=False), False),
        (restarted(ready=True), False),
        (restarted(finished=3000), False),
        (restarted(finished=200, annotations=earlier(1)), False),
        (restarted(annotations=earlier(2)), True),
        (restarted(annotations=earlier(3)), False),
        (restarted(ran=700, annotations=earlier(3, 800)), True),
        (restarted(restart_for=["cpu"]), False),
        (restarted(actual={"cpu": "10m/20m"}), False),
    ],
    ids=[
        "restarting",
        "unready with no restart",
        "Ready again",
        "unready long after a restart",
        "already boosted for this restart",
        "the third in a row",
        "the fourth in a row",
        "after a long run",
        "a resize would restart it",
        "a resize is under way",
    ],
)
def test_when_it_is_boosted_again(pod, is_boosted):
    step = reboost(pod)
    assert (step and sizing.shapes(step.goal)) == ("200m/400m 100Mi" if is_boosted else None)


def test_a_vpa_without_a_boost_gives_none():
    assert reboost(restarted(), plans.vpa("InPlace", cpu="25m")) is None


def test_it_takes_only_free_room():
    step = reboost(restarted(), VPA, sizing.node("node", free={"cpu": "75m"}))
    assert sizing.shapes(step.goal).startswith("100m/")


@pytest.mark.parametrize(("seconds", "ends"), [(599, False), (600, True)])
def test_its_timeout_runs_from_the_restart_and_not_from_the_pods_start(seconds, ends):
    step = reboost(restarted())
    boosted = annotated(step.goal, step.annotations)
    end = plan_unboost(boosted, VPA, sizing.around(boosted), Policy(), ready_since(boosted), NOW + seconds)
    assert isinstance(end, Unboost) is ends
    if ends:
        assert sizing.shapes(end.goal) == "25m/50m 100Mi"
