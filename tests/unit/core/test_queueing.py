"""The work queue and the rate limit."""

import asyncio
import contextlib
import time

import pytest

from tests.support.waiting import eventually
from vpa_core.kube.errors import ApiError
from vpa_core.kube.queue import WorkQueue
from vpa_core.kube.ratelimit import Throttle, TokenBucket


@contextlib.asynccontextmanager
async def serving(queue, work, workers=1, **options):
    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(queue.run(work, workers, **options))
        yield
        running.cancel()


async def test_a_key_waits_once_and_is_never_worked_on_twice_at_a_time():
    queue, steps = WorkQueue("test"), []

    async def work(key):
        steps.append("begin")
        if len(steps) == 1:
            queue.add(key)
            queue.add(key)
        await asyncio.sleep(0.01)
        steps.append("end")

    queue.add("a")
    queue.add("a")
    assert len(queue) == 1
    async with serving(queue, work, workers=4):
        await queue.join()
    assert steps == ["begin", "end", "begin", "end"]


async def test_an_urgent_key_has_a_worker_when_all_others_are_busy_but_never_a_second_one():
    queue, started, release = WorkQueue("test"), asyncio.Queue(), asyncio.Event()

    async def work(key):
        started.put_nowait(key)
        await release.wait()

    async def urgent_work(key):
        started.put_nowait(f"urgent {key}")

    for key in "abc":
        queue.add(key)
    async with asyncio.timeout(60), serving(queue, work, urgent_work=urgent_work, reserved=2):
        assert await started.get() == "a"
        queue.add("a", urgent=True)
        queue.add_after("c", 0, urgent=True)
        assert await started.get() == "urgent c"
        assert queue.longest_running > 0
        release.set()
        await queue.join()
    assert [started.get_nowait() for _ in range(started.qsize())] == ["urgent a", "b", "c"]
    assert queue.longest_running == 0


async def test_a_failure_is_retried_ever_later_and_holds_up_no_other_key(caplog):
    queue, attempts = WorkQueue("test"), []
    failures = [ApiError(500, "down"), KeyError("a bug")]

    async def work(key):
        attempts.append((key, time.monotonic()))
        if key == "bad" and failures:
            raise failures.pop()

    queue.add("bad")
    queue.add("good")
    async with serving(queue, work):
        await eventually(lambda: len(attempts) == 4)
    assert [key for key, _ in attempts] == ["bad", "good", "bad", "bad"]
    assert attempts[3][1] - attempts[2][1] >= 0.19
    assert [record.levelname for record in caplog.records] == ["ERROR", "WARNING"]


async def test_the_earliest_deadline_wins():
    queue, done = WorkQueue("test"), asyncio.Queue()
    for seconds in (3600, 0.01, 3600):
        queue.add_after("a", seconds)
    async with serving(queue, done.put):
        assert await asyncio.wait_for(done.get(), 60) == "a"


async def test_working_on_a_key_cancels_its_deadline():
    queue, done = WorkQueue("test"), asyncio.Queue()
    async with serving(queue, done.put):
        queue.add("warm-up")
        await queue.join()
        queue.add_after("a", 0.1)
        queue.add("a")
        await asyncio.sleep(0.2)
        await queue.join()
    assert done.qsize() == 2


def test_a_bucket_gives_its_burst_and_then_its_rate():
    bucket = TokenBucket(2, 3)
    assert [bucket.take(0) for _ in range(4)] == [0, 0, 0, 0.5]
    assert [bucket.take(now) for now in (0.25, 0.5, 0.5)] == [0.25, 0, 0.5]
    assert [bucket.take(1000) for _ in range(4)] == [0, 0, 0, 0.5]


def test_a_rate_of_zero_is_no_limit():
    bucket = TokenBucket(0, 1)
    assert not any(bucket.take(0) for _ in range(100))


async def test_an_urgent_request_overtakes_all_but_the_front_of_the_line():
    throttle, order = Throttle(20, 1), []

    async def ask(name):
        await throttle.wait(urgent=name == "urgent")
        order.append(name)

    await asyncio.gather(*map(ask, [0, 1, 2, 3, 4, "urgent"]))
    assert order.index("urgent") <= 3
    assert [name for name in order if name != "urgent"] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("rate", "empty"), [(10, [False, True, False]), (0, [False, False, False])])
def test_a_bucket_is_empty_until_it_has_a_whole_token(rate, empty):
    bucket = TokenBucket(rate, 1)
    at_first = bucket.is_empty(0)
    bucket.take(0)
    assert [at_first, bucket.is_empty(0.05), bucket.is_empty(0.11)] == empty
