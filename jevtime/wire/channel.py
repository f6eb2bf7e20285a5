"""One connection, and all that jevtime uses of aiohttp below `ClientSession`.

aiohttp's connector opens the connection (DNS, proxies, TLS) and its C parser reads the response. Requests
are written as ready bytes, which costs a third of the CPU of `ClientSession.post`. That relies on
`ClientRequest`, `TCPConnector.connect`, `Connection.transport` and `HttpResponseParser`, so aiohttp's minor
version is pinned and tests/wire covers each of them.
"""

import asyncio
import errno
import socket
import ssl
from contextvars import ContextVar
from typing import Any, cast

from aiohttp import (
    ClientConnectorDNSError,
    ClientError,
    ClientHttpProxyError,
    ClientRequest,
    ClientSSLError,
    ClientTimeout,
    StreamReader,
    TCPConnector,
)
from aiohttp.connector import Connection
from aiohttp.http import HttpResponseParser
from aiohttp.http_exceptions import HttpProcessingError
from yarl import URL

from jevtime.model.vocabulary import Reason
from jevtime.wire.clock import WallOffset, now_ns
from jevtime.wire.exchange import MAX_RESPONSE_BYTES, Exchange
from jevtime.wire.loop import MeasuringLoop
from jevtime.wire.stamps import KernelSocket, TimedSocket

# Beyond two round trips. A reset shows that the request was never read, and that server may have been slow to close.
_STALE_GRACE_NS, _UNREAD_GRACE_NS = 5_000_000, 20_000_000
_WINDOW_BYTES = 60_000  # a larger body may have waited for this client to read
_OUT_OF_SOCKETS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL)
_made: ContextVar[list[TimedSocket]] = ContextVar("made")


class ConnectFailure(Exception):
    """Its arguments are the reason and the detail."""


class Channel(asyncio.Protocol):
    connected = True  # the parser's payloads ask

    def __init__(self, loop: MeasuringLoop, connection: Connection, sock: TimedSocket) -> None:
        self.loop, self.socket, self._connection = loop, sock, connection
        self.open = True
        self._transport = cast(asyncio.Transport, connection.transport)
        self._transport.set_protocol(self)
        self._parser: Any = HttpResponseParser(
            cast(Any, self), loop, MAX_RESPONSE_BYTES, read_until_eof=True, max_line_size=2**16, max_field_size=2**16
        )
        self._done: asyncio.Future[None] | None = None
        self._exchange = Exchange(0, [])
        self._payload: StreamReader | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline_ns = self._size = self._busy_at_first_byte_ns = 0
        self._reused = self._closing = False

    def send(self, request: bytes, exchange: Exchange, timeout_ns: int) -> asyncio.Future[None]:
        """Fills in `exchange`. One that has a start already had to connect."""
        done: asyncio.Future[None] = asyncio.Future(loop=self.loop)
        self._done = done
        self._exchange, self._payload, self._size = exchange, None, 0
        self._reused = not exchange.start_ns
        sock = self.socket
        sock.armed = True
        self._transport.write(request)
        if sock.armed:  # the transport is closing and wrote nothing
            sock.sent_ns = now_ns()
        if self._reused:
            exchange.start_ns = sock.sent_ns
        else:
            connected_ns = sock.first_write_ns or sock.sent_ns
            exchange.dns_ns = sock.made_ns - exchange.start_ns
            exchange.connect_ns = connected_ns - sock.made_ns
            exchange.tls_ns = sock.sent_ns - connected_ns
        earlier_deadline_ns, self._deadline_ns = self._deadline_ns, exchange.start_ns + timeout_ns
        if self._timer is not None and self._deadline_ns < earlier_deadline_ns:
            self._timer.cancel()
            self._timer = None
        if self._timer is None:  # one timer that follows the deadline is cheaper than one for each request
            self._timer = self.loop.call_at(self._deadline_ns / 1e9, self._check_deadline)
        return done

    def data_received(self, data: bytes) -> None:
        if self._done is None:
            self.close()  # nobody asked
            return
        exchange, sock = self._exchange, self.socket
        if not exchange.first_byte_ns:
            if sock.read_ns < sock.sent_ns - 1_000_000 and self._reused:
                self._fail("stale_connection")  # a parting 408 that arrived before the request left
                return
            exchange.first_byte_ns = sock.read_ns
            self._busy_at_first_byte_ns = sock.watch.busy_ns - sock.watch.last_busy_ns
        exchange.stop_ns, exchange.slack_ns, exchange.kernel_stamp = sock.read_ns, sock.slack_ns, sock.from_kernel
        try:
            for message, body in self._parser.feed_data(data)[0]:
                if self._payload is not None:
                    self._closing = True  # a second response to one request
                elif message.code >= 200:
                    self._payload, self._closing = body, message.should_close
                    exchange.status, exchange.headers = message.code, message.headers
            if (payload := self._payload) is None:
                return
            piece = payload.read_nowait()
        except HttpProcessingError as error:
            self._fail("protocol", error.message)
            return
        if piece:
            self._size += len(piece)
            if self._size > MAX_RESPONSE_BYTES:
                self._fail("too_large", f"the response is over {MAX_RESPONSE_BYTES // 2**20} MiB")
                return
            exchange.chunks.append((sock.read_ns - exchange.start_ns, sock.slack_ns, piece))
        if payload.is_eof():
            self._complete()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, error: Exception | None) -> None:
        if self._done is None:
            self.close()
            return
        exchange, sock, payload = self._exchange, self.socket, self._payload
        if payload is not None and error is None:
            try:
                self._parser.feed_eof()
            except HttpProcessingError:
                pass  # shorter than it promised
            else:
                self._closing, exchange.slack_ns = True, exchange.slack_ns or 0  # its end may be the close
                self._complete()
                return
        earliest_close_ns = sock.watch.woke_ns - sock.watch.last_busy_ns
        reset = error is not None or sock.fileno() < 0 or sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        grace_ns = _UNREAD_GRACE_NS if reset else _STALE_GRACE_NS
        at_once = earliest_close_ns - sock.sent_ns < 2 * (sock.rtt_ns or 0) + grace_ns
        stale = self._reused and at_once and not exchange.first_byte_ns
        self._fail("stale_connection" if stale else "disconnected", str(error or "the server closed the connection"))

    def pause_reading(self) -> None:
        self._parser.pause_reading()  # stops a decompression bomb, which is over the limit by now

    def resume_reading(self, resume_parser: bool = True) -> None:
        """The parser's payloads call this; reading never resumes after a pause."""

    def _complete(self) -> None:
        exchange, sock = self._exchange, self.socket
        exchange.rtt_ns = sock.rtt_ns
        if self._size > _WINDOW_BYTES:
            exchange.slack_ns = sock.watch.busy_until(now_ns()) - self._busy_at_first_byte_ns
        if sock.write_slack_ns is not None:
            exchange.slack_ns = (exchange.slack_ns or 0) + sock.write_slack_ns
            self._closing |= self._transport.get_write_buffer_size() > 0
        self._finish()
        if self._closing:
            self.close()

    def _fail(self, reason: Reason, detail: str = "") -> None:
        self._exchange.failure, self._exchange.detail, self._exchange.stop_ns = reason, detail, now_ns()
        self._finish()
        self.close()

    def _finish(self) -> None:
        done, self._done = self._done, None
        if done is not None and not done.done():
            done.set_result(None)

    def _check_deadline(self) -> None:
        self._timer = None
        if self._done is None:
            return
        if now_ns() < self._deadline_ns:
            self._timer = self.loop.call_at(self._deadline_ns / 1e9, self._check_deadline)
        else:
            self._fail("timeout", "no complete response in time")

    def close(self) -> None:
        if self.open:
            self.open, self._done = False, None
            if self._timer is not None:
                self._timer.cancel()
            self._transport.abort()
            self._connection.close()


