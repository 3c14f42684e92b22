"""Logging a recurring failure once, and retrying."""

import logging

import pytest

from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import FailureLog, keep_trying
from vpa_core.log import get_logger

log = get_logger("vpa_core.test")
FORBIDDEN = ApiError(403, 'User "a" cannot get resource "leases"')


def test_a_failure_is_logged_when_it_starts_changes_or_returns(caplog):
    caplog.set_level(logging.INFO)
    failures = FailureLog(log, "get on leases")
    failures.succeeded("Working again")
    for error in (ApiError(503, ""), ApiError(0, "timeout"), ApiError(409, ""), FORBIDDEN, FORBIDDEN):
        failures.failed("Cannot.", error)
    failures.succeeded("Working again")
    failures.failed("Cannot.", FORBIDDEN)
    refused = "Cannot. Grant get on leases."
    assert caplog.messages == ["Cannot.", refused, "Working again", refused]


def test_only_the_named_errors_are_caught(caplog):
    failures = FailureLog(log)
    for text in ("one", "one", "two"):
        with failures.catching("Cannot.", ValueError):
            raise ValueError(text)
    with pytest.raises(KeyError), failures.catching("Cannot.", ValueError):
        raise KeyError
    assert [str(record.fields["error"]) for record in caplog.records] == ["one", "two"]


async def test_a_step_is_retried_through_outages_and_conflicts_until_it_is_refused(caplog):
    errors = [ApiError(503, ""), ApiError(409, ""), FORBIDDEN]

    async def step():
        raise errors.pop(0)

    with pytest.raises(ApiError, match="403"):
        await keep_trying(step, "Retrying.")
    assert caplog.messages == ["Retrying."]
