"""A small client for Prometheus's query API."""

import base64
import json
import time
from collections.abc import Callable, Mapping
from typing import Any, Generic, Self, TypeVar

import aiohttp
import msgspec
from yarl import URL

T = TypeVar("T")


class PrometheusError(Exception):
    pass


class Series(msgspec.Struct):
    labels: dict[str, str] = msgspec.field(name="metric")
    points: list[tuple[float, str]] = msgspec.field(name="values")


class _Result(msgspec.Struct):
    result: list[Series]


class _Answer(msgspec.Struct, Generic[T]):
    data: T


class _Refusal(msgspec.Struct):
    error: str


def quote(text: str) -> str:
    """`text` as a PromQL string literal."""
    return json.dumps(text, ensure_ascii=False)


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


class PrometheusClient:
    """Use as an async context manager. `on_response` gets each request's HTTP status and duration."""

    def __init__(
        self,
        address: str,
        *,
        timeout: float = 300,
        authorization: str | None = None,
        verify: bool = True,
        on_response: Callable[[int, float], None] | None = None,
    ) -> None:
        try:
            url = URL(address)
        except ValueError:
            url = URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise PrometheusError("the Prometheus address must look like http://host:9090")
        # Credentials in the address move to the header, so that no message can show them.
        if authorization is None and url.user:
            authorization = basic_authorization(url.user, url.password or "")
        self._url = url.with_user(None)
        self._headers = {"Authorization": authorization} if authorization else {}
        self._timeout = aiohttp.ClientTimeout(total=timeout, connect=10)
        self._verify = verify
        self._on_response = on_response

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(headers=self._headers, timeout=self._timeout)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    async def query_range(self, expression: str, start: float, end: float, step: float) -> list[Series]:
        parameters = {"query": expression, "start": start, "end": end, "step": step}
        return (await self._get("query_range", parameters, _Answer[_Result])).data.result

    async def label_values(self, label: str, selector: str, start: float, end: float) -> list[str]:
        parameters = {"match[]": selector, "start": start, "end": end}
        answer = await self._get(f"label/{label}/values", parameters, _Answer[list[str] | None])
        return answer.data or []

    async def _get(self, endpoint: str, parameters: Mapping[str, Any], answer_type: type[T]) -> T:
        where = f"Prometheus at {self._url}"
        started = time.monotonic()
        try:
            url = self._url / "api/v1" / endpoint
            async with self._session.get(url, params=parameters, ssl=self._verify) as response:
                body = await response.read()
        except TimeoutError as error:
            raise PrometheusError(f"{where} did not answer in time") from error
        except aiohttp.ClientError as error:
            raise PrometheusError(f"{where} cannot be reached: {error}") from error
        if self._on_response:
            self._on_response(response.status, time.monotonic() - started)
        if response.status != 200:
            raise PrometheusError(f"{where} answered {response.status}: {_reason(body) or response.reason}")
        try:
            return msgspec.json.decode(body, type=answer_type)
        except msgspec.DecodeError as error:
            raise PrometheusError(f"{where} did not answer with time series: {error}") from error


def _reason(body: bytes) -> str | None:
    try:
        return msgspec.json.decode(body, type=_Refusal).error
    except msgspec.DecodeError:
        return None
