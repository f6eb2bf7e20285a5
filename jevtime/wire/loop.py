"""The measuring loop: asyncio's own, since uvloop reads sockets in C and drops the kernel's stamps.

- A sweep polls every socket. While streams are open, what it finds goes to the loop in batches, one for each round.
- A stream that awaits its first token is urgent: it is polled in every round. The kernel keeps only the latest time
  for what waits in a socket, so a first token must be read before the second comes.
- While streams are open the loop sleeps briefly, so that a process that was kept from waking knows by how much.
- Waking a process costs more than a read or a write. So a round's requests are written together at its end, and among
  many streams the loop naps between sweeps. Only an urgent socket cuts a nap short.
- asyncio runs a timer up to one tick of `time.monotonic` early, which on Windows is 15.6 ms before Python 3.13. So each
  timer is set one tick late, and each sleep is one tick shorter than asyncio asks.
"""

import asyncio
import select
import selectors
import socket
import sys
import time
from collections.abc import Callable
from contextvars import Context
from typing import Any

from jevtime.wire.clock import now_ns

Ready = list[tuple[selectors.SelectorKey, int]]
_SELECT_LIMIT = 1024
_BATCH = 8  # even if each ends a stream, the urgent sockets wait only a few milliseconds
_MOST_WRITES = 64
_MANY_STREAMS = 32
_NAP_S = 0.0005
_LONGEST_SLEEP_IN_STREAMS_S = 0.002


class WatchedSelector(selectors.DefaultSelector):
    """Knows how long the loop was away from its sockets, and wakes it on time."""

    def __init__(self) -> None:
        super().__init__()
        self.readers: dict[int, Callable[[], None]] = {}  # by descriptor; called in place of the loop's own
        self.tick_s = time.get_clock_info("monotonic").resolution
        self.open_streams = 0
        self.busy_ns = 0
        self.busy_at_previous_sweep_ns = 0
        self.max_busy_ns = 0
        self.slept_ns = 0  # before the latest sweep
        self.swept_ns = now_ns()
        self.previous_sweep_ns = self.swept_ns  # whatever is read now came after this
        self.previous_round_ns = self.swept_ns  # or after this, on an urgent socket
        self._round_ns = self.swept_ns
        self._backlog: Ready = []
        self._writes: list[Callable[[], None]] = []  # for the end of this round
        self._urgent = selectors.DefaultSelector()
        self._should_nap = False
        self._can_wait_exactly = hasattr(select, "epoll") and max(self.fileno(), self._urgent.fileno()) < _SELECT_LIMIT

    def close(self) -> None:
        self._urgent.close()
        super().close()

    def unregister(self, fileobj: Any) -> selectors.SelectorKey:
        key = super().unregister(fileobj)
        self.readers.pop(key.fd, None)
        return key

    def hurry(self, sock: socket.socket) -> None:
        self._urgent.register(sock, selectors.EVENT_READ)

    def relax(self, sock: socket.socket) -> None:
        self._urgent.unregister(sock)

    def write_soon(self, write: Callable[[], None]) -> None:
        self._writes.append(write)
        if len(self._writes) == _MOST_WRITES:
            self._write_all()

    def select(self, timeout: float | None = None) -> Ready:
        if timeout:
            timeout = max(0, timeout - self.tick_s)
        for_asyncio = []
        for key, events in self._next_round(timeout):
            if events == selectors.EVENT_READ and (read := self.readers.get(key.fd)):
                read()
            else:
                for_asyncio.append((key, events))
        return for_asyncio

    def _next_round(self, timeout: float | None) -> Ready:
        if self._writes:
            self._write_all()
            if timeout != 0:  # a write may have set a timer, or failed, so the loop must think again
                return []
        self.previous_round_ns = self._round_ns
        if self._backlog:
            self._round_ns = now_ns()
            return self._next_batch()
        ready = self._sweep(timeout)
        self._round_ns = self.swept_ns
        if len(ready) <= _BATCH or not self.open_streams:
            return ready
        self._backlog = ready
        return self._next_batch()

    def _write_all(self) -> None:
        writes, self._writes = self._writes, []
        for write in writes:
            write()

    def _sweep(self, timeout: float | None) -> Ready:
        began_ns = now_ns()
        self.busy_at_previous_sweep_ns = self.busy_ns
        self.busy_ns += began_ns - self.swept_ns
        self.max_busy_ns = max(self.max_busy_ns, began_ns - self.swept_ns)
        self.previous_sweep_ns = self.swept_ns
        if self.open_streams and (timeout is None or timeout > _LONGEST_SLEEP_IN_STREAMS_S):
            timeout = _LONGEST_SLEEP_IN_STREAMS_S
        if timeout != 0 and not self._can_wait_exactly:
            ready = super().select(timeout)
            self.swept_ns = now_ns()
        else:
            if timeout != 0:
                self._sleep(timeout)
            self.swept_ns = now_ns()
            ready = super().select(0)
        self._should_nap = self.open_streams >= _MANY_STREAMS and 0 < len(ready) < _MANY_STREAMS
        self.slept_ns = self.swept_ns - began_ns
        return ready

    def _sleep(self, timeout: float | None) -> None:
        """epoll rounds a timeout up to the millisecond. Its own descriptor can be given to select, which does not."""
        if timeout and self._should_nap:
            select.select([self._urgent], (), (), min(timeout, _NAP_S))
        else:
            select.select([self], (), (), timeout)

    def _next_batch(self) -> Ready:
        """A descriptor may have been closed, or even used again, since the sweep found it."""
        current = self.get_map()
        # Windows refuses to select among no sockets.
        urgent = [key.fd for key, _ in self._urgent.select(0)] if self._urgent.get_map() else []
        batch = [(current[descriptor], selectors.EVENT_READ) for descriptor in urgent if descriptor in current]
        batch += [(key, events) for key, events in self._backlog[:_BATCH] if current.get(key.fd) is key]
        del self._backlog[:_BATCH]
        return batch

    def has_read_up_to(self, moment_ns: int) -> bool:
        """Whether all that had come by then has been handed to the loop."""
        return moment_ns <= (self.previous_sweep_ns if self._backlog else self.swept_ns)

    def busy_until(self, moment_ns: int) -> int:
        return self.busy_ns + moment_ns - self.swept_ns


class MeasuringLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.watch = WatchedSelector()
        super().__init__(self.watch)
        if sys.platform == "win32":  # A sleep there would otherwise last until the system's next tick.
            import ctypes

            ctypes.windll.winmm.timeBeginPeriod(1)

    def time(self) -> float:
        return now_ns() / 1e9

    def call_at(  # type: ignore[override]
        self, when: float, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        return super().call_at(when + self.watch.tick_s, callback, *args, context=context)
