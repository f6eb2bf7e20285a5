"""The one door through which records pass: into the log, into the progress, and past whoever shows it."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

import msgspec

from jevtime.log.writer import LogWriter
from jevtime.model.records import Record
from jevtime.runner.rules.progress import Progress

COORDINATOR = 0  # its number among a sitting's processes; the workers follow


class Observer(Protocol):
    """Whoever shows progress."""

    def stage(self, arm: str, text: str, total: int | None = None, done: int | None = None) -> None: ...

    def advance(self, records: Sequence[Record]) -> None: ...

    def tick(self) -> None: ...

    def draining(self) -> None: ...


class NoObserver:
    def stage(self, arm: str, text: str, total: int | None = None, done: int | None = None) -> None:
        pass

    def advance(self, records: Sequence[Record]) -> None:
        pass

    def tick(self) -> None:
        pass

    def draining(self) -> None:
        pass


class Recorder:
    def __init__(self, log: LogWriter, progress: Progress, observer: Observer) -> None:
        self.log = log
        self.progress = progress
        self._observer = observer
        self._segments: dict[int, int] = {}  # each process's, numbered on from those of earlier sittings
        self._decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(Record)
        self._lock = threading.Lock()

    def write(self, *records: Record) -> None:
        self.append(COORDINATOR, msgspec.json.Encoder().encode_lines(records))

    def append(self, process: int, lines: bytes) -> None:
        self.log.append(process, lines)
        with self._lock:
            records = self._decoder.decode_lines(lines)
            self.progress.add(self._segments.setdefault(process, self.progress.segment_count), records)
            self._observer.advance(records)