class Dialer:
    def __init__(
        self, url: URL, proxy: URL | None, tls: ssl.SSLContext | None, wall: WallOffset | None, cache_dns: bool
    ) -> None:
        self.loop = cast(MeasuringLoop, asyncio.get_running_loop())
        self._wall = wall
        self._connector = TCPConnector(limit=0, socket_factory=self._socket, use_dns_cache=cache_dns)
        self._request = ClientRequest("POST", url, loop=self.loop, proxy=proxy, ssl=tls or True)

    def _socket(self, address: Any) -> TimedSocket:
        family, kind, protocol = address[:3]
        if self._wall is None:
            sock = TimedSocket(family, kind, protocol, self.loop.watch)
        else:
            sock = KernelSocket(family, kind, protocol, self.loop.watch, self._wall)
        _made.get().append(sock)
        return sock

    async def dial(self, timeout_ns: int) -> Channel:
        made: list[TimedSocket] = []
        _made.set(made)
        try:
            async with asyncio.timeout(timeout_ns / 1e9):
                connection = await self._connector.connect(self._request, [], ClientTimeout())
        except TimeoutError:
            raise ConnectFailure("timeout", "no connection in time") from None
        except ClientHttpProxyError as error:  # its text would show the proxy's password
            raise ConnectFailure("proxy", f"the proxy answered {error.status} {error.message}") from None
        except (ClientError, OSError) as error:
            raise ConnectFailure(_reason(error), str(getattr(error, "os_error", None) or error)) from None
        transport = connection.transport
        if transport is None or transport.is_closing():
            connection.close()
            raise ConnectFailure("disconnected", "the server closed the connection")
        descriptor = transport.get_extra_info("socket").fileno()
        sock = next(sock for sock in made if sock.fileno() == descriptor)
        sock.first_write_ns = sock.sent_ns  # of the TLS or proxy handshake, if there was one
        sock.made_ns = made[0].made_ns  # addresses that were tried first count as connecting
        sock.rtt_ns = sock.rtt_ns or (sock.first_write_ns or now_ns()) - sock.made_ns
        return Channel(self.loop, connection, sock)

    async def close(self) -> None:
        await self._connector.close()


def _reason(error: Exception) -> str:
    if isinstance(error, ClientConnectorDNSError):
        return "dns"
    if isinstance(error, ClientSSLError):
        return "tls"
    return "client_limit" if getattr(error, "errno", None) in _OUT_OF_SOCKETS else "connect"
