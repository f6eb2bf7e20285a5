"""A user's code as a worker sees it. No call is sent while its host is checked or restarted, so neither is timed."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from jevtime.dialects.stream import Stream
from jevtime.model.records import Attempt
from jevtime.model.secrets import Masker
from jevtime.runner.censor import Censor, withheld_from
from jevtime.runner.messages import HostNews, HostRequest, HostWish, Report, Setup
from jevtime.runner.worker.judge import Judge
from jevtime.runner.worker.stop import StopSignal
from jevtime.wire.clock import WallOffset
from jevtime.wire.exchange import Exchange

_STOP_POLL_S = 0.1
_CRASHED = "the code's process ended during this call; what it printed is in the run's servers folder"


class CodeJudge(Judge):
    def __init__(self, name: str, setup: Setup, wall: WallOffset | None, report: Callable[[Report], None]) -> None:
        super().__init__(name, setup.scenario, setup.folder, wall, setup.origin_ns)
        self.is_capped = True  # so that each call passes through `admit`
        self._report = report
        withheld = withheld_from(name, setup.scenario, setup.folder)
        self._censor = Censor(withheld)
        self._mask = Masker(withheld.secrets)  # For its model and request id, which may look like keys and be none.
        self._news = asyncio.Event()
        self._unanswered: list[HostWish] = []
        self._in_flight = 0
        self._is_paused = False
        self._is_unsettled = False
        self._problem = ""

    def hear(self, news: HostNews) -> None:
        if news.granted:
            self._unanswered.remove(news.granted)
        else:
            self._is_paused = news.is_paused
            self._problem = news.problem
            self._report_if_drained()
        self._news.set()

    async def settle(self, stop: StopSignal) -> None:
        self.is_cold = False
        if self._is_unsettled:
            self._is_unsettled = False
            self._ask("settle")
        await self._wait_while(lambda: "settle" in self._unanswered, stop)

    async def admit(self, body: bytes, stop: StopSignal, deadline_ns: float = math.inf) -> bool:
        await self._wait_while(self._is_shut, stop)
        if not await super().admit(body, stop, deadline_ns):
            return False
        await self._wait_while(self._is_shut, stop)  # the rate cap may have held it for long
        if self._problem:
            stop.set(self._problem)
        if stop.set_ns:
            return False
        self._in_flight += 1
        return True

    def record(
        self, arm: str, body: bytes, exchange: Exchange, keep_verdict: bool, stream: Stream | None = None
    ) -> Attempt:
        if exchange.failure == "disconnected":
            exchange.detail = _CRASHED
            self.health = replace(self.health, is_behind=True)  # so a probe warms the next process up
            self.is_cold = True
        if exchange.failure:
            self._is_unsettled = True
            self._ask("check")
        self._in_flight -= 1
        self._report_if_drained()
        attempt = super().record(arm, body, exchange, keep_verdict)
        if attempt.reply:
            attempt.reply = self._censor(attempt.reply)
        return attempt

    def _is_shut(self) -> bool:
        return self._is_paused or "check" in self._unanswered

    def _ask(self, wish: HostWish) -> None:
        """In the loop's next round, when a connection that timed out has been closed."""
        self._unanswered.append(wish)
        asyncio.get_running_loop().call_soon(self._report, HostRequest(judge=self.name, wish=wish))

    def _report_if_drained(self) -> None:
        if self._is_paused and not self._in_flight:
            asyncio.get_running_loop().call_soon(self._report, HostRequest(judge=self.name, wish=None))

    async def _wait_while(self, condition: Callable[[], bool], stop: StopSignal) -> None:
        while condition() and not stop.set_ns:
            self._news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_STOP_POLL_S):
                    await self._news.wait()
