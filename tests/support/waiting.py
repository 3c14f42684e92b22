"""Polling assertions. A check is a function, plain or async, that returns something true or raises."""

import asyncio
import inspect
import time

POLL_SECONDS, SLOWEST_POLL_SECONDS = 0.2, 0.5


async def eventually(check, timeout=60):
    """Returns the check's first true result. AssertionError and LookupError mean "not yet".

    A check that only asserts must end with `return True`: None is false.
    """
    __tracebackhide__ = True
    began = time.monotonic()
    while True:
        failure = None
        try:
            if result := await _call(check):
                return result
        except (AssertionError, LookupError) as error:
            failure, result = error, error
        if (waited := time.monotonic() - began) > timeout:
            raise AssertionError(f"not true within {timeout} s: {_name(check)} gave {result!r}") from failure
        await asyncio.sleep(min(POLL_SECONDS + waited / 30, SLOWEST_POLL_SECONDS))


async def stays(check, seconds=2):
    """Fails unless the check is true at every look for `seconds`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while True:
        last_look = time.monotonic() > deadline
        result = await _call(check)
        assert result, f"did not stay true: {_name(check)} gave {result!r}"
        if last_look:
            return
        await asyncio.sleep(POLL_SECONDS)


async def _call(check):
    result = check()
    return await result if inspect.isawaitable(result) else result


def _name(check):
    return getattr(check, "__qualname__", repr(check))
