"""The connections to one URL. Nothing here retries or follows a redirect."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from yarl import URL

from jevtime.wire.channel import Channel
from jevtime.wire.clock import WallOffset, now_ns
from jevtime.wire.dialer import Dialer
from jevtime.wire.exchange import Exchange, Listener, WireFailure
from jevtime.wire.habits import ClosingHabits
from jevtime.wire.route import find_proxy, request_head

_OPENERS = 8  # more at once overflow the listen queue of small servers


class Pool:
    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        wall: WallOffset | None,
        timeout_s: float,
        *,
        proxy: str | None = None,
        ca_file: str | None = None,
        reuse: bool = True,
        method: str = "POST",
    ) -> None:
        address = URL(url)
        self.proxy = find_proxy(address, proxy)
        self._head = request_head(address, headers, self.proxy, method)
        self._habits = ClosingHabits()
        self._dialer = Dialer(address, self.proxy, ca_file=ca_file, wall=wall, habits=self._habits, cache_dns=reuse)
        self._timeout_ns = round(timeout_s * 1e9)
        self._reuse = reuse
        self._idle: list[Channel] = []

    def trim(self, count: int) -> int:
        """Keeps at most `count` idle connections, and says how many it lacks."""
        self._idle = [channel for channel in self._idle if channel.open]
        while len(self._idle) > count:
            self._idle.pop(0).close()
        return count - len(self._idle) if self._reuse else 0

    async def open(self, count: int) -> None:
        """Have `count` connections ready. A failure is left for the request that meets it to record."""
        await asyncio.gather(*(channel.watch_for_close() for channel in self._idle))
        missing = iter(range(self.trim(count)))

        async def opener() -> None:
            with suppress(WireFailure):
                for _ in missing:
                    self._idle.insert(0, await self._dialer.dial(self._timeout_ns))

        await asyncio.gather(*(opener() for _ in range(min(_OPENERS, count - len(self._idle)))))

    async def exchange(
        self,
        body: bytes,
        new_connection: bool = False,
        timeout_s: float | None = None,
        listener: Listener | None = None,
    ) -> Exchange:
        """`timeout_s` replaces the pool's timeout for this exchange alone."""
        timeout_ns = self._timeout_ns if timeout_s is None else round(timeout_s * 1e9)
        request = b"%b%d\r\n\r\n%b" % (self._head, len(body), body)
        exchange = Exchange(0, [])
        kept_after = self._habits.kept_after
        while self._idle and not new_connection:
            channel = self._idle.pop()
            if channel.last_status not in kept_after:
                await channel.watch_for_close()
            if channel.is_usable():
                break
        else:
            exchange.start_ns = now_ns()
            try:
                channel = await self._dialer.dial(timeout_ns)
            except WireFailure as failure:
                exchange.stop_ns = now_ns()
                exchange.failure, exchange.detail = failure.reason, failure.detail
                return exchange
        try:
            await channel.send(request, exchange, timeout_ns, listener)
        except asyncio.CancelledError:
            channel.close()
            raise
        if not self._reuse or not channel.open:
            channel.close()
        elif exchange.status in kept_after:
            self._idle.append(channel)
        else:
            self._idle.insert(0, channel)  # last in line, so that watching it seldom holds a request up
        return exchange

    async def close(self) -> None:
        self.trim(0)
        await asyncio.sleep(0)  # a transport closes its socket in the loop's next round
