"""Opening a connection on a stamped socket: DNS, TCP, a proxy's tunnel and TLS."""

import asyncio
import errno
import socket
import ssl
from typing import Any, cast

from aiohappyeyeballs import AddrInfoType, start_connection
from yarl import URL

from jevtime.model.vocabulary import Reason
from jevtime.wire.channel import Channel
from jevtime.wire.clock import WallOffset, now_ns
from jevtime.wire.exchange import WireFailure
from jevtime.wire.habits import ClosingHabits
from jevtime.wire.loop import MeasuringLoop
from jevtime.wire.response import ResponseReader
from jevtime.wire.route import address_in, host_of, trust, tunnel_request
from jevtime.wire.stamps import KernelSocket, TimedSocket

_OUT_OF_SOCKETS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL)
_DNS_LIFE_NS = 10_000_000_000
_NEXT_ADDRESS_AFTER_S = 0.25  # RFC 8305
_HANDSHAKE_LIMIT_S = 86_400  # asyncio wants one; the exchange's timeout comes first
_PROBE_AFTER_S = 30
_PROBE_AFTER_OPTION = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None)


class _Resolver:
    """One host's addresses. While they are cached, connections share a lookup and take turns to start the list."""

    def __init__(self, url: URL, cache: bool) -> None:
        self._url, self._cache = url, cache
        self._is_name = address_in(url) is None
        self._lookup: asyncio.Task[list[AddrInfoType] | WireFailure] | None = None
        self._expires_ns = self._turn = 0

    async def addresses(self) -> list[AddrInfoType]:
        if not self._is_name:  # no lookup, so no thread
            return list(socket.getaddrinfo(self._url.host, self._url.port, type=socket.SOCK_STREAM))
        if self._lookup is None or not self._cache or now_ns() > self._expires_ns:
            self._lookup = asyncio.create_task(self._look_up())
            self._expires_ns, self._turn = now_ns() + _DNS_LIFE_NS, 0
        answer = await asyncio.shield(self._lookup)
        if isinstance(answer, WireFailure):
            self._lookup = None
            raise answer
        first = self._turn % len(answer)
        self._turn += 1
        return answer[first:] + answer[:first]

    async def _look_up(self) -> list[AddrInfoType] | WireFailure:
        """A failure is returned, since those who asked may have timed out and gone."""
        loop = asyncio.get_running_loop()
        try:
            return list(await loop.getaddrinfo(self._url.raw_host, self._url.port, type=socket.SOCK_STREAM))
        except (OSError, UnicodeError) as error:
            return WireFailure("dns", str(error))


class _Tunnel(asyncio.Protocol):
    """Reads a proxy's answer to CONNECT. `refusal` becomes empty if the tunnel is open."""

    def __init__(self) -> None:
        self.refusal: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._reader = ResponseReader()

    def data_received(self, data: bytes) -> None:
        try:
            self._reader.feed(data)
        except WireFailure:
            self._settle("the proxy's answer is not HTTP")
        if status := self._reader.status:
            self._settle("" if status < 300 else f"the proxy answered {status}")

    def connection_lost(self, error: Exception | None) -> None:
        self._settle("the proxy closed the connection")

    def _settle(self, refusal: str) -> None:
        if not self.refusal.done():
            self.refusal.set_result(refusal)


class Dialer:
    def __init__(
        self,
        url: URL,
        proxy: URL | None,
        *,
        ca_file: str | None,
        wall: WallOffset | None,
        habits: ClosingHabits,
        cache_dns: bool,
    ) -> None:
        self._loop = cast(MeasuringLoop, asyncio.get_running_loop())
        self._url, self._proxy, self._wall, self._habits = url, proxy, wall, habits
        self._first_hop = proxy or url
        self._resolver = _Resolver(self._first_hop, cache_dns)
        self._trust = trust(ca_file) if "https" in (url.scheme, self._first_hop.scheme) else None

    async def dial(self, timeout_ns: int) -> Channel:
        try:
            async with asyncio.timeout(timeout_ns / 1e9):
                sock = await self._connect()
                channel = await self._shake_hands(sock)
        except TimeoutError:
            raise WireFailure("timeout", "no connection in time") from None
        except OSError as error:
            raise WireFailure(_reason(error), str(error) or "the server closed the connection") from None
        if not channel.open:
            raise WireFailure("disconnected", "the server closed the connection")
        sock.first_write_ns = sock.sent_ns  # of the TLS or proxy handshake, if there was one
        sock.rtt_ns = sock.rtt_ns or (sock.first_write_ns or now_ns()) - sock.made_ns
        return channel

    async def _connect(self) -> TimedSocket:
        addresses = await self._resolver.addresses()
        began_ns = now_ns()
        connected = await start_connection(
            addresses, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER_S, socket_factory=self._new_socket
        )
        sock = cast(TimedSocket, connected)
        sock.made_ns = began_ns  # addresses that were tried first count as connecting
        return sock

    def _new_socket(self, address: AddrInfoType) -> TimedSocket:
        family, kind, protocol = address[:3]
        if self._wall is None:
            sock = TimedSocket(family, kind, protocol, self._loop.watch)
        else:
            sock = KernelSocket(family, kind, protocol, self._loop.watch, self._wall)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A router that forgot an idle connection would reset the next request, and the server would be blamed.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if _PROBE_AFTER_OPTION is not None:
            sock.setsockopt(socket.IPPROTO_TCP, _PROBE_AFTER_OPTION, _PROBE_AFTER_S)
        return sock

    async def _shake_hands(self, sock: TimedSocket) -> Channel:
        channel = Channel(self._loop, sock, self._habits)
        if self._proxy is None or self._url.scheme == "http":
            await self._attach(channel, sock)
            return channel
        tunnel = _Tunnel()
        transport = await self._attach(tunnel, sock)
        try:
            transport.write(tunnel_request(self._url, self._proxy))
            if refusal := await tunnel.refusal:
                raise WireFailure("proxy", refusal)
            secure = await self._loop.start_tls(
                transport,
                channel,
                cast(ssl.SSLContext, self._trust),
                server_hostname=host_of(self._url),
                ssl_handshake_timeout=_HANDSHAKE_LIMIT_S,
            )
        except BaseException:
            transport.abort()
            raise
        if secure is None:
            raise WireFailure("disconnected", "the server closed the connection")
        channel.connection_made(secure)
        return channel

    async def _attach(self, protocol: asyncio.Protocol, sock: TimedSocket) -> asyncio.Transport:
        tls: dict[str, Any] = {}
        if self._first_hop.scheme == "https":
            tls = {
                "ssl": self._trust,
                "server_hostname": host_of(self._first_hop),
                "ssl_handshake_timeout": _HANDSHAKE_LIMIT_S,
            }
        transport, _ = await self._loop.create_connection(lambda: protocol, sock=sock, **tls)
        return transport


def _reason(error: OSError) -> Reason:
    if isinstance(error, ssl.SSLError):
        return "tls"
    return "client_limit" if error.errno in _OUT_OF_SOCKETS else "connect"
