"""Requests to the API server, each with a deadline, a rate limit and one error type."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import aiohttp
import msgspec
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_random_exponential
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

retry_transient = retry(
    retry=retry_if_exception(lambda error: isinstance(error, ApiError) and error.is_transient),
    stop=stop_after_attempt(3),
    wait=wait_random_exponential(multiplier=0.2, max=2),
    reraise=True,
)
"""A few quick attempts, for requests that are safe to repeat. Evictions are not."""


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
        configuration = self.credentials.configuration
        headers = {"User-Agent": "podfit", "Accept-Encoding": "identity"}
        if data is not None:
            headers["Content-Type"] = content_type
        try:
            async with asyncio.timeout(self.timeout):
                authorization = await self.credentials.authorization()
            if authorization:
                headers["Authorization"] = authorization
            async with self.session.request(
                method,
                URL(str(configuration.host).rstrip("/") + path, encoded=True),
                headers=headers,
                timeout=aiohttp.ClientTimeout(total=self.timeout),
                proxy=configuration.proxy,
                server_hostname=configuration.tls_server_name,
                allow_redirects=False,
                params=params,
                data=data,
            ) as response:
                if response.status >= 300:
                    raise ApiError.from_answer(response.status, await response.read())
                yield response
        except TimeoutError as error:
            raise ApiError(0, f"no answer from the API server within {self.timeout:.3g}s") from error
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(0, f"cannot reach the API server: {error}") from error


def _decode_answer(body: bytearray, model: type[T]) -> T:
    try:
        return decode(body, model)
    except Malformed as error:
        raise ApiError(0, f"unreadable answer from the API server: {error}") from error
