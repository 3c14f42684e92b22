"""Requests to the API server, each with a deadline, a rate limit and one error type."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import aiohttp
import msgspec
from tenacity import RetryCallState, retry, retry_if_exception, wait_random_exponential
from yarl import URL

from vpa_core.api.codec import Malformed, decode, encode
from vpa_core.api.meta import View
from vpa_core.kube.credentials import Credentials
from vpa_core.kube.errors import ApiError, suppress_status
from vpa_core.kube.ratelimit import Throttle

T = TypeVar("T")
Params = Mapping[str, str]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
DRY_RUN: Params = {"dryRun": "All"}

_PAGE_SIZE = "500"
_QUICK_ATTEMPTS, _INVITED_ATTEMPTS = 3, 10
_LONGEST_RETRY_AFTER = 60
_quick_pause = wait_random_exponential(multiplier=0.2, max=2)


def _retry_after(state: RetryCallState) -> int:
    error = state.outcome.exception() if state.outcome else None
    return error.retry_after if isinstance(error, ApiError) else 0


def _is_last_attempt(state: RetryCallState) -> bool:
    if not (pause := _retry_after(state)):
        return state.attempt_number >= _QUICK_ATTEMPTS
    return state.attempt_number >= _INVITED_ATTEMPTS or state.idle_for + pause > _LONGEST_RETRY_AFTER


retry_transient = retry(
    retry=retry_if_exception(lambda error: isinstance(error, ApiError) and error.is_transient),
    stop=_is_last_attempt,
    wait=lambda state: _retry_after(state) + _quick_pause(state),
    reraise=True,
)
"""For requests that are safe to repeat, unlike evictions: a few quick attempts, or as the server asks."""


class _ListMetadata(View, frozen=True):
    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")


class Page(View, frozen=True):
    """Items stay undecoded, so that one bad object can be skipped."""

    metadata: _ListMetadata = _ListMetadata()
    items: tuple[msgspec.Raw, ...] | None = None


@dataclass(frozen=True)
class KubeClient:
    """Reads are retried. Writes are sent once: the caller knows whether repeating them is safe."""

    credentials: Credentials
    session: aiohttp.ClientSession
    throttle: Throttle
    timeout: float = 30.0
    is_urgent: bool = False
    may_write: Callable[[], bool] = lambda: True

    @classmethod
    @asynccontextmanager
    async def connect(cls, credentials: Credentials, qps: float = 0, burst: int = 1) -> AsyncIterator[Self]:
        async with credentials.open_session() as session:
            yield cls(credentials, session, Throttle(qps, burst))

    def urgent(self) -> Self:
        """The same connection, going ahead of ordinary requests at the rate limit."""
        return replace(self, is_urgent=True)

    def within(self, seconds: float) -> Self:
        return replace(self, timeout=seconds)

    async def get(self, path: str, model: type[T], params: Params | None = None) -> T:
        return _decode_answer(await self._read(path, params), model)

    async def find(self, path: str, model: type[T]) -> T | None:
        """As `get`, but None if there is no such object."""
        with suppress_status(404):
            return await self.get(path, model)
        return None

    async def pages(self, path: str, params: Params | None = None) -> AsyncIterator[Page]:
        query = {"limit": _PAGE_SIZE, **(params or {})}
        while True:
            page = await self.get(path, Page, query)
            yield page
            if not page.metadata.continue_token:
                return
            query["continue"] = page.metadata.continue_token
            del page  # it holds megabytes, which the next can then reuse

    async def create(self, path: str, body: object, model: type[T], params: Params | None = None) -> T:
        return _decode_answer(await self.request("POST", path, body, params=params), model)

    async def update(self, path: str, body: object, model: type[T]) -> T:
        return _decode_answer(await self.request("PUT", path, body), model)

    async def patch(
        self,
        path: str,
        body: object,
        model: type[T],
        content_type: str = MERGE_PATCH,
        params: Params | None = None,
    ) -> T:
        return _decode_answer(await self.request("PATCH", path, body, content_type, params), model)

    async def delete(self, path: str, uid: str = "") -> None:
        await self.request("DELETE", path, {"preconditions": {"uid": uid}} if uid else None)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        params: Params | None = None,
    ) -> bytearray:
        await self.throttle.wait(urgent=self.is_urgent)
        if method != "GET" and not self.may_write():
            raise ApiError(0, "not sent: this replica no longer holds the Lease")
        data = None if body is None else encode(body)
        answer = bytearray()
        async with self._exchange(method, path, params, data, content_type) as response:
            # Joining the parts only at the end would stall the loop: the usage of all pods is tens of MB.
            async for chunk in response.content.iter_any():
                answer += chunk
        return answer

    async def lines(
        self, path: str, params: Params, on_open: Callable[[], None] = lambda: None
    ) -> AsyncGenerator[bytes]:
        """The complete lines of a streamed answer. The client's timeout bounds the whole stream."""
        async with self._exchange("GET", path, params) as response:
            on_open()
            unfinished = b""
            async for chunk in response.content.iter_any():
                *complete, unfinished = (unfinished + chunk).split(b"\n")
                for line in complete:
                    yield line

    async def try_watch(self, path: str, params: Params) -> None:
        """Raises what a watch would raise on opening."""
        async with self._exchange("GET", path, {**params, "watch": "true", "timeoutSeconds": "1"}):
            pass

    @retry_transient
    async def _read(self, path: str, params: Params | None) -> bytearray:
        return await self.request("GET", path, params=params)

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, params: Params | None, data: bytes | None = None, content_type: str = ""
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        credentials, configuration = self.credentials, self.credentials.configuration
        headers = [("User-Agent", "podfit"), ("Accept-Encoding", "identity"), *credentials.impersonation]
        if data is not None:
            headers.append(("Content-Type", content_type))
        try:
            async with asyncio.timeout(self.timeout):
                login = await credentials.login()
            if login.authorization:
                headers.append(("Authorization", login.authorization))
            async with self.session.request(
                method,
                URL(str(configuration.host).rstrip("/") + path, encoded=True),
                headers=headers,
                timeout=aiohttp.ClientTimeout(total=self.timeout),
                proxy=credentials.proxy,
                ssl=credentials.tls,
                server_hostname=configuration.tls_server_name,
                allow_redirects=False,
                params=params,
                data=data,
            ) as response:
                if response.status == 401:
                    credentials.refused(login)
                if response.status >= 300:
                    raise await _refusal(response)
                yield response
        except TimeoutError as error:
            raise ApiError(0, f"no answer from the API server within {self.timeout:.3g}s") from error
        except aiohttp.ClientHttpProxyError as error:
            # Its own text has the proxy's address, with any password.
            raise ApiError(0, f"cannot reach the API server: the proxy answered {error.status}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(0, f"cannot reach the API server: {error}") from error


async def _refusal(response: aiohttp.ClientResponse) -> ApiError:
    error = ApiError.from_answer(response.status, await response.read())
    with suppress(ValueError):
        error.retry_after = min(max(int(response.headers.get("Retry-After", "")), 0), _LONGEST_RETRY_AFTER)
    return error


def _decode_answer(body: bytearray, model: type[T]) -> T:
    try:
        return decode(body, model)
    except Malformed as error:
        raise ApiError(0, f"unreadable answer from the API server: {error}") from error
