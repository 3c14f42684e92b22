"""A small client for Prometheus's query API."""

import base64
import json
import os
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Generic, Self, TypeVar

import aiohttp
import msgspec
from yarl import URL

from vpa_core.proxies import proxy_for
from vpa_core.terminal import harmless

T = TypeVar("T")

_MOST_STEPS, _STEPS_AT_ONCE = 100_000, 11_000
_MOST_HALVINGS = 5
# How a server refuses a query that has too many samples or takes too long.
_TOO_HEAVY = (422, 503, 504)
_LONGEST_MESSAGE = 1000


class PrometheusError(Exception):
    """`status` is 0 if no answer came."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(harmless(message[:_LONGEST_MESSAGE]))
        self.status = status


class Series(msgspec.Struct):
    labels: dict[str, str] = msgspec.field(name="metric")
    points: list[tuple[Annotated[float, msgspec.Meta(ge=0, le=1e11)], str]] = msgspec.field(name="values")


class _Result(msgspec.Struct):
    result: list[Series]


class _Answer(msgspec.Struct, Generic[T]):
    data: T
    warnings: list[str] | None = None
    is_partial: bool = msgspec.field(default=False, name="isPartial")

    def gaps(self) -> list[str]:
        """What says that a store did not answer. The remarks of PromQL itself do not."""
        warnings = [text for text in self.warnings or () if not text.startswith("PromQL ")]
        return warnings or (["isPartial is true"] if self.is_partial else [])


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
        tenant: str = "",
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
        self._url, self._query = url.with_user(None).with_query(None), url.query
        headers = {"Authorization": authorization, "X-Scope-OrgID": tenant}
        self._headers = {name: value for name, value in headers.items() if value}
        try:
            self._proxy = proxy_for(url, os.environ)
        except ValueError as error:
            raise PrometheusError(str(error)) from None
        self._timeout = aiohttp.ClientTimeout(total=timeout, connect=10)
        self._verify = verify
        self._on_response = on_response

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(headers=self._headers, timeout=self._timeout)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    async def query_range(self, expression: str, start: float, end: float, step: float) -> list[Series]:
        """Asks in parts if the server would not answer it whole."""
        found: dict[frozenset[tuple[str, str]], Series] = {}
        first, total, start = 0, int((end - start + 0.001) // step) + 1, round(start, 3)
        if total > _MOST_STEPS:
            raise PrometheusError(f"that period has more than {_MOST_STEPS:,} steps; use a longer step")
        size, halvings = min(total, _STEPS_AT_ONCE), 0
        while first < total:
            last = min(first + size, total) - 1
            # The server rounds times to milliseconds, which must not cost the last point.
            span = {"start": start + first * step, "end": start + last * step + min(last - first, 0.01)}
            try:
                part = await self._get(
                    "query_range", {"query": expression, **span, "step": step}, _Answer[_Result]
                )
            except PrometheusError as error:
                if error.status not in _TOO_HEAVY or size == 1 or halvings == _MOST_HALVINGS:
                    raise
                size, halvings = (size + 1) // 2, halvings + 1
                continue
            for series in part.result:
                found.setdefault(
                    frozenset(series.labels.items()), Series(series.labels, [])
                ).points += series.points
            first = last + 1
        return list(found.values())

    async def label_values(self, label: str, selector: str, start: float, end: float) -> list[str]:
        parameters = {"match[]": selector, "start": start, "end": end}
        return await self._get(f"label/{label}/values", parameters, _Answer[list[str] | None]) or []

    async def _get(self, endpoint: str, parameters: Mapping[str, Any], answer_type: type[_Answer[T]]) -> T:
        where = f"Prometheus at {self._url}"
        started = time.monotonic()
        try:
            url = (self._url / "api/v1" / endpoint).with_query(self._query).update_query(parameters)
            async with self._session.get(url, ssl=self._verify, proxy=self._proxy) as response:
                status, body = response.status, await response.read()
        except TimeoutError as error:
            raise PrometheusError(f"{where} did not answer in time") from error
        except aiohttp.ClientResponseError as error:
            # Its own text has the whole address, or a proxy's, with any secret.
            raise PrometheusError(f"{where} cannot be reached: {error.status} {error.message}") from None
        except aiohttp.ClientError as error:
            raise PrometheusError(f"{where} cannot be reached: {error}") from error
        if self._on_response:
            self._on_response(status, time.monotonic() - started)
        if status != 200:
            raise PrometheusError(f"{where} answered {status}: {_reason(body) or response.reason}", status)
        try:
            answer = msgspec.json.decode(body, type=answer_type)
        except (ValueError, RecursionError) as error:
            raise PrometheusError(f"{where} did not answer with time series: {error}", status) from error
        # With `remote_read`, Prometheus warns "not implemented" about every list of label values.
        if endpoint == "query_range" and (gaps := answer.gaps()):
            raise PrometheusError(f"{where} gave only a partial answer: {'; '.join(gaps)}", status)
        return answer.data


def _reason(body: bytes) -> str | None:
    """Gateways answer in plain text, such as Mimir's `no org id`."""
    try:
        return msgspec.json.decode(body, type=_Refusal).error
    except (ValueError, RecursionError):
        return None if body.lstrip().startswith(b"<") else body[:200].decode(errors="replace").strip()
