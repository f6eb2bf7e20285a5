"""A worker's one way to wait."""

import asyncio

from jevtime.wire.clock import now_ns


class StopSignal:
    """Once set, nothing new starts and every wait ends."""

    def __init__(self) -> None:
        self.set_ns = 0
        self.problem = ""
        self._sleepers: set[asyncio.Future[None]] = set()

    def set(self, problem: str = "") -> None:
        if not self.set_ns:
            self.set_ns = now_ns()
            self.problem = problem
        for sleeper in self._sleepers:
            _wake(sleeper)

    async def sleep(self, seconds: float) -> None:
        await self.sleep_until(now_ns() + round(seconds * 1e9))

    async def sleep_until(self, moment_ns: int) -> None:
        if self.set_ns or moment_ns <= now_ns():
            return
        loop = asyncio.get_running_loop()
        sleeper = loop.create_future()
        timer = loop.call_at(moment_ns / 1e9, _wake, sleeper)
        self._sleepers.add(sleeper)
        try:
            await sleeper
        finally:
            timer.cancel()
            self._sleepers.remove(sleeper)


def _wake(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.done():
        sleeper.set_result(None)
