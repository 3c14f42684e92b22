"""One HTTP request: a bounded read, a review before the API server gives up, and an answer."""

import asyncio
from contextlib import suppress
from functools import lru_cache

from aiohttp import web
from aiohttp.http import HttpProcessingError

from admission.metrics import Failure, Metrics
from admission.rules.review import UNCHANGED, Request, Review, Verdict, encode_answer
from admission.server.reviewer import Reviewer, Unreviewable
from vpa_core.api.codec import Malformed, decode
from vpa_core.api.duration import parse_duration
from vpa_core.kube.ratelimit import TokenBucket
from vpa_core.log import get_logger

log = get_logger(__name__)

LARGEST_BODY = 5 * 2**20
ORDINARY_BODY = 64 * 2**10
LARGE_BODIES_BUDGET = 20 * 2**20
SLOWEST_BODY = 5.0

_LONGEST_TIMEOUT = 30.0
_SHARE_OF_TIMEOUT = 0.8
_STATUS = {Failure.TOO_LARGE: 413, Failure.TOO_SLOW: 408, Failure.OVERLOADED: 503, Failure.MALFORMED: 400}
_JSON = {"Content-Type": "application/json"}


class Handler:
    def __init__(self, reviewer: Reviewer, metrics: Metrics) -> None:
        self.is_draining = False
        self._reviewer = reviewer
        self._metrics = metrics
        self._loop = asyncio.get_running_loop()
        self._large_bytes = 0
        self._log_budget = TokenBucket(rate=1, burst=20)

    async def __call__(self, http: web.BaseRequest) -> web.StreamResponse:
        started = self._loop.time()
        if http.headers.get("Content-Type") != "application/json":
            self._report_failure(Failure.CONTENT_TYPE, "the Content-Type is not application/json")
            return self._refusal(started, 200, "")
        reserved = 0
        try:
            reserved = self._reserve(http.content_length)
            deadline = started + _time_allowed(http.query_string)
            body = await _read_body(http, min(deadline, started + SLOWEST_BODY))
            return await self._answer(http, body, started, deadline)
        except Unreviewable as error:
            self._report_failure(error.reason, str(error))
            return self._refusal(started, _STATUS[error.reason], f"{error}\n")
        finally:
            self._large_bytes -= reserved

    def _reserve(self, length: int | None) -> int:
        """Large bodies share a budget. Ordinary ones need none of it, so they cannot be crowded out."""
        size = LARGEST_BODY if length is None else length
        _check_size(size)
        if size <= ORDINARY_BODY:
            return 0
        if self._large_bytes + size > LARGE_BODIES_BUDGET:
            raise Unreviewable(Failure.OVERLOADED, "too many large requests are under way")
        self._large_bytes += size
        return size

    async def _answer(
        self, http: web.BaseRequest, body: bytes, started: float, deadline: float
    ) -> web.StreamResponse:
        read = self._loop.time()
        request, verdict = await self._decide(body, deadline)
        decided = self._loop.time()
        sent = UNCHANGED if verdict is None or self._reviewer.dry_run else verdict
        response = web.Response(body=encode_answer(request, sent), headers=_JSON)
        if self.is_draining:
            response.force_close()
        built = self._loop.time()
        # Sent here, not by returning it, so that the API server does not wait for the counting.
        with suppress(ConnectionError):
            await response.prepare(http)
            await response.write_eof()
        written = self._loop.time()
        self._metrics.time_steps(started, read, decided, built, written)
        status = "error" if verdict is None or verdict.problems else "applied" if verdict.patch else "skipped"
        subject = request.subject
        self._metrics.latency(status, subject).observe(written - started)
        if subject == "Pod":
            self._metrics.pods.inc(applied="true" if status == "applied" else "false")
        return response

    async def _decide(self, body: bytes, deadline: float) -> tuple[Request, Verdict | None]:
        """No verdict if anything goes wrong, a bug of ours included: the object is then admitted as it is."""
        request = Request()
        with log.surviving("Unexpected failure in a review; the object is admitted unchanged"):
            try:
                request = decode(body, Review).request
                return request, await self._reviewer.review(request, deadline)
            except Malformed as error:
                self._report_failure(Failure.MALFORMED, str(error))
            except Unreviewable as error:
                self._report_failure(error.reason, str(error))
            return request, None
        self._metrics.errors.inc(reason=Failure.INTERNAL)
        return request, None

    def _report_failure(self, reason: Failure, message: str) -> None:
        self._metrics.errors.inc(reason=reason)
        if not self._log_budget.take(self._loop.time()):
            log.warning("Cannot review a request", reason=reason, why=message[:500])

    def _refusal(self, started: float, status: int, text: str) -> web.Response:
        self._metrics.latency("error", "unknown").observe(self._loop.time() - started)
        response = web.Response(status=status, text=text)
        response.force_close()
        return response


async def _read_body(http: web.BaseRequest, deadline: float) -> bytes:
    body = bytearray()
    try:
        # An ordinary body has arrived with its headers, and a timer would cost more than reading it.
        if http.content.is_eof() and http.content.total_bytes <= ORDINARY_BODY:
            return http.content.read_nowait()
        async with asyncio.timeout_at(deadline):
            while chunk := await http.content.readany():
                body += chunk
                _check_size(len(body))
    except TimeoutError:
        raise Unreviewable(Failure.TOO_SLOW, "the body did not arrive in time") from None
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise Unreviewable(Failure.MALFORMED, "the body was cut short") from None
    return bytes(body)


def _check_size(size: int) -> None:
    if size > LARGEST_BODY:
        raise Unreviewable(Failure.TOO_LARGE, f"the body is larger than {LARGEST_BODY // 2**20} MiB")


@lru_cache(maxsize=64)
def _time_allowed(query: str) -> float:
    """The API server says how long it will wait, as `?timeout=10s`. The rest is left for the answer."""
    try:
        timeout = parse_duration(query.removeprefix("timeout="))
    except ValueError:
        timeout = _LONGEST_TIMEOUT
    return min(timeout, _LONGEST_TIMEOUT) * _SHARE_OF_TIMEOUT
