"""Savings over time and the harm beside them, on a clock that the test moves."""

import pytest
from prometheus_client import CollectorRegistry

from tests.support.plans import NOW, pod, vpa
from updater.controller.result import Workload, done
from updater.plan.actions import Resize
from updater.plan.reasons import Reason
from updater.status.savings import Savings, Tally
from vpa_core.sizing.options import SizingOptions

HOUR = 3600


def saving(millicores, *, learning=False):
    return {("saved", "cpu", learning): millicores}


@pytest.mark.parametrize(
    ("changes", "hours", "while_learning"),
    [
        ([(0, "a", saving(500))], 2000, 0),
        ([(0, "a", saving(500)), (1, "a", saving(-100))], 200, 0),
        ([(0, "a", saving(500)), (2, "b", saving(-200))], 1600, 0),
        ([(0, "a", saving(500)), (1, "a", None), (3, "b", saving(100))], 600, 0),
        ([(0, "a", saving(-100, learning=True)), (1, "a", saving(100))], 200, -100),
    ],
    ids=["steady", "growth", "two workloads", "a gap without VPAs", "learning"],
)
def test_four_hours_of_savings(changes, hours, while_learning):
    tally = Tally(NOW, NOW)
    for hour, name, figures in changes:
        tally.replace(name, figures, NOW + hour * HOUR)
    tally.advance(NOW + 4 * HOUR)
    assert (tally.hours("cpu", False, True), tally.hours("cpu", True)) == (hours, while_learning)
    assert all(total >= 0 for total in tally.seconds.values())


def test_a_clock_that_goes_back_counts_no_time_twice():
    tally = Tally(NOW, NOW)
    tally.replace("a", saving(100), NOW)
    for hour in (2, 1, 3):
        tally.advance(NOW + hour * HOUR)
    assert tally.hours("cpu", False) == 300


def test_only_rescues_and_undone_shrinks_count_as_harm():
    savings = Savings(None, SizingOptions(), CollectorRegistry(), lambda: NOW)
    for reason in (Reason.OUT_OF_RANGE, Reason.CPU_STARVED, Reason.MEMORY_GROWING, Reason.SHRINK_UNDONE):
        savings.count_result(done(Workload(vpa(), 1), Resize(pod(), reason, "", pod(), {})))
    (account,) = savings.accounts().values()
    assert (account.kills, account.rescues, account.undone_shrinks) == (0, 2, 1)
