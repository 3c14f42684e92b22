"""Requests to kubelets, each with a deadline, a bound on its size and one error type."""

import asyncio
import math
import resource
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Self

import aiohttp
from yarl import URL

from vpa_core.api.codec import Malformed, decode
from vpa_core.kube.credentials import Credentials
from vpa_core.kube.errors import ApiError
from vpa_core.patches import set_tls_buffer_size
from vpa_core.runtime.kubelet_settings import KubeletSettings
from vpa_core.usage import cadvisor, pace, summary
from vpa_core.usage.coverage import Problem
from vpa_core.usage.skew import Skew

Address = tuple[str, int]

LARGEST_SUMMARY = 8 * 2**20
LARGEST_PAGE = 128 * 2**20
_INFLATED_AT_ONCE = 2**16
# There is a connection to every node.
_TLS_BUFFER = 8 * 2**10
_OPEN_FILES = 2**16
# A kubelet closes a connection after 90 idle seconds.
_KEEP_ALIVE_SECONDS = 60


class KubeletError(Exception):
    def __init__(self, problem: Problem, message: str) -> None:
        super().__init__(message)
        self.problem = problem


class KubeletClient:
    def __init__(
        self, credentials: Credentials, session: aiohttp.ClientSession, clock: Callable[[], float]
    ) -> None:
        self._credentials = credentials
        self._session = session
        self._clock = clock

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, credentials: Credentials, settings: KubeletSettings, clock: Callable[[], float]
    ) -> AsyncIterator[Self]:
        set_tls_buffer_size(_TLS_BUFFER)
        _allow_many_connections()
        verify = not settings.kubelet_insecure_tls
        tls = credentials.kubelet_tls(settings.kubelet_certificate_authority, verify=verify)
        # With a limit on connections, hung kubelets could take them all.
        connector = aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS)
        async with aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(),
        ) as session:
            yield cls(credentials, session, clock)

    async def summary(self, address: Address, skew: Skew) -> summary.Summary:
        body = bytearray()
        async with self._get(address, summary.PATH, "identity", pace.SUMMARY_TIMEOUT, skew) as response:
            while chunk := await response.content.readany():
                body += chunk
                _check_size(len(body), LARGEST_SUMMARY)
            return decode(body, summary.Summary)

    async def page(self, address: Address, skew: Skew, series: frozenset[bytes]) -> list[cadvisor.Cgroup]:
        parser, is_of_use, received, inflated = cadvisor.PageParser(series), True, 0, 0
        async with self._get(address, cadvisor.PATH, "gzip", pace.PAGE_TIMEOUT, skew) as response:
            is_packed = response.headers.get("Content-Encoding") == "gzip"
            inflater = zlib.decompressobj(16 + zlib.MAX_WBITS)
            # What follows the wanted series is received, to keep the connection, but not unpacked.
            while chunk := await response.content.readany():
                _check_size(received := received + len(chunk), LARGEST_PAGE)
                if is_of_use and not is_packed:
                    is_of_use = parser.feed(chunk)
                while is_of_use and is_packed and (text := inflater.decompress(chunk, _INFLATED_AT_ONCE)):
                    _check_size(inflated := inflated + len(text), LARGEST_PAGE)
                    is_of_use, chunk = parser.feed(text), inflater.unconsumed_tail
        return parser.cgroups

    @asynccontextmanager
    async def _get(
        self, address: Address, path: str, encoding: str, timeout: float, skew: Skew
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"User-Agent": "podfit", "Accept-Encoding": encoding}
        try:
            async with asyncio.timeout(timeout):
                if authorization := await self._credentials.authorization():
                    headers["Authorization"] = authorization
                sent, url = self._clock(), _url(address, path)
                async with self._session.get(url, headers=headers, allow_redirects=False) as response:
                    if not math.isnan(date := _parse_date(response.headers.get("Date", ""))):
                        # The node wrote this date, in whole seconds, while we waited.
                        skew.confine(sent - date - 1, self._clock() - date)
                    if response.status != 200:
                        problem = Problem.REFUSED if response.status in (401, 403) else Problem.FAILING
                        raise KubeletError(problem, f"{url.path} answered {response.status}")
                    yield response
        except TimeoutError as error:
            raise KubeletError(Problem.UNREACHABLE, f"no answer within {timeout:g}s") from error
        except aiohttp.ClientConnectorCertificateError as error:
            raise KubeletError(Problem.UNVERIFIED, str(error.certificate_error)) from error
        except aiohttp.ClientResponseError as error:
            # Its own text could quote our request's headers.
            raise KubeletError(Problem.FAILING, "the answer is not HTTP") from error
        except (aiohttp.ClientError, OSError, ApiError) as error:
            raise KubeletError(Problem.UNREACHABLE, str(error)) from error
        except (Malformed, ValueError, zlib.error) as error:
            raise KubeletError(Problem.FAILING, f"cannot read {path}: {error}") from error


def _allow_many_connections() -> None:
    """Some runtimes start a container with room for 1,024 open files, and leave it to ask for more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard)
            )


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise ValueError(f"it is larger than {most // 2**20} MiB")


@lru_cache(maxsize=2**14)
def _url(address: Address, path: str) -> URL:
    return URL.build(scheme="https", host=address[0], port=address[1]).join(URL(path))


@lru_cache(maxsize=64)
def _parse_date(text: str) -> float:
    try:
        return parsedate_to_datetime(text).timestamp()
    except (ValueError, OverflowError):
        return math.nan
