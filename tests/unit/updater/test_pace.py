from updater.controller.rate_limiter import RateLimiter


def test_without_a_limit_nobody_waits():
    pace = RateLimiter(-1, 1)
    assert [pace.delay("a", 0) for _ in range(3)] == [0, 0, 0]


def test_after_the_burst_turns_go_round_in_order():
    pace = RateLimiter(0.1, 2)
    assert [pace.delay(vpa, 100) for vpa in "abcd"] == [0, 0, 10, 20]
    assert [pace.delay(vpa, 110) for vpa in "dcc"] == [10, 0, 20]
