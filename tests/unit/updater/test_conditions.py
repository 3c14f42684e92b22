import pytest

from podfit.sandbox.objects import boost
from tests.support.plans import plan, pod, settled, vpa
from updater.plan.conditions import conditions_of
from updater.plan.snapshot import Snapshot


def found(the_vpa, *pods):
    findings = conditions_of(Snapshot(vpa=the_vpa, pods=pods), plan(the_vpa, *pods))
    return [(finding.type, finding.reason) for finding in findings]


def trimmed(*reasons, **options):
    adjustments = [{"reason": reason, "message": "why"} for reason in reasons]
    return settled("a", annotations={"podfit/trims": adjustments}, **options)


def test_waiting_ones_turn_is_no_finding_but_a_hold_is():
    assert found(vpa("Recreate"), pod(), pod("b")) == []
    assert found(vpa("Recreate"), pod()) == [("UpdateHeld", "BelowMinReplicas")]


@pytest.mark.parametrize(
    ("the_vpa", "reasons"),
    [(vpa(startupBoost=boost(3)), ["BoostTrimmed"]), (vpa("Initial"), ["LimitRange"]), (vpa(), [])],
)
def test_what_the_webhook_trimmed_shows_as_a_condition(the_vpa, reasons):
    newest = trimmed("BoostTrimmed", "LimitRange", "MadeUp", age=1)
    assert found(the_vpa, newest, settled()) == [("SizeTrimmed", reason) for reason in reasons]


def test_a_trim_no_longer_shows_once_a_newer_pod_was_spared_it():
    assert found(vpa("Initial"), trimmed("LimitRange"), settled(age=1)) == []
