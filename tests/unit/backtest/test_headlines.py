"""The sentences at the top of the backtest's page."""

from podfit.backtest.report import headlines
from podfit.backtest.scores import Score


def reserving(cpu, memory):
    return Score(cpu, 0, 0, memory, 0, 0, 0, 0, None, None)


def test_each_algorithm_is_compared_with_the_real_requests():
    assert headlines({"current": reserving(4, 2), "classic": reserving(1, 3)}) == [
        "For a typical workload, classic reserves 75% less CPU and 50% more memory than current."
    ]


def test_nothing_is_compared_with_requests_that_are_not_known():
    assert headlines({"classic": reserving(1, 3)}) == []
    assert headlines({"current": reserving(None, None), "classic": reserving(1, 3)}) == []
