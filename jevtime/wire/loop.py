"""The measuring loop: asyncio's own, since uvloop reads sockets in C and drops the kernel's stamps."""

import asyncio
import select
import selectors

from jevtime.wire.clock import now_ns

_SELECT_LIMIT = 1024


class WatchedSelector(selectors.DefaultSelector):
    """Knows how long the loop was away from its sockets, and wakes it on time."""

    def __init__(self) -> None:
        super().__init__()
        self.woke_ns = now_ns()
        self.last_busy_ns = self.busy_ns = self.max_busy_ns = 0
        # epoll rounds a timeout up to the millisecond. Its own descriptor can be given to select, which does not.
        self._waitable = [self.fileno()] if hasattr(select, "epoll") and self.fileno() < _SELECT_LIMIT else []

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self.last_busy_ns = busy = now_ns() - self.woke_ns
        self.busy_ns += busy
        if busy > self.max_busy_ns:
            self.max_busy_ns = busy
        if timeout and self._waitable:
            select.select(self._waitable, (), (), timeout)
            timeout = 0
        ready = super().select(timeout)
        self.woke_ns = now_ns()
        return ready

    def busy_until(self, moment_ns: int) -> int:
        return self.busy_ns + moment_ns - self.woke_ns


class MeasuringLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.watch = WatchedSelector()
        super().__init__(self.watch)

    def time(self) -> float:
        return now_ns() / 1e9
