"""Standard output and error that cannot end in a traceback.

- A stream that is closed, or whose reader has gone, discards its text. The exit code stays the command's own.
- Any other failure to write a result, such as a full disk, is an error. A lost message is not.
"""

import io
import os
import sys
from typing import Any, TextIO

from jevtime.model.errors import RunError

_INPUT, _OUTPUT, _ERROR = range(3)


class _Outlet(io.FileIO):
    is_lost = False

    def write(self, data: Any) -> int:
        if not self.is_lost:
            try:
                return super().write(data)
            except OSError as error:
                self.is_lost = True
                if self.fileno() == _OUTPUT and not isinstance(error, ConnectionError):
                    raise RunError(f"cannot write to standard output: {error.strerror}") from None
        return len(data)


def guard_streams() -> None:
    for descriptor in (_INPUT, _OUTPUT, _ERROR):
        _fill_if_closed(descriptor)
    if sys.stdout is sys.__stdout__:
        sys.stdout = _guarded(sys.stdout, _OUTPUT)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _guarded(sys.stderr, _ERROR)


def is_read(stream: TextIO) -> bool:
    """False once it is known that more text would go nowhere."""
    outlet = getattr(getattr(stream, "buffer", None), "raw", None)
    return not (isinstance(outlet, _Outlet) and outlet.is_lost)


def _fill_if_closed(descriptor: int) -> None:
    """Or else the next file to be opened, such as a run's lock, would take its number and get its text."""
    try:
        os.fstat(descriptor)
    except OSError:
        os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)  # it takes the lowest free number


def _guarded(stream: TextIO | None, descriptor: int) -> TextIO:
    if isinstance(stream, io.TextIOWrapper) and stream.isatty():  # a console on Windows is no ordinary file
        stream.reconfigure(errors="replace")
        return stream
    buffer = io.BufferedWriter(_Outlet(descriptor, "w", closefd=False))
    return io.TextIOWrapper(buffer, encoding="utf-8", errors="replace", line_buffering=descriptor == _ERROR)
