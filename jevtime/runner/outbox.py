"""A worker's records on their way to the coordinator, and its one way to wait."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import process_time_ns
from typing import IO

import msgspec

from jevtime.model.records import Record, Span
from jevtime.model.vocabulary import SpanKind
from jevtime.runner.messages import Batch, Message, send
from jevtime.wire.clock import now_ns
from jevtime.wire.loop import MeasuringLoop

_FLUSH_BYTES = 48_000  # fits in a pipe
_FLUSH_S = 0.1


class Outbox:
    def __init__(self, loop: MeasuringLoop, stream: IO[bytes]) -> None:
        self.origin_ns = 0
        self.decided = 0
        self.latencies_ns: list[int] = []
        self._loop, self._stream = loop, stream
        self._lines = bytearray()
        self._encode_into = msgspec.json.Encoder().encode_into

    def add(self, record: Record) -> None:
        lines = self._lines
        if not lines:
            self._loop.call_later(_FLUSH_S, self.flush)
        self._encode_into(record, lines, -1)
        lines.append(10)
        if len(lines) > _FLUSH_BYTES:
            self.flush()

    def flush(self, *then: Message) -> None:
        with suppress(OSError):  # the coordinator is gone, and the end of the input will say so
            if self._lines:
                send(self._stream, Batch(bytes(self._lines), self.decided, self.latencies_ns))
            for message in then:
                send(self._stream, message)
        self._lines.clear()
        self.latencies_ns.clear()
        self.decided = 0

    def elapsed_ns(self) -> int:
        return now_ns() - self.origin_ns

    @contextmanager
    def span(self, kind: SpanKind, arm: str, **fields: object) -> Iterator[Span]:
        span = msgspec.structs.replace(Span(kind, arm, self.elapsed_ns()), **fields)
        self.add(span)
        self.flush()  # so that a resume knows of requests that were sent and never recorded
        self._loop.watch.max_busy_ns, cpu_ns = 0, process_time_ns()
        try:
            yield span
        finally:
            span.end_ns, span.cpu_ns = self.elapsed_ns(), process_time_ns() - cpu_ns
            span.max_lag_ns = self._loop.watch.max_busy_ns
            self.add(span)


class Brake:
    """Once pulled, nothing new starts and every wait ends."""

    def __init__(self) -> None:
        self.pulled_ns = 0
        self.problem = ""
        self._sleepers: set[asyncio.Future[None]] = set()

    def pull(self, problem: str = "") -> None:
        if not self.pulled_ns:
            self.pulled_ns, self.problem = now_ns(), problem
        for sleeper in self._sleepers:
            _wake(sleeper)

    async def sleep_until(self, moment_ns: int) -> None:
        if self.pulled_ns or moment_ns <= now_ns():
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
