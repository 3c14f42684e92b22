"""Requests to kubelets, each with a deadline, a bound on its size and one error type."""

import asyncio
import math
import resource
import ssl
import zlib
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache

from vpa_core.api.codec import Malformed, decode
from vpa_core.kube.credentials import Credentials
from vpa_core.kube.errors import ApiError
from vpa_core.runtime.kubelet_settings import KubeletSettings
from vpa_core.usage import cadvisor, pace, summary
from vpa_core.usage.connection import Address, Connection
from vpa_core.usage.coverage import Problem
from vpa_core.usage.skew import Skew

LARGEST_SUMMARY = 8 * 2**20
LARGEST_PAGE = 128 * 2**20
_INFLATED_AT_ONCE = 2**16
# There is a connection to every node.
_OPEN_FILES = 2**16
# A kubelet closes a connection after 90 idle seconds.
_KEEP_ALIVE_SECONDS = 60


class KubeletError(Exception):
    def __init__(self, problem: Problem, message: str) -> None:
        super().__init__(message)
        self.problem = problem


class KubeletClient:
    """It follows no redirect and uses no proxy, so the credentials go only to the given address."""

    def __init__(
        self, credentials: Credentials, settings: KubeletSettings, clock: Callable[[], float]
    ) -> None:
        _allow_many_connections()
        verify = not settings.kubelet_insecure_tls
        self._tls = credentials.kubelet_tls(settings.kubelet_certificate_authority, verify=verify)
        self._credentials = credentials
        self._clock = clock
        self._idle: dict[Address, tuple[Connection, float]] = {}

    async def run(self) -> None:
        """Closes the connections that have fallen out of use, and all of them when it is cancelled."""
        try:
            while True:
                await asyncio.sleep(_KEEP_ALIVE_SECONDS)
                self.close(unused_since=self._clock() - _KEEP_ALIVE_SECONDS)
        finally:
            self.close()

    def close(self, unused_since: float = math.inf) -> None:
        for address in [address for address, (_, used) in self._idle.items() if used < unused_since]:
            self._idle.pop(address)[0].close()

    async def summary(self, address: Address, skew: Skew) -> summary.Summary:
        body = bytearray()
        async with self._get(address, summary.PATH, "identity", pace.SUMMARY_TIMEOUT, skew) as (_, chunks):
            async for chunk in chunks:
                body += chunk
                _check_size(len(body), LARGEST_SUMMARY)
            return decode(body, summary.Summary)

    async def page(self, address: Address, skew: Skew, series: frozenset[bytes]) -> list[cadvisor.Cgroup]:
        parser, is_of_use, received, inflated = cadvisor.PageParser(series), True, 0, 0
        async with self._get(address, cadvisor.PATH, "gzip", pace.PAGE_TIMEOUT, skew) as (headers, chunks):
            is_packed = headers.get("content-encoding") == "gzip"
            inflater = zlib.decompressobj(16 + zlib.MAX_WBITS)
            # What follows the wanted series is received, to keep the connection, but not unpacked.
            async for chunk in chunks:
                _check_size(received := received + len(chunk), LARGEST_PAGE)
                if is_of_use and not is_packed:
                    is_of_use = parser.feed(chunk)
                while is_of_use and is_packed and (text := inflater.decompress(chunk, _INFLATED_AT_ONCE)):
                    _check_size(inflated := inflated + len(text), LARGEST_PAGE)
                    is_of_use, chunk = parser.feed(text), inflater.unconsumed_tail
        return parser.cgroups

    async def _headers(self, encoding: str) -> dict[str, str]:
        headers = {"User-Agent": "podfit", "Accept-Encoding": encoding}
        if authorization := await self._credentials.authorization():
            headers["Authorization"] = authorization
        return headers

    @asynccontextmanager
    async def _get(
        self, address: Address, path: str, encoding: str, timeout: float, skew: Skew
    ) -> AsyncIterator[tuple[Mapping[str, str], AsyncIterator[bytes]]]:
        """The caller has to read the whole body."""
        answer = None
        connection, _ = self._idle.pop(address, (None, 0))
        try:
            async with asyncio.timeout(timeout):
                asked, sent = await self._headers(encoding), self._clock()
                if connection:
                    try:
                        answer = await connection.get(path, asked)
                    except OSError:
                        connection.close()  # the kubelet has closed it meanwhile
                if not (connection and answer):
                    connection = await Connection.open(address, self._tls)
                    answer = await connection.get(path, asked)
                status, headers = answer
                if not math.isnan(date := _parse_date(headers.get("date", "")[:40])):
                    # The node wrote this date, in whole seconds, while we waited.
                    skew.confine(sent - date - 1, self._clock() - date)
                if status != 200:
                    problem = Problem.REFUSED if status in (401, 403) else Problem.FAILING
                    raise KubeletError(problem, f"{path} answered {status}")
                yield headers, connection.body(headers)
            if address not in self._idle:
                self._idle[address], connection = (connection, self._clock()), None
        except TimeoutError as error:
            raise KubeletError(Problem.UNREACHABLE, f"no answer within {timeout:g}s") from error
        except ssl.SSLCertVerificationError as error:
            raise KubeletError(Problem.UNVERIFIED, error.verify_message) from error
        except (OSError, ApiError) as error:
            raise KubeletError(Problem.UNREACHABLE, str(error)) from error
        except (Malformed, ValueError, zlib.error) as error:
            raise KubeletError(Problem.FAILING, f"cannot read {path}: {error}") from error
        finally:
            if connection:
                connection.close()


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


@lru_cache(maxsize=64)
def _parse_date(text: str) -> float:
    try:
        return parsedate_to_datetime(text).timestamp()
    except (ValueError, OverflowError):
        return math.nan
