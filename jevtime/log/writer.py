"""Appending to the log. Each write goes straight to the operating system, so a kill loses none of it."""

import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from jevtime.log.folder import LOG, segment_files
from jevtime.model.records import Record

_RESERVE = ".reserve"
_RESERVE_BYTES = 2**20


def next_sitting(folder: Path) -> int:
    return max((int(path.name.partition("-")[0]) + 1 for path in segment_files(folder)), default=0)


class LogWriter:
    """One sitting's segments.

    Space is set aside at the start. When the disk fills, it is given up to the records still on their way,
    and `problem` tells the runner to stop.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder / LOG
        self.sitting = next_sitting(folder)
        self.problem = ""
        self._torn: set[int] = set()
        self._lock = threading.Lock()
        with suppress(OSError):  # as much as there is room for
            (self._folder / _RESERVE).write_bytes(bytes(_RESERVE_BYTES))

    def write(self, segment: int, *records: Record) -> None:
        self.append(segment, msgspec.json.Encoder().encode_lines(records))

    def append(self, segment: int, lines: bytes) -> None:
        rest = memoryview(lines)
        with self._lock:
            for _ in range(2 if segment not in self._torn else 0):
                try:
                    with (self._folder / f"{self.sitting:04}-{segment:03}.jsonl").open("ab", buffering=0) as file:
                        while rest:
                            rest = rest[file.write(rest) :]
                    return
                except OSError as error:
                    self.problem = f"cannot write the log in {self._folder}: {error.strerror}"
                    self.close()
            self._torn.add(segment)  # nothing may follow half a line

    def close(self) -> None:
        with suppress(OSError):
            (self._folder / _RESERVE).unlink()
