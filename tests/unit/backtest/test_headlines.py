"""The sentences at the top of the backtest's page."""

from podfit.backtest.report import headlines
from podfit.backtest.scores import Score


def reserving(cpu, memory):
    return Score(cpu, 0, 0, memory, 0, 0, 0, 0, None, None)


WITHOUT_REQUESTS = {"current": reserving(None, None), "classic": reserving(50, 50)}


def test_an_algorithm_is_compared_on_the_workloads_that_have_requests():
    web = {"current": reserving(4, 2), "classic": reserving(1, 3)}
    assert headlines({"job": WITHOUT_REQUESTS, "web": web}) == [
        "For a typical workload, classic reserves 75% less CPU and 50% more memory than current."
    ]


def test_nothing_is_compared_with_requests_that_are_not_known():
    assert headlines({"web": {"classic": reserving(1, 3)}}) == []
    assert headlines({"job": WITHOUT_REQUESTS}) == []
