"""GET over one TLS connection.

There is one to every node. With aiohttp, asyncio's TLS buffers make each hold 70 to 130 KiB, so this one
hands the socket to OpenSSL instead.
"""

import asyncio
import ipaddress
import re
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Self, TypeVar

T = TypeVar("T")
Address = tuple[str, int]

_RECORD = 2**14
_LONGEST_HEAD = 2**16
_READS_IN_A_TURN = 32
_STATUS_LINE = re.compile(r"HTTP/1\.[01] (\d{3})\b")
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]{1,15}(?=$|;)")


class Connection:
    """It raises OSError or ValueError, and then has to be closed. The caller sets the deadlines."""

    __slots__ = ("_host", "_reads", "_socket", "_unread")

    def __init__(self, connected: ssl.SSLSocket, address: Address) -> None:
        host, port = address
        self._host = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._socket = connected
        self._unread = b""
        self._reads = 0

    @classmethod
    async def open(cls, address: Address, tls: ssl.SSLContext) -> Self:
        """Returns only once the server's certificate has passed."""
        family, target = await _resolve(address)
        opened = socket.socket(family)
        try:
            opened.setblocking(False)
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().sock_connect(opened, target)
            opened = secured = tls.wrap_socket(
                opened, server_hostname=address[0], do_handshake_on_connect=False
            )
            connection = cls(secured, address)
            await connection._when_ready(secured.do_handshake)
        except BaseException:
            opened.close()
            raise
        return connection

    def close(self) -> None:
        self._socket.close()

    async def get(self, path: str, headers: Mapping[str, str]) -> tuple[int, dict[str, str]]:
        """Returns the status and the headers, whose names are in lower case."""
        lines = [f"GET {path} HTTP/1.1", f"Host: {self._host}", *map(": ".join, headers.items()), "", ""]
        if not all(line.isascii() and line.isprintable() for line in lines):
            raise ValueError("the credentials do not fit a header")
        unsent = "\r\n".join(lines).encode()
        while unsent:
            unsent = unsent[await self._when_ready(self._socket.send, unsent) :]
        first, *rest = (await self._read_until(b"\r\n\r\n")).decode("latin-1").split("\r\n")
        if not (status := _STATUS_LINE.match(first)):
            raise ValueError("the answer is not HTTP")
        fields = (line.partition(":") for line in rest)
        return int(status[1]), {name.lower(): value.strip() for name, _, value in fields}

    async def body(self, headers: Mapping[str, str]) -> AsyncIterator[bytes]:
        """In parts. The next request may follow only once it has ended."""
        is_chunked, length = headers.get("transfer-encoding") == "chunked", headers.get("content-length", "")
        if not (is_chunked or length.isdecimal()):
            raise ValueError("the answer does not give its length")
        left = await self._chunk_size() if is_chunked else int(length)
        while left:
            part = self._unread or await self._receive()
            part, self._unread = part[:left], part[left:]
            left -= len(part)
            yield part
            if is_chunked and not left:
                await self._read_until(b"\r\n")
                left = await self._chunk_size()
        while is_chunked and await self._read_until(b"\r\n"):
            pass  # a trailer

    async def _chunk_size(self) -> int:
        if size := _CHUNK_SIZE.match(await self._read_until(b"\r\n")):
            return int(size[0], 16)
        raise ValueError("a chunk has no size")

    async def _read_until(self, end: bytes) -> bytes:
        while end not in self._unread:
            if len(self._unread) > _LONGEST_HEAD:
                raise ValueError("a header is too long")
            self._unread += await self._receive()
        found, _, self._unread = self._unread.partition(end)
        return found

    async def _receive(self) -> bytes:
        self._reads = (self._reads + 1) % _READS_IN_A_TURN
        if not self._reads:
            # A fast sender would otherwise hold the event loop, and with it the deadline.
            await asyncio.sleep(0)
        if received := await self._when_ready(self._socket.recv, _RECORD):
            return received
        raise ConnectionError("the connection was closed")

    async def _when_ready(self, operation: Callable[..., T], *arguments: object) -> T:
        while True:
            try:
                return operation(*arguments)
            except ssl.SSLWantReadError:
                is_reading = True
            except ssl.SSLWantWriteError:
                is_reading = False
            loop, descriptor = asyncio.get_running_loop(), self._socket.fileno()
            ready = loop.create_future()
            (loop.add_reader if is_reading else loop.add_writer)(descriptor, _finish, ready)
            try:
                await ready
            finally:
                (loop.remove_reader if is_reading else loop.remove_writer)(descriptor)


def _finish(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


async def _resolve(address: Address) -> tuple[int, tuple[object, ...]]:
    try:
        return socket.AF_INET6 if ipaddress.ip_address(address[0]).version == 6 else socket.AF_INET, address
    except ValueError:
        found = await asyncio.get_running_loop().getaddrinfo(*address, type=socket.SOCK_STREAM)
        return found[0][0], found[0][4]
