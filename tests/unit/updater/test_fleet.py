"""First shrinks take turns, and many that are undone stop the rest."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import sizing
from tests.support.plans import NOW, oom, outcomes, plan, pod, sizes_record, step_for, vpa
from updater.plan.fleet import TALLY_SECONDS, Tally, Turns, has_shrunk, shrinks
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.snapshot import Snapshot
from vpa_core.api.meta import Key
from vpa_core.api.sizing_context import SizingContext
from vpa_core.sizing.create import size_new_pod
from vpa_core.sizing.options import SizingOptions

KEYS = [Key("shop", f"web-{number:03}") for number in range(200)]
STOPPED = {"podfit/shrinks-paused": "true"}


def submitted(**size):
    return {"podfit/original-resources": sizes_record(**size) | {"given": 1}}


def snapshot_of(the_vpa, *pods, **context):
    return Snapshot(vpa=the_vpa, pods=pods, sizing_context=SizingContext(pods=pods, **context))


def test_two_hundred_workloads_start_with_five_and_take_forty_minutes():
    turns = Turns(5)
    for key in KEYS * 2:
        turns.book(key, NOW)
    waits = [turns.seconds_to_wait(key, NOW) for key in KEYS]
    assert waits == [0] * 5 + [12 * place for place in range(1, 196)]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(KEYS[:40]), st.integers(0, 90)), max_size=150))
def test_no_minute_has_more_than_three_minutes_worth_whoever_asks_when(asks):
    """One in advance, one that comes due, and one of turns that are used late."""
    turns, now, went = Turns(2), NOW, {}
    for key, seconds in asks:
        now += seconds // 10
        turns.book(key, now)
        if not turns.seconds_to_wait(key, now):
            went.setdefault(key, now)
        assert sum(now - at < 60 for at in went.values()) <= 6


def test_turns_that_passed_during_a_pause_do_not_come_at_once():
    turns = Turns(5)
    for now in (NOW, NOW + 7200):
        for key in KEYS:
            turns.book(key, now)
        assert sum(not turns.seconds_to_wait(key, now) for key in KEYS) == 5


@pytest.mark.parametrize("mode", ["InPlace", "Recreate"])
@pytest.mark.parametrize(
    ("target", "own", "is_shrink", "was_shrunk"),
    [
        ("50m", "100m", True, False),
        ("200m", "100m", False, False),
        ("50m", "20m", False, False),
        ("50m", "500m", True, True),
        ("200m", "500m", False, True),
    ],
)
def test_only_going_below_the_submitted_size_counts(mode, target, own, is_shrink, was_shrunk):
    snapshot = snapshot_of(vpa(mode, cpu=target), *(pod(n, annotations=submitted(cpu=own)) for n in "ab"))
    found = plan_workload(snapshot, Policy(), NOW)
    assert found.actions
    assert (shrinks(snapshot, found, Policy()), has_shrunk(snapshot)) == (is_shrink, was_shrunk)


@pytest.mark.parametrize(
    ("annotations", "awaits_turn", "reason"), [({}, True, "ShrinkQueued"), (STOPPED, False, "ShrinksPaused")]
)
def test_growth_goes_on_while_a_shrink_waits(annotations, awaits_turn, reason):
    def planned(**target):
        snapshot = snapshot_of(vpa(annotations=annotations, **target), pod(), awaits_turn=awaits_turn)
        return plan_workload(snapshot, Policy(), NOW)

    assert outcomes(planned(cpu="50m")) == {"a": reason}
    assert sizing.shapes(step_for(planned(cpu="50m", memory="300Mi")).goal) == "100m 300Mi"


def test_while_shrinks_are_paused_a_new_pod_gets_at_least_its_own_size():
    the_vpa = vpa(cpu="50m", memory="300Mi", annotations=STOPPED)
    born = size_new_pod(pod(nodeName=""), the_vpa, SizingContext(now=NOW), SizingOptions())
    assert sizing.shapes(born.pod) == "100m 300Mi"


def harmed(now):
    return plan(vpa(), pod(annotations=submitted(memory="1Gi"), status=oom()), now=now)


@pytest.mark.parametrize(
    ("shrunk", "undone", "stops"), [(2, 2, False), (5, 3, True), (15, 3, False), (15, 4, True)]
)
def test_how_many_undone_shrinks_are_too_many(shrunk, undone, stops):
    tally = Tally()
    for key in KEYS[:shrunk]:
        tally.count_shrink(key, NOW - 100)
    assert [tally.count_floors(key, harmed(NOW)) for key in KEYS[:undone] * 2] == [True] * undone + [
        False
    ] * undone
    assert bool(tally.too_many_undone(0.2, NOW)) == stops
    assert not tally.too_many_undone(1, NOW)
    assert not tally.too_many_undone(0.2, NOW + TALLY_SECONDS)


def test_harm_counts_only_after_a_shrink():
    tally = Tally()
    assert not tally.count_floors(KEYS[0], harmed(NOW))
    tally.count_shrink(KEYS[0], NOW + 10)
    assert not tally.count_floors(KEYS[0], harmed(NOW))
