"""A worker's records on their way to the coordinator."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import process_time_ns, time_ns
from typing import IO

import msgspec

from jevtime.model.records import Attempt, Record, Span
from jevtime.model.scenario import Level
from jevtime.model.vocabulary import SpanKind
from jevtime.runner.messages import PIPE_BYTES, Batch, Report, send
from jevtime.wire.clock import now_ns
from jevtime.wire.loop import MeasuringLoop

_FLUSH_BYTES = PIPE_BYTES // 4
_FLUSH_S = 0.1


class Outbox:
    def __init__(self, loop: MeasuringLoop, stream: IO[bytes]) -> None:
        self.origin_ns = 0
        self.origin_unix_ns = 0
        self._clock_shift_s = 0
        self._loop = loop
        self._stream = stream
        self._lines = bytearray()
        self._flush_bytes = _FLUSH_BYTES
        self._encode_into = msgspec.json.Encoder().encode_into

    def set_origin(self, origin_ns: int) -> None:
        self.origin_ns = origin_ns
        self.origin_unix_ns = time_ns() - self.elapsed_ns()

    def add(self, record: Record) -> None:
        lines = self._lines
        if not lines:
            self._loop.call_later(_FLUSH_S, self.flush)
            self._clock_shift_s = round((time_ns() - self.elapsed_ns() - self.origin_unix_ns) / 1e9)
        if self._clock_shift_s and type(record) is Attempt:
            record.clock_shift_s = self._clock_shift_s
        self._encode_into(record, lines, -1)
        lines.append(10)  # a newline
        if len(lines) > self._flush_bytes:
            self._flush_bytes = _FLUSH_BYTES
            self.flush()

    def flush(self, then: Report | None = None) -> None:
        with suppress(OSError):  # the coordinator is gone, and the end of the input will say so
            if self._lines:
                send(self._stream, Batch(bytes(self._lines)))
            if then is not None:
                send(self._stream, then)
        self._lines.clear()

    def elapsed_ns(self) -> int:
        return now_ns() - self.origin_ns

    @contextmanager
    def span(self, kind: SpanKind, arm: str, level: int = 0, load: Level | None = None) -> Iterator[Span]:
        span = Span(kind=kind, arm=arm, start_ns=self.elapsed_ns(), level=level, load=load)
        # The beginning and the first record after it go at once. They tell a resume how much a kill may have lost.
        self.add(span)
        self.flush()
        self._flush_bytes = 0
        self._loop.watch.max_busy_ns = 0
        cpu_before_ns = process_time_ns()
        try:
            yield span
        finally:
            span.end_ns = self.elapsed_ns()
            span.cpu_ns = process_time_ns() - cpu_before_ns
            span.max_lag_ns = self._loop.watch.max_busy_ns
            self.add(span)
