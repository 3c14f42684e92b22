"""Failures that recur: logging one only once, and retrying until the API server answers."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tenacity import AsyncRetrying, retry_if_exception, wait_random_exponential

from vpa_core.kube.errors import ApiError
from vpa_core.log import Logger, get_logger

T = TypeVar("T")
log = get_logger(__name__)


class FailureLog:
    """Logs the failure of a repeated task when it starts or changes, and not each time that it recurs."""

    def __init__(self, logger: Logger, permission: str = "", **fields: object) -> None:
        """`permission` is what to grant if RBAC refuses the task. `fields` go on every line."""
        self._log = logger
        self._permission = permission
        self._fields = fields
        self._last: tuple[str, object] | None = None

    def failed(self, message: str, error: Exception, *, as_error: bool = False, quote: bool = True) -> None:
        """Without `quote` the error is left out of the line, for a message that says it all."""
        cause: object = str(error)
        if isinstance(error, ApiError):
            if error.is_conflict:
                return  # another replica has just done the same
            # One outage shows as timeouts, resets and 5xx in turn.
            cause = "outage" if error.is_transient else error.status
            message += error.advice(self._permission)
        if (message, cause) != self._last:
            fields = {**self._fields, "error": error} if quote else self._fields
            (self._log.error if as_error else self._log.warning)(message, **fields)
        self._last = message, cause

    def succeeded(self, message: str = "", **fields: object) -> None:
        """Logs `message`, if there is one, when this ends a failure."""
        if self._last and message:
            self._log.info(message, **self._fields, **fields)
        self._last = None

    @contextmanager
    def catching(self, message: str, *errors: type[Exception]) -> Iterator[None]:
        try:
            yield
        except errors as error:
            self.failed(message, error)
        else:
            self.succeeded()


async def keep_trying(
    step: Callable[[], Awaitable[T]],
    message: str,
    retries: Callable[[ApiError], bool] = lambda error: error.is_transient or error.is_conflict,
) -> T:
    """Repeats `step`, by default through outages and lost races, and logs `message` once. Others raise."""
    failures = FailureLog(log)

    def is_retried(error: BaseException) -> bool:
        if not (isinstance(error, ApiError) and retries(error)):
            return False
        failures.failed(message, error)
        return True

    wait = wait_random_exponential(multiplier=0.5, min=0.2, max=2)
    return await AsyncRetrying(retry=retry_if_exception(is_retried), wait=wait)(step)
