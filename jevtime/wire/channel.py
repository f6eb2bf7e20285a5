"""One connection. It writes a request as ready bytes, and fills in the exchange as the response comes.

A request is stale, and may be sent again for free, only on a reused connection and on evidence that it went unread:
- the write failed, or the server's close or parting 408 left before any of the request reached it;
- or the connection was reset just after a reply, by a server that was seen to close unasked after its replies.
"""

import asyncio
from functools import partial
from typing import cast

from jevtime.model.vocabulary import Reason
from jevtime.wire.clock import now_ns
from jevtime.wire.exchange import Exchange, Listener, WireFailure
from jevtime.wire.habits import UNUSED, ClosingHabits
from jevtime.wire.loop import MeasuringLoop
from jevtime.wire.response import ResponseReader
from jevtime.wire.stamps import READ_BYTES, TimedSocket

_WINDOW_BYTES = 60_000  # a larger body may have waited for this client to read
_RECENT_NS = 100_000_000  # a connection that replied within this time cannot have met an idle timeout
_STAMP_DOUBT_NS = 1_000_000
_REQUEST_TIMEOUT = 408


class _NotConnected(asyncio.Transport):
    """Stands in until the handshake is over, since a connection can be lost before then."""

    def abort(self) -> None:
        pass


class Channel(asyncio.Protocol):
    def __init__(self, loop: MeasuringLoop, sock: TimedSocket, habits: ClosingHabits) -> None:
        self.open = True
        self.last_status = UNUSED
        self._loop, self._socket, self._habits = loop, sock, habits
        self._transport: asyncio.Transport = _NotConnected()
        self._reader = ResponseReader()
        self._exchange = Exchange(0, [])
        self._listener: Listener | None = None
        self._rest = bytearray()  # of a stream, after its first token
        self._done: asyncio.Future[None] | None = None  # None while idle
        self._closed: asyncio.Future[None] = loop.create_future()
        self._timer: asyncio.TimerHandle | None = None
        self._deadline_ns = self._replied_ns = self._busy_at_first_byte_ns = 0
        self._reused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if transport.get_extra_info("sslcontext") is None:
            self._loop.watch.readers[self._socket.fileno()] = self._read

    def _read(self) -> None:
        """Without TLS the transport adds nothing to a read, and going through it costs a tenth of a request's CPU."""
        try:
            data = self._socket.recv(READ_BYTES)
        except BlockingIOError:
            return
        except OSError as error:
            self.connection_lost(error)
            return
        if data:
            self.data_received(data)
        else:
            self.eof_received()

    def is_usable(self) -> bool:
        """Also looks for a close that the loop has not met yet. What waits on an unused one may be a TLS ticket."""
        if self.open and now_ns() - self._replied_ns > _RECENT_NS and self.last_status and not self._socket.is_quiet():
            self.close()
        return self.open

    async def watch_for_close(self) -> None:
        """Waits to see whether the server keeps the connection after its last reply, unless that is known."""
        if not self.open or self.last_status in self._habits.kept_after:
            return
        remaining_ns = self._replied_ns + self._habits.watch_ns - now_ns()
        try:
            if remaining_ns > 0:
                await asyncio.wait([self._closed], timeout=remaining_ns / 1e9)
        except asyncio.CancelledError:
            self.close()
            raise
        if self.open and (self._done is not None or self._socket.is_quiet()):
            self._habits.kept_after.add(self.last_status)
        else:
            self.close()

    def send(
        self, request: bytes, exchange: Exchange, timeout_ns: int, listener: Listener | None
    ) -> asyncio.Future[None]:
        """Fills in `exchange`. One that has a start already had to connect."""
        done: asyncio.Future[None] = asyncio.Future(loop=self._loop)
        if exchange.start_ns:  # its time is running
            self._write(request, exchange, timeout_ns, listener, done)
        else:
            self._loop.watch.write_soon(partial(self._write, request, exchange, timeout_ns, listener, done))
        return done

    def _write(
        self, request: bytes, exchange: Exchange, timeout_ns: int, listener: Listener | None, done: asyncio.Future[None]
    ) -> None:
        self._done = done
        self._exchange = exchange
        self._listener = listener
        self._reused = not exchange.start_ns
        self._reader.expect()
        if not self.open:
            exchange.start_ns = now_ns()
            self._fail("stale_connection", "the server had closed the connection")
            return
        sock = self._socket
        if listener and sock.fileno() >= 0:
            sock.begin_stream()
        sock.armed = True
        self._transport.write(request)
        if sock.armed:  # the transport is closing and wrote nothing
            sock.sent_ns = now_ns()
            sock.closed_before_request = True
        if self._reused:
            exchange.start_ns = sock.sent_ns
        else:
            connected_ns = sock.first_write_ns or sock.sent_ns
            exchange.dns_ns = sock.made_ns - exchange.start_ns
            exchange.connect_ns = connected_ns - sock.made_ns
            exchange.tls_ns = sock.sent_ns - connected_ns
        # One timer that follows the deadline is cheaper than one for each request.
        last_deadline_ns, self._deadline_ns = self._deadline_ns, exchange.start_ns + timeout_ns
        if self._timer is None or self._deadline_ns < last_deadline_ns:
            self._set_timer()

    def data_received(self, data: bytes) -> None:
        if self._done is None:  # nobody asked
            self.connection_lost(None)
            return
        exchange, sock, reader = self._exchange, self._socket, self._reader
        try:
            piece = reader.feed(data)
        except WireFailure as failure:
            self._fail(failure.reason, failure.detail)
            return
        if not exchange.first_byte_ns:
            arrived_first = sock.read_ns < sock.sent_ns - _STAMP_DOUBT_NS
            if self._reused and (arrived_first or (reader.status == _REQUEST_TIMEOUT and sock.request_is_unreceived())):
                self._fail("stale_connection", "the server had given up on the connection")
                return
            self._habits.answered_after.add(self.last_status)
            exchange.first_byte_ns = sock.read_ns
            self._busy_at_first_byte_ns = sock.watch.busy_at_previous_sweep_ns
        exchange.stop_ns, exchange.slack_ns, exchange.kernel_stamp = sock.read_ns, sock.slack_ns, sock.from_kernel
        if piece and self._listener:
            self._pass_on(piece, self._listener)
        elif piece:
            exchange.chunks.append((sock.read_ns - exchange.start_ns, sock.slack_ns, piece))
        if reader.complete:
            self._complete()

    def _pass_on(self, piece: bytes, listener: Listener) -> None:
        """What follows the first token is kept as one chunk, since the listener has had its stamps."""
        sock = self._socket
        stamp_ns = sock.read_ns - self._exchange.start_ns
        has_token = listener(stamp_ns, sock.slack_ns, piece)
        if not sock.is_urgent:
            self._rest += piece
            return
        self._exchange.chunks.append((stamp_ns, sock.slack_ns, piece))
        if has_token:
            sock.relax()

    def eof_received(self) -> None:
        self._socket.note_close()
        self.connection_lost(None)

    def connection_lost(self, error: Exception | None) -> None:
        if not self.open:
            return
        since_reply_ns = now_ns() - self._replied_ns
        if self._done is None:
            self._habits.saw_close(self.last_status, since_reply_ns, unasked=True)
            self.close()
        elif error is None and self._reader.ends_with_connection():
            self._exchange.slack_ns = self._exchange.slack_ns or 0  # its end may be the close
            self._complete()
            self.close()
        elif self._went_unread(error, since_reply_ns):
            self._habits.saw_close(self.last_status, since_reply_ns, unasked=True)
            self._fail("stale_connection", "the server had closed the connection")
        else:
            self._habits.saw_close(self.last_status, since_reply_ns, unasked=False)
            self._fail("disconnected", str(error or "the server closed the connection"))

    def _went_unread(self, error: Exception | None, since_reply_ns: int) -> bool:
        if not self._reused or self._exchange.first_byte_ns:
            return False
        if self._socket.closed_before_request is not None:
            return self._socket.closed_before_request
        return isinstance(error, ConnectionError) and self._habits.explains_reset(since_reply_ns)

    def _complete(self) -> None:
        exchange, sock, reader = self._exchange, self._socket, self._reader
        exchange.rtt_ns = sock.rtt_ns
        self._replied_ns, self.last_status = exchange.stop_ns, reader.status
        reusable = reader.keep_alive
        if reader.body_bytes > _WINDOW_BYTES:
            busy_ns = sock.watch.busy_until(now_ns()) - self._busy_at_first_byte_ns
            exchange.slack_ns = max(exchange.slack_ns or 0, busy_ns)
        if sock.write_slack_ns is not None:
            exchange.slack_ns = (exchange.slack_ns or 0) + sock.write_slack_ns
            reusable = reusable and self._transport.get_write_buffer_size() == 0
        self._finish()
        if not reusable:
            self.close()

    def _fail(self, reason: Reason, detail: str) -> None:
        self._exchange.failure, self._exchange.detail, self._exchange.stop_ns = reason, detail, now_ns()
        self._finish()
        self.close()

    def _finish(self) -> None:
        if self._reader.status:
            self._exchange.status, self._exchange.headers = self._reader.status, self._reader.headers
        if self._listener:
            self._end_stream()
        done, self._done = self._done, None
        if done is not None and not done.done():
            done.set_result(None)

    def _end_stream(self) -> None:
        exchange = self._exchange
        if self._rest:
            exchange.chunks.append((exchange.stop_ns - exchange.start_ns, exchange.slack_ns, bytes(self._rest)))
            self._rest.clear()
        self._listener = None
        self._socket.end_stream()

    def _set_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self._loop.call_at(self._deadline_ns / 1e9, self._check_deadline)

    def _check_deadline(self) -> None:
        self._timer = None
        if self._done is None:
            return
        if self._loop.watch.has_read_up_to(self._deadline_ns):
            self._fail("timeout", "no complete response in time")
        else:
            self._set_timer()

    def close(self) -> None:
        if self.open:
            self.open, self._done = False, None
            if self._timer is not None:
                self._timer.cancel()
            self._socket.end_stream()
            self._transport.abort()
            self._closed.set_result(None)
