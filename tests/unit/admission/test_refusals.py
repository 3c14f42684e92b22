import pytest

from admission.rules.refusals import Refusals
from tests.support.plans import pod

UNSIZED = pod(annotations={"podfit/trims": [{"reason": "SizeRefused", "message": "why"}]})


def test_while_no_pod_appears_sized_and_unsized_ones_take_turns():
    refusals = Refusals()
    turns = [refusals.leaves_unsized(pod(), now) for now in (0, 1, 2, 9, 10, 19, 20, 1000, 2000)]
    assert turns == [False] * 4 + [True, True, False, True, False]


@pytest.mark.parametrize("times", [(0, 60, 120), (0, 1, 2, 3, 86400)], ids=["few", "long ago"])
def test_stray_failures_cost_no_pod_its_size(times):
    refusals = Refusals()
    assert not any(refusals.leaves_unsized(pod(), now) for now in times)


def test_pods_that_are_created_are_always_sized():
    refusals = Refusals()
    for now in range(0, 600, 60):
        assert not refusals.leaves_unsized(pod(), now)
        refusals.record_created(pod(), now)


def get_one_through(refusals, start):
    turns = [refusals.leaves_unsized(pod(), start + seconds) for seconds in (0, 1, 2, 3, 10)]
    assert turns == [False] * 4 + [True]
    refusals.record_created(UNSIZED, start + 10)


def test_once_two_unsized_pods_got_through_where_sized_ones_did_not_the_rest_does_not_wait():
    refusals = Refusals()
    get_one_through(refusals, 0)
    get_one_through(refusals, 10)
    assert [refusals.leaves_unsized(pod(), now) for now in (30, 600, 700)] == [True, True, False]
