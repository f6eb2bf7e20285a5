"""A started program's output on its way into the run. The program never waits for it, and the file stays small."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from jevtime.runner.children import widen

_PIPE_BYTES = 2**20
_MOST_WAITING_BYTES = 2**18  # Masking takes time, so of a flood only the latest lines are looked at.
_KEPT_AT_EACH_END_BYTES = 2**20
_READ_EVERY_S = 0.002  # A reader that woke for each line would make each print slower.
_WRITE_EVERY_S = 0.25
_GAP = b"[jevtime left out some lines here]\n"


class ServerLog:
    """Only whole lines are written, since no mask knows a part of a key."""

    def __init__(self, path: Path, censor: Callable[[str], str]) -> None:
        self._path = path
        self._censor = censor
        self._waiting = bytearray()
        self._has_gap = False  # The first of the waiting lines has lost its beginning.
        self._waiting_lock = threading.Lock()
        self._file_lock = threading.Lock()

    def read_from(self, output: BufferedReader) -> None:
        """Returns when the output ends."""
        widen(output, _PIPE_BYTES)
        while piece := output.read1(_PIPE_BYTES):
            with self._waiting_lock:
                self._waiting += piece
                self._has_gap |= len(self._waiting) > _MOST_WAITING_BYTES
                del self._waiting[:-_MOST_WAITING_BYTES]
            time.sleep(_READ_EVERY_S)

    def write_forever(self) -> None:
        while True:
            time.sleep(_WRITE_EVERY_S)
            self.write(is_last=False)

    def write(self, is_last: bool) -> None:
        with self._file_lock, suppress(OSError):  # A full disk must not end the server.
            if lines := self._take_lines(is_last):
                with self._path.open("ab") as file:
                    file.write(self._censor(lines.decode(errors="replace")).encode())
                self._drop_the_middle()

    def close(self) -> None:
        """Afterwards no thread writes, so the process can end without leaving the file half rewritten."""
        self.write(is_last=True)
        self._file_lock.acquire()

    def _take_lines(self, is_last: bool) -> bytes:
        with self._waiting_lock:
            lines = bytes(self._waiting).splitlines(keepends=True)
            self._waiting.clear()
            if lines and not (is_last or lines[-1].endswith((b"\n", b"\r"))):
                self._waiting += lines.pop()
            if lines and self._has_gap:
                lines[0], self._has_gap = _GAP, False
        return b"".join(lines)

    def _drop_the_middle(self) -> None:
        if self._path.stat().st_size > 3 * _KEPT_AT_EACH_END_BYTES:
            text = self._path.read_bytes()
            first_lines = text[: text.rfind(b"\n", 0, _KEPT_AT_EACH_END_BYTES) + 1]
            last_lines = text[-_KEPT_AT_EACH_END_BYTES:].split(b"\n", 1)[-1]
            self._path.write_bytes(first_lines.removesuffix(_GAP) + _GAP + last_lines)
