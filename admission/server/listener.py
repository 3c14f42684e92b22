"""The HTTPS listener, with bounds on its connections."""

import asyncio
import logging
import ssl
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from admission.server.handler import SLOWEST_BODY, Handler
from vpa_core.failure import Fatal
from vpa_core.patches import set_tls_buffer_size

MOST_CONNECTIONS = 512

# Longer than the API server's 90 seconds, so that it never sends a review on a connection as we close it.
_IDLE_SECONDS = 120.0
_LAST_ANSWERS_SECONDS = 3.0
_TLS_BUFFER = 32 * 2**10

# A client that does not speak HTTP gets a 400, and must not fill the log with tracebacks.
_server_log = logging.getLogger(__name__)
_server_log.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


class _BoundedServer(web.Server):
    """When full, it drops the connection unused for longest, so idle ones cannot keep the API server out."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(
            self._handle,
            logger=_server_log,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=_IDLE_SECONDS,
            lingering_time=1,
        )
        self._handler = handler
        self._by_last_use: OrderedDict[web.RequestHandler, asyncio.Transport] = OrderedDict()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._by_last_use[handler] = transport
        if len(self._by_last_use) > MOST_CONNECTIONS:
            _, oldest = self._by_last_use.popitem(last=False)
            oldest.abort()

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._by_last_use.pop(handler, None)

    def _handle(self, request: web.BaseRequest) -> Awaitable[web.StreamResponse]:
        if request.protocol in self._by_last_use:
            self._by_last_use.move_to_end(request.protocol)
        return self._handler(request)


@asynccontextmanager
async def listen(handler: Handler, host: str, port: int, tls: ssl.SSLContext) -> AsyncIterator[None]:
    set_tls_buffer_size(_TLS_BUFFER)
    server = _BoundedServer(handler)
    try:
        listener = await asyncio.get_running_loop().create_server(
            server,
            host or None,
            port,
            backlog=MOST_CONNECTIONS,
            ssl=tls,
            ssl_handshake_timeout=SLOWEST_BODY,
            ssl_shutdown_timeout=1,
        )
    except OSError as error:
        raise Fatal(f"cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from error
    try:
        yield
    finally:
        listener.close()
        server.pre_shutdown()
        await server.shutdown(_LAST_ANSWERS_SECONDS)
