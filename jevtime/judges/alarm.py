"""Sleeping until an exact moment.

An event loop's own timers count whole milliseconds. They are late on an idle loop and early on a busy one, so a
service time would depend on the load. A thread can wait more finely. But an idle processor is slow to wake, so the
thread rings early by its usual delay, and the loop spins for what little is left.
"""

import asyncio
import heapq
import itertools
import threading
from contextlib import suppress
from time import perf_counter

_LONGEST_WAIT_S = 3600.0  # a lock refuses a timeout that is too long
_MOST_LEAD_S = 0.0005
_LEARNING_RATE = 0.2


class Alarm:
    def __init__(self) -> None:
        self._sleepers: list[tuple[float, int, asyncio.Future[None]]] = []  # a heap
        self._tie_breakers = itertools.count()
        self._lead_s = 0.0
        self._changed = threading.Condition()
        threading.Thread(target=self._ring_forever, daemon=True).start()

    async def sleep_until(self, moment_s: float) -> None:
        """The moment is one of `perf_counter`. It never returns early."""
        ring_s = moment_s - self._lead_s
        if ring_s > perf_counter():
            await self._ring_at(ring_s)
            delay_s = min(perf_counter() - ring_s, _MOST_LEAD_S)
            self._lead_s += _LEARNING_RATE * (delay_s - self._lead_s)
        while perf_counter() < moment_s:
            await asyncio.sleep(0)

    async def _ring_at(self, moment_s: float) -> None:
        sleeper = asyncio.get_running_loop().create_future()
        with self._changed:
            heapq.heappush(self._sleepers, (moment_s, next(self._tie_breakers), sleeper))
            if self._sleepers[0][2] is sleeper:
                self._changed.notify()
        await sleeper

    def _ring_forever(self) -> None:
        while True:
            sleeper = self._wait_for_next()
            with suppress(RuntimeError):  # its loop has closed
                sleeper.get_loop().call_soon_threadsafe(_wake, sleeper)

    def _wait_for_next(self) -> asyncio.Future[None]:
        with self._changed:
            while True:
                wait_s = self._sleepers[0][0] - perf_counter() if self._sleepers else _LONGEST_WAIT_S
                if wait_s <= 0:
                    return heapq.heappop(self._sleepers)[2]
                self._changed.wait(min(wait_s, _LONGEST_WAIT_S))


def _wake(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.cancelled():
        sleeper.set_result(None)
